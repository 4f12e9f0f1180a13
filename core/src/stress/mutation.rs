//! Runs wasm-mutate on one function at a time.
//!
//! wasm-mutate re-encodes its whole input for every attempt. So its input is a *slice* of the module, which defines only
//! the selected function and imports all functions under their original indices. The mutated body is then copied back.

use std::borrow::Cow;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::Rng;
use wasm_encoder::{Encode, EntityType, SectionId};
use wasm_mutate::{ErrorKind, WasmMutate};
use wasmparser::{BinaryReader, FunctionBody, Operator};
use wasmtint_engine::module::editable::EditableModule;
use wasmtint_engine::module::{FEATURES, Function, Module};

use super::StressError;
use super::transformation::validate_tool_output;

const TOOL: &str = "wasm-mutate";

/// About 40% of attempts change code, so this many consecutive failures imply that no attempt can.
const MAX_CONSECUTIVE_FAILURES: usize = 200;

/// wasm-mutate recurses into blocks. This depth fits the 1 MiB stack of a browser build.
const MAX_NESTING_DEPTH: usize = 500;

/// Loop unrolling doubles a body, so a function that is selected repeatedly would grow exponentially.
const MAX_GROWTH_BYTES: usize = 1 << 14;

/// Bounds wasm-mutate's search for an expression to rewrite.
const FUEL: u64 = 200;

/// The sections before the globals that define the index spaces of a function body, in module order.
const INDEX_SPACE_SECTIONS: [SectionId; 6] =
    [SectionId::Type, SectionId::Import, SectionId::Function, SectionId::Table, SectionId::Memory, SectionId::Tag];

/// The contents of a section that is a vector.
struct SectionEntries<'a> {
    count: usize,
    bytes: &'a [u8],
}

pub fn build_unsupported_error(reason: &str) -> StressError {
    StressError::Unsupported { tool: TOOL, reason: reason.into() }
}

pub fn mutate_functions(
    core_module: &[u8],
    mutation_count: usize,
    rng: &mut ChaCha8Rng,
) -> Result<Vec<u8>, StressError> {
    let functions = Module::parse(core_module)?.functions;
    let mut module = EditableModule::parse(core_module)?;
    let import_section = encode_slice_imports(&module, &functions)?;
    let (mut success_count, mut consecutive_failures) = (0, 0);
    while success_count < mutation_count && consecutive_failures < MAX_CONSECUTIVE_FAILURES && !functions.is_empty() {
        let index = (rng.next_u64() % functions.len() as u64) as usize;
        let (function, body) = (&functions[index], &module.bodies[index]);
        consecutive_failures += 1;
        if body.len() > 2 * function.body.len() + MAX_GROWTH_BYTES || !has_supported_control_flow(body)? {
            continue;
        }
        let slice = build_slice(&module, &import_section, function, body);
        let Some(output) = try_mutation(&slice.encode(), rng.next_u64())? else { continue };
        let mutated = EditableModule::parse(&output)?;
        if is_code_only_mutation(&slice, &mutated)? {
            module.bodies[index] = mutated.bodies[0].to_vec().into();
            if let Some(global_section) = mutated.find_section(SectionId::Global) {
                replace_global_section(&mut module, global_section.to_vec());
            }
            (success_count, consecutive_failures) = (success_count + 1, 0);
        }
    }
    validate_tool_output(TOOL, module.encode())
}

fn try_mutation(module: &[u8], seed: u64) -> Result<Option<Vec<u8>>, StressError> {
    let mut mutator = WasmMutate::default();
    mutator.seed(seed).preserve_semantics(true).fuel(FUEL);
    match mutator.run(module).and_then(|mut outputs| outputs.next().transpose()) {
        Ok(output) => Ok(output),
        Err(error) if matches!(error.kind(), ErrorKind::Parse(_)) => {
            Err(build_unsupported_error("GC types are not supported"))
        }
        Err(_) => Ok(None),
    }
}

/// wasm-mutate matches the `end` of a legacy `try` with the wrong block, and overflows its stack on deep nesting.
fn has_supported_control_flow(body: &[u8]) -> wasmparser::Result<bool> {
    let mut depth = 1;
    for operator in FunctionBody::new(BinaryReader::new_features(body, 0, FEATURES)).get_operators_reader()? {
        match operator? {
            Operator::Try { .. } => return Ok(false),
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } | Operator::TryTable { .. } => {
                depth += 1;
            }
            Operator::End => depth -= 1,
            _ => {}
        }
        if depth > MAX_NESTING_DEPTH {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Encodes an import section with the module's own imports, followed by one import for each defined function.
fn encode_slice_imports(module: &EditableModule, functions: &[Function]) -> wasmparser::Result<Vec<u8>> {
    let imports = read_section_entries(module, SectionId::Import)?;
    let mut section = Vec::new();
    (imports.count + functions.len()).encode(&mut section);
    section.extend(imports.bytes);
    for function in functions {
        "m".encode(&mut section);
        "f".encode(&mut section);
        EntityType::Function(function.type_index).encode(&mut section);
    }
    Ok(section)
}

fn build_slice<'a>(
    module: &'a EditableModule,
    import_section: &'a [u8],
    function: &Function,
    body: &'a [u8],
) -> EditableModule<'a> {
    let mut function_section = Vec::new();
    [function.type_index].encode(&mut function_section);
    let get_contents = |id| match id {
        SectionId::Import => Some(Cow::from(import_section)),
        SectionId::Function => Some(Cow::from(function_section.clone())),
        _ => module.find_section(id).map(Cow::from),
    };
    let ids = INDEX_SPACE_SECTIONS.into_iter().chain([SectionId::Global, SectionId::Code]);
    EditableModule {
        sections: ids.filter_map(|id| Some((id as u8, get_contents(id)?))).collect(),
        bodies: vec![body.into()],
    }
}

/// A rewritten expression may add globals. A removed item would shift indices, so that body cannot be copied back.
fn is_code_only_mutation(before: &EditableModule, after: &EditableModule) -> wasmparser::Result<bool> {
    let count_globals = |module| read_section_entries(module, SectionId::Global).map(|globals| globals.count);
    Ok(INDEX_SPACE_SECTIONS.iter().all(|id| before.find_section(*id) == after.find_section(*id))
        && count_globals(before)? <= count_globals(after)?
        && before.bodies != after.bodies)
}

fn read_section_entries<'a>(module: &'a EditableModule, id: SectionId) -> wasmparser::Result<SectionEntries<'a>> {
    let contents = module.find_section(id).unwrap_or(&[0]);
    let mut reader = BinaryReader::new(contents, 0);
    Ok(SectionEntries { count: reader.read_var_u32()? as usize, bytes: &contents[reader.current_position()..] })
}

fn replace_global_section(module: &mut EditableModule, contents: Vec<u8>) {
    module.sections.retain(|(id, _)| *id != SectionId::Global as u8);
    let precedes_globals = |id: u8| INDEX_SPACE_SECTIONS.iter().any(|section| *section as u8 == id);
    let insertion_index =
        module.sections.iter().rposition(|(id, _)| precedes_globals(*id)).map_or(0, |index| index + 1);
    module.sections.insert(insertion_index, (SectionId::Global as u8, contents.into()));
}
