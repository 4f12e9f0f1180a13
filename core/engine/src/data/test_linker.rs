//! A minimal linker for tests. It lays out a program in any order, so it is an oracle for correct and incorrect permutations.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasm_encoder::{
    CodeSection, ConstExpr, CustomSection, DataSection, Encode, FunctionSection, GlobalSection, GlobalType,
    MemorySection, MemoryType, Module, TypeSection, ValType,
};
use wasmparser::RelocationType::{self, *};

use super::{Placement, strip_link_metadata};

const CODE_SECTION_INDEX: u32 = 4;
const DATA_SECTION_INDEX: u32 = 5;
const DWARF_SECTION_INDEX: u32 = 6;
const LOG2_SEGMENT_ALIGNMENT: u8 = 4;

/// An object index and a byte offset in that object.
pub type ObjectOffset = (usize, usize);

#[derive(Clone, Copy)]
pub struct Symbol {
    pub start: ObjectOffset,
    pub size: usize,
}

#[derive(Clone, Copy)]
pub struct Reference {
    pub symbol_index: usize,
    pub addend: i64,
}

impl Reference {
    pub fn new(symbol_index: usize, addend: i64) -> Self {
        Self { symbol_index, addend }
    }
}

#[derive(Clone)]
pub struct Program {
    pub is_64_bit: bool,
    pub is_passive: bool,
    pub base_address: u64,
    pub segment_name: &'static str,
    pub objects: Vec<Vec<u8>>,
    pub symbols: Vec<Symbol>,
    /// Each is emitted twice: as a constant, and as the offset of a load.
    pub code_references: Vec<Reference>,
    pub dwarf_references: Vec<Reference>,
    pub data_references: Vec<(ObjectOffset, Reference)>,
    /// Fields that contain the distance from the field to a symbol, with the symbol's index.
    pub relative_references: Vec<(ObjectOffset, usize)>,
    /// Symbols whose address is in a global, without a relocation.
    pub exported_symbols: Vec<usize>,
}

struct Relocation {
    relocation_type: RelocationType,
    offset: usize,
    target: Reference,
}

impl Program {
    /// Object `i` has symbol `i`, which code and DWARF refer to.
    pub(crate) fn from_objects(objects: Vec<Vec<u8>>) -> Self {
        let references: Vec<_> = (0..objects.len()).map(|index| Reference::new(index, 0)).collect();
        Self {
            is_64_bit: false,
            is_passive: false,
            base_address: 1024,
            segment_name: ".rodata",
            symbols: (0..)
                .zip(&objects)
                .map(|(index, bytes)| Symbol { start: (index, 0), size: bytes.len() })
                .collect(),
            objects,
            code_references: references.clone(),
            dwarf_references: references,
            data_references: Vec::new(),
            relative_references: Vec::new(),
            exported_symbols: Vec::new(),
        }
    }

    /// Strings of many lengths. Some contain a pointer, and addends point before, into and past their symbols.
    pub fn generate(seed: u64, object_count: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut sample_below = |limit: usize| rng.next_u32() as usize % limit;
        let mut generate_string = |index: usize| {
            let length = if index % 23 == 5 { 200 } else { 9 } + sample_below(24);
            (0..length).map(|_| b'a' + sample_below(26) as u8).collect()
        };
        let mut program = Self::from_objects((0..object_count).map(&mut generate_string).collect());
        for index in (0..object_count).step_by(5) {
            let target = Reference::new(sample_below(object_count), sample_below(60) as i64 - 20);
            program.data_references.push(((index, 1), target));
            program.code_references.push(Reference::new(index, sample_below(60) as i64 - 20));
        }
        program
    }

    pub(crate) fn original_order(&self) -> Vec<usize> {
        (0..self.objects.len()).collect()
    }

    /// Returns the address of each object in the layout `order`.
    pub(crate) fn compute_addresses(&self, order: &[usize]) -> Vec<u64> {
        let (mut addresses, mut end_address) = (vec![0; order.len()], self.base_address);
        for &index in order {
            addresses[index] = end_address;
            end_address += self.objects[index].len() as u64;
        }
        addresses
    }

    pub(crate) fn compute_placements(&self, order: &[usize]) -> Vec<Placement> {
        let addresses = self.compute_addresses(&self.original_order()).into_iter().zip(self.compute_addresses(order));
        addresses
            .zip(&self.objects)
            .map(|((from, to), bytes)| Placement { from, to, size: bytes.len() as u64 })
            .collect()
    }

    /// Links in the original order, with relocations.
    pub(crate) fn link_original(&self) -> Vec<u8> {
        self.link_in_order(&self.original_order())
    }

    /// Links in `order`, without relocations.
    pub(crate) fn link_copy(&self, order: &[usize]) -> Vec<u8> {
        strip_link_metadata(&self.link_in_order(order)).into_owned()
    }

    fn link_in_order(&self, order: &[usize]) -> Vec<u8> {
        let addresses = self.compute_addresses(order);
        let get_offset = |(index, offset): ObjectOffset| (addresses[index] - self.base_address) as usize + offset;
        let resolve = |Reference { symbol_index, addend }| {
            (self.base_address + get_offset(self.symbols[symbol_index].start) as u64).wrapping_add_signed(addend)
        };
        let create_constant = |value: u64| match self.is_64_bit {
            true => ConstExpr::i64_const(value as i64),
            false => ConstExpr::i32_const(value as i32),
        };
        let (word_size, [unsigned_type, signed_type, word_type]) = match self.is_64_bit {
            true => (8, [MemoryAddrLeb64, MemoryAddrSleb64, MemoryAddrI64]),
            false => (4, [MemoryAddrLeb, MemoryAddrSleb, MemoryAddrI32]),
        };

        let (mut body, mut code_relocations) = (vec![0], Vec::new());
        for &target in &self.code_references {
            let address = resolve(target);
            let signed_address = if self.is_64_bit { address as i64 } else { (address as i32).into() };
            body.push(0x41 + u8::from(self.is_64_bit));
            code_relocations.push(Relocation { relocation_type: signed_type, offset: body.len(), target });
            body.extend(encode_padded_leb128(signed_address.into(), word_size));
            body.extend([0x2d, 0]);
            code_relocations.push(Relocation { relocation_type: unsigned_type, offset: body.len(), target });
            body.extend(encode_padded_leb128(address.into(), word_size));
            body.push(0x1a);
        }
        body.push(0x0b);

        let mut memory: Vec<u8> = order.iter().flat_map(|&index| self.objects[index].clone()).collect();
        let mut data_relocations = Vec::new();
        for &(field, target) in &self.data_references {
            let offset = get_offset(field);
            memory[offset..][..word_size].copy_from_slice(&resolve(target).to_le_bytes()[..word_size]);
            data_relocations.push(Relocation { relocation_type: word_type, offset, target });
        }
        for &(field, symbol_index) in &self.relative_references {
            let (offset, target) = (get_offset(field), Reference::new(symbol_index, 0));
            let distance = get_offset(self.symbols[symbol_index].start).wrapping_sub(offset);
            memory[offset..][..4].copy_from_slice(&(distance as u32).to_le_bytes());
            data_relocations.push(Relocation { relocation_type: MemoryAddrLocrelI32, offset, target });
        }

        // The first entry is the tombstone of a discarded variable.
        let mut dwarf = vec![0xff; word_size];
        let mut dwarf_relocations =
            vec![Relocation { relocation_type: word_type, offset: 0, target: Reference::new(0, 0) }];
        for &target in &self.dwarf_references {
            dwarf_relocations.push(Relocation { relocation_type: word_type, offset: dwarf.len(), target });
            dwarf.extend(&resolve(target).to_le_bytes()[..word_size]);
        }

        let (mut types, mut globals, mut data) = (TypeSection::new(), GlobalSection::new(), DataSection::new());
        types.ty().function([], []);
        for &symbol_index in &self.exported_symbols {
            let val_type = if self.is_64_bit { ValType::I64 } else { ValType::I32 };
            let address = create_constant(resolve(Reference::new(symbol_index, 0)));
            globals.global(GlobalType { val_type, mutable: false, shared: false }, &address);
        }
        match self.is_passive {
            true => data.passive(memory.iter().copied()),
            false => data.active(0, &create_constant(self.base_address), memory.iter().copied()),
        };
        let (memory64, shared) = (self.is_64_bit, self.is_passive);
        let limits = MemoryType { minimum: 65536, maximum: Some(65536), memory64, shared, page_size_log2: None };
        let mut module = Module::new();
        module.section(&types).section(FunctionSection::new().function(0));
        module.section(MemorySection::new().memory(limits)).section(&globals);
        let body_start = module.section(CodeSection::new().raw(&body)).len() - body.len();
        let memory_start = module.section(&data).len() - memory.len();
        let [body_offset, memory_offset] = [(CODE_SECTION_INDEX, body_start), (DATA_SECTION_INDEX, memory_start)]
            .map(|(section_index, start)| start - find_section_start(module.as_slice(), section_index));

        let mut symbol_table = encode_value(self.symbols.len());
        for &Symbol { start, size } in &self.symbols {
            // A local data symbol named "s", in segment 0.
            symbol_table
                .extend([&[1, 2, 1, b's', 0][..], &encode_value(get_offset(start)), &encode_value(size)].concat());
        }
        let segment_info = [&[1][..], &encode_value(self.segment_name), &[LOG2_SEGMENT_ALIGNMENT, 0]].concat();
        for (name, contents) in [
            (".debug_info", dwarf),
            (
                "linking",
                [&[2, 8][..], &encode_value(&symbol_table[..]), &[5], &encode_value(&segment_info[..])].concat(),
            ),
            ("reloc.CODE", encode_relocations(CODE_SECTION_INDEX, body_offset, &code_relocations)),
            ("reloc.DATA", encode_relocations(DATA_SECTION_INDEX, memory_offset, &data_relocations)),
            ("reloc..debug_info", encode_relocations(DWARF_SECTION_INDEX, 0, &dwarf_relocations)),
            ("trailer", b"retained".to_vec()),
        ] {
            module.section(&CustomSection { name: name.into(), data: contents.into() });
        }
        module.finish()
    }
}

fn encode_value(value: impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}

fn encode_padded_leb128(value: i128, word_size: usize) -> impl Iterator<Item = u8> {
    let width = word_size / 4 * 5;
    (0..width).map(move |index| (value >> (7 * index)) as u8 & 0x7f | if index + 1 < width { 0x80 } else { 0 })
}

fn encode_relocations(section_index: u32, base_offset: usize, relocations: &[Relocation]) -> Vec<u8> {
    let mut bytes = [encode_value(section_index), encode_value(relocations.len())].concat();
    for &Relocation { relocation_type, offset, target } in relocations {
        bytes.push(relocation_type as u8);
        (base_offset + offset).encode(&mut bytes);
        target.symbol_index.encode(&mut bytes);
        target.addend.encode(&mut bytes);
    }
    bytes
}

fn find_section_start(module: &[u8], section_index: u32) -> usize {
    let mut sections = wasmparser::Parser::new(0).parse_all(module).filter_map(|payload| payload.unwrap().as_section());
    sections.nth(section_index as usize).unwrap().1.start as usize
}
