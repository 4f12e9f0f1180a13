//! A removal attack on the data mark without relocations: it treats every integer in the address range of the data as a
//! pointer, splits the data at those addresses, and permutes the chunks.
//!
//! `data-shuffle COPY OUTPUT SEED [--few | --only-near OTHER | --compare OTHER]`. `--few` swaps only a few chunks, for an
//! attacker who tests the program after each step. `--only-near` uses a second copy to locate the marked address range.
//! `--compare` also uses it to identify pointers and object boundaries.

use std::collections::{BTreeSet, HashSet};
use std::convert::Infallible;
use std::fs;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasm_encoder::reencode::{self, Reencode, utils};
use wasm_encoder::{CodeSection, ConstExpr, DataSection, Instruction, MemArg};
use wasmparser::{DataKind, Operator, Parser, Payload};

/// Chunks keep their addresses modulo this value, which preserves their alignment.
const ALIGNMENT: usize = 16;
/// Smaller constants in code are far more often sizes or offsets than addresses.
const MIN_ADDRESS: usize = 1024;

/// The memory image of a module from address 0, and the constants and memory offsets in each function.
struct ModuleImage {
    memory: Vec<u8>,
    start: usize,
    constants: Vec<HashSet<usize>>,
}

impl ModuleImage {
    fn read(module: &[u8]) -> Result<Self> {
        let mut copy = Self { memory: Vec::new(), start: usize::MAX, constants: Vec::new() };
        for payload in Parser::new(0).parse_all(module) {
            let Payload::DataSection(segments) = payload? else { continue };
            for segment in segments {
                let segment = segment?;
                let DataKind::Active { offset_expr, .. } = segment.kind else { bail!("a segment is passive") };
                let Operator::I32Const { value } = offset_expr.get_operators_reader().read()? else { bail!("wasm64") };
                let start = value as usize;
                copy.start = copy.start.min(start);
                copy.memory.resize(copy.memory.len().max(start + segment.data.len()), 0);
                copy.memory[start..][..segment.data.len()].copy_from_slice(segment.data);
            }
        }
        let record_constant = |function: usize, constant| {
            copy.constants.resize(function + 1, HashSet::new());
            copy.constants[function].insert(constant);
            constant
        };
        rewrite_module(module, record_constant, 0, &[])?;
        Ok(copy)
    }

    /// The address and the value of each aligned 32-bit word of the data.
    fn iter_words(&self) -> impl Iterator<Item = (usize, usize)> {
        (self.start.next_multiple_of(4)..self.memory.len() - 3)
            .step_by(4)
            .map(|address| (address, self.read_word(address)))
    }

    fn read_word(&self, address: usize) -> usize {
        self.memory.get(address..address + 4).map_or(0, |bytes| u32::from_le_bytes(bytes.try_into().unwrap()) as usize)
    }

    /// The maximum-scoring segment of bytes that differ from those of `other`. Outside it, only pointers differ.
    fn find_permuted_range(&self, other: &Self) -> Range<usize> {
        let (mut best, mut best_score, mut start, mut score) = (0..0, 0, 0, 0);
        for (address, (byte, other_byte)) in self.memory.iter().zip(&other.memory).enumerate() {
            score += if byte == other_byte { -1 } else { 2 };
            if score <= 0 {
                (start, score) = (address + 1, 0);
            } else if score > best_score {
                (best, best_score) = (start..address + 1, score);
            }
        }
        best
    }
}

/// Maps each constant and memory offset of the code with `map_constant`, and replaces the data by one segment.
fn rewrite_module(
    module: &[u8],
    map_constant: impl FnMut(usize, usize) -> usize,
    start: usize,
    data: &[u8],
) -> Result<Vec<u8>> {
    struct Rewriter<'a, F> {
        map_constant: F,
        function_count: usize,
        start: usize,
        data: &'a [u8],
    }
    type ReencodeResult<T> = Result<T, reencode::Error>;

    impl<F: FnMut(usize, usize) -> usize> Reencode for Rewriter<'_, F> {
        type Error = Infallible;

        fn parse_function_body(
            &mut self,
            code: &mut CodeSection,
            body: wasmparser::FunctionBody<'_>,
        ) -> ReencodeResult<()> {
            self.function_count += 1;
            utils::parse_function_body(self, code, body)
        }

        fn instruction<'a>(&mut self, operator: Operator<'a>) -> ReencodeResult<Instruction<'a>> {
            match operator {
                Operator::I32Const { value } => {
                    Ok(Instruction::I32Const((self.map_constant)(self.function_count, value as u32 as usize) as i32))
                }
                _ => utils::instruction(self, operator),
            }
        }

        fn mem_arg(&mut self, argument: wasmparser::MemArg) -> ReencodeResult<MemArg> {
            Ok(MemArg {
                offset: (self.map_constant)(self.function_count, argument.offset as usize) as u64,
                ..utils::mem_arg(self, argument)?
            })
        }

        fn data_count(&mut self, _: u32) -> ReencodeResult<u32> {
            Ok(1)
        }

        fn parse_data_section(
            &mut self,
            data: &mut DataSection,
            _: wasmparser::DataSectionReader<'_>,
        ) -> ReencodeResult<()> {
            data.active(0, &ConstExpr::i32_const(self.start as i32), self.data.iter().copied());
            Ok(())
        }
    }

    let mut output = wasm_encoder::Module::new();
    Rewriter { map_constant, function_count: 0, start, data }.parse_core_module(&mut output, Parser::new(0), module)?;
    Ok(output.finish())
}

/// Applies many random rotations to sequences of chunks, and returns the old address of each byte.
fn shuffle_chunks(boundaries: &BTreeSet<usize>, length: usize, seed: u64) -> Vec<usize> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut chunks: Vec<Range<usize>> =
        boundaries.iter().zip(boundaries.iter().skip(1)).map(|(&from, &to)| from..to).collect();
    for _ in 0..4 * chunks.len() {
        let mut draw_index = |count: usize| random.next_u32() as usize % count;
        let residue = chunks[draw_index(chunks.len())].start % ALIGNMENT;
        let candidates: Vec<usize> =
            (0..chunks.len()).filter(|&index| chunks[index].start % ALIGNMENT == residue).collect();
        let mut ends = [(); 3].map(|()| candidates[draw_index(candidates.len())]);
        ends.sort_unstable();
        chunks[ends[0]..ends[2]].rotate_left(ends[1] - ends[0]);
    }
    let [first, last] = [boundaries.first(), boundaries.last()].map(|boundary| boundary.copied().unwrap_or(0));
    (0..first).chain(chunks.into_iter().flatten()).chain(last..length).collect()
}

/// Swaps a few short chunks with others of equal size, and returns the old address of each byte.
fn swap_few_chunks(boundaries: &BTreeSet<usize>, length: usize, seed: u64) -> Vec<usize> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let chunks = boundaries.iter().zip(boundaries.iter().skip(1)).map(|(&from, &to)| from..to);
    let short: Vec<Range<usize>> = chunks.filter(|chunk| chunk.len() <= 64).collect();
    let mut sources: Vec<usize> = (0..length).collect();
    for _ in 0..4 {
        let first = &short[random.next_u32() as usize % short.len()];
        let candidates = short.iter().filter(|chunk| chunk.len() == first.len() && chunk.start % 4 == first.start % 4);
        let second = candidates.min_by_key(|_| random.next_u32()).unwrap_or(first);
        first.clone().zip(second.clone()).for_each(|(one, other)| sources.swap(one, other));
    }
    sources
}

pub fn run(arguments: &[&str]) -> Result<()> {
    let [input, output, seed, options @ ..] = arguments else { bail!("usage: data-shuffle COPY OUTPUT SEED") };
    let module = fs::read(input)?;
    let copy = ModuleImage::read(&module)?;
    let other = options.get(1).map(|path| ModuleImage::read(&fs::read(path)?)).transpose()?;
    let data_range = copy.start.max(MIN_ADDRESS)..copy.memory.len();
    let marked_range = other.as_ref().map_or(data_range, |other| copy.find_permuted_range(other));
    let other = other.filter(|_| options[0] == "--compare");

    // A constant that the other copy has in the same function is not the address of a moved object.
    let is_address_constant = |function: usize, constant: usize| {
        let is_shared =
            |other: &ModuleImage| other.constants.get(function).is_some_and(|constants| constants.contains(&constant));
        marked_range.contains(&constant) && !other.as_ref().is_some_and(is_shared)
    };
    let is_pointer = |&(address, word): &(usize, usize)| {
        marked_range.contains(&word)
            && other.as_ref().is_none_or(|other| marked_range.contains(&address) || other.read_word(address) != word)
    };
    let pointers: Vec<(usize, usize)> = copy.iter_words().filter(is_pointer).collect();
    let mut boundaries: BTreeSet<usize> = pointers.iter().map(|&(_, word)| word).collect();
    for (function, constants) in copy.constants.iter().enumerate() {
        boundaries.extend(constants.iter().filter(|&&constant| is_address_constant(function, constant)));
    }
    // Bytes that are adjacent in both copies belong to one object.
    if let Some(other) = &other {
        let windows: HashSet<&[u8]> = other.memory[other.start..].windows(8).collect();
        boundaries.retain(|&boundary| {
            copy.memory.get(boundary - 4..boundary + 4).is_some_and(|window| !windows.contains(window))
        });
    }

    let reorder = if options == ["--few"] { swap_few_chunks } else { shuffle_chunks };
    let sources = reorder(&boundaries, copy.memory.len(), seed.parse().context("SEED must be an integer")?);
    let mut destinations = vec![0; sources.len()];
    sources.iter().enumerate().for_each(|(new, &old)| destinations[old] = new);
    let mut memory = copy.memory.clone();
    for (address, word) in pointers {
        memory[address..address + 4].copy_from_slice(&(destinations[word] as u32).to_le_bytes());
    }
    let data: Vec<u8> = sources[copy.start..].iter().map(|&old| memory[old]).collect();
    let relocate =
        |function, constant| if is_address_constant(function, constant) { destinations[constant] } else { constant };
    Ok(fs::write(output, rewrite_module(&module, relocate, copy.start, &data)?)?)
}
