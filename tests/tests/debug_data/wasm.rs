//! Test helpers that inspect and edit binaries with wasmparser and wasm-encoder, independently of the engine.

use std::ops::Range;

use gimli::{Dwarf, EndianSlice, LittleEndian};
use wasm_encoder::{CustomSection, Encode, RawSection, Section, SectionId};
use wasmparser::{Operator, Parser, Payload, ValType, ValidPayload, Validator};
use wasmtint_engine::module::{FEATURES, to_usize_range};

/// A decoded function body. An address is an offset in the code section, as in DWARF.
pub struct FunctionListing<'a> {
    pub addresses: Range<u64>,
    /// The address and operator of each instruction.
    pub instructions: Vec<(u64, Operator<'a>)>,
}

pub fn parse_payloads(module: &[u8]) -> impl Iterator<Item = Payload<'_>> {
    Parser::new(0).parse_all(module).map(Result::unwrap)
}

pub fn encode_value(value: &(impl Encode + ?Sized)) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}

pub fn append_custom_section(module: &[u8], name: &str, data: &[u8]) -> Vec<u8> {
    let mut module = module.to_vec();
    CustomSection { name: name.into(), data: data.into() }.append_to(&mut module);
    module
}

/// Returns `module` with only the sections that `should_retain` accepts. It receives the name of a custom section.
pub fn filter_sections(module: &[u8], should_retain: impl Fn(Option<&str>) -> bool) -> Vec<u8> {
    let mut output = wasm_encoder::Module::new();
    for payload in parse_payloads(module) {
        let name = if let Payload::CustomSection(section) = &payload { Some(section.name()) } else { None };
        if let Some((id, range)) = payload.as_section().filter(|_| should_retain(name)) {
            output.section(&RawSection { id, data: &module[to_usize_range(range)] });
        }
    }
    output.finish()
}

pub fn strip_custom_sections(module: &[u8]) -> Vec<u8> {
    filter_sections(module, |name| name.is_none())
}

pub fn extract_custom_sections(module: &[u8]) -> Vec<u8> {
    filter_sections(module, |name| name.is_some())
}

pub fn find_custom_section<'a>(module: &'a [u8], name: &str) -> Option<&'a [u8]> {
    parse_payloads(module).find_map(|payload| match payload {
        Payload::CustomSection(section) if section.name() == name => Some(section.data()),
        _ => None,
    })
}

pub fn load_dwarf(file: &[u8]) -> Dwarf<EndianSlice<'_, LittleEndian>> {
    let get_section = |id: gimli::SectionId| find_custom_section(file, id.name()).unwrap_or_default();
    Dwarf::load(|id| gimli::Result::Ok(EndianSlice::new(get_section(id), LittleEndian))).unwrap()
}

pub fn decode_functions(module: &[u8]) -> Vec<FunctionListing<'_>> {
    let (mut functions, mut code_offset) = (Vec::new(), 0);
    for payload in parse_payloads(module) {
        if let Payload::CodeSectionEntry(body) = payload {
            let operators = body.get_operators_reader().unwrap().into_iter_with_offsets().map(Result::unwrap);
            functions.push(FunctionListing {
                addresses: body.range().start - code_offset..body.range().end - code_offset,
                instructions: operators.map(|(operator, offset)| (offset - code_offset, operator)).collect(),
            });
        } else if let Some((id, range)) = payload.as_section()
            && id == SectionId::Code as u8
        {
            code_offset = range.start;
        }
    }
    functions
}

/// Whether the instructions that `is_relevant` accepts are equal in both functions, and at equal addresses.
pub fn function_preserves(
    original: &FunctionListing,
    marked: &FunctionListing,
    is_relevant: impl Fn(&Operator) -> bool,
) -> bool {
    let expected = original.instructions.iter().filter(|(_, operator)| is_relevant(operator));
    expected.eq(marked.instructions.iter().filter(|(_, operator)| is_relevant(operator)))
}

/// Whether [`function_preserves`] is true for every function of two modules.
pub fn module_preserves(original: &[u8], marked: &[u8], is_relevant: impl Fn(&Operator) -> bool) -> bool {
    std::iter::zip(decode_functions(original), decode_functions(marked))
        .all(|(original, marked)| function_preserves(&original, &marked, &is_relevant))
}

pub fn is_call(operator: &Operator) -> bool {
    matches!(operator, Operator::Call { .. } | Operator::CallIndirect { .. } | Operator::CallRef { .. })
}

/// Whether `operator` can appear in a stack trace, regardless of its operand types and of earlier instructions.
pub fn may_call_or_trap(operator: &Operator) -> bool {
    let variant = format!("{operator:?}");
    let fragments = "Call Unreachable Load DivS DivU Rem TruncF Table MemoryCopy MemoryFill MemoryInit ArrayGet \
        ArraySet ArrayCopy RefCast Throw";
    fragments.split(' ').any(|fragment| variant.contains(fragment))
}

/// Returns the offset and text of each instruction that traps on null and has an operand of a nullable type.
pub fn list_null_checks(module: &[u8]) -> Vec<(u64, String)> {
    let (mut validator, mut null_checks) = (Validator::new_with_features(FEATURES), Vec::new());
    for payload in parse_payloads(module) {
        let ValidPayload::Func(function, body) = validator.payload(&payload).unwrap() else { continue };
        let mut function_validator = function.into_validator(Default::default());
        function_validator.read_locals(&mut body.get_binary_reader()).unwrap();
        for (operator, offset) in body.get_operators_reader().unwrap().into_iter_with_offsets().map(Result::unwrap) {
            let stack_depth = match operator {
                Operator::StructGet { .. } | Operator::ArrayLen | Operator::RefAsNonNull => Some(0),
                Operator::StructSet { .. } => Some(1),
                _ => None,
            };
            let operand_type = stack_depth.and_then(|depth| function_validator.get_operand_type(depth)?);
            if matches!(operand_type, Some(ValType::Ref(reference)) if reference.is_nullable()) {
                null_checks.push((offset, format!("{operator:?}")));
            }
            function_validator.op(offset, &operator).unwrap();
        }
    }
    null_checks
}

pub fn get_written_local(operator: &Operator) -> Option<u32> {
    match *operator {
        Operator::LocalSet { local_index } | Operator::LocalTee { local_index } => Some(local_index),
        _ => None,
    }
}

pub fn get_accessed_local(operator: &Operator) -> Option<u32> {
    if let Operator::LocalGet { local_index } = *operator { Some(local_index) } else { get_written_local(operator) }
}
