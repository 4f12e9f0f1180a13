//! Randomly permutes the local indices of each function. Parameters keep their indices, and unused locals are removed.

use std::collections::{BTreeMap, BTreeSet};

use rand_chacha::ChaCha8Rng;
use wasm_encoder::Encode;
use wasmparser::{BinaryReader, Operator, OperatorsReader};
use wasmtint_engine::module::editable::EditableModule;
use wasmtint_engine::module::locals::LocalDeclarations;
use wasmtint_engine::module::{FEATURES, Module};

use super::StressError;
use super::transformation::shuffle;

pub fn renumber_locals(core_module: &[u8], rng: &mut ChaCha8Rng) -> Result<Vec<u8>, StressError> {
    let mut sections = EditableModule::parse(core_module)?;
    for (function, body) in Module::parse(core_module)?.functions.iter().zip(&mut sections.bodies) {
        *body = renumber_body(body, &LocalDeclarations::parse(function, body)?, rng)?.into();
    }
    Ok(sections.encode())
}

fn renumber_body(body: &[u8], declarations: &LocalDeclarations, rng: &mut ChaCha8Rng) -> wasmparser::Result<Vec<u8>> {
    let (parameter_count, code_start) = (declarations.indices.start, declarations.byte_range.end);
    let mut reader = OperatorsReader::new(BinaryReader::new_features(&body[code_start..], code_start as u64, FEATURES));
    // The local index and the byte range of its immediate, for each access to a declared local.
    let mut accesses = Vec::new();
    while !reader.eof() {
        let (operator, offset) = reader.read_with_offset()?;
        if let Operator::LocalGet { local_index }
        | Operator::LocalSet { local_index }
        | Operator::LocalTee { local_index } = operator
            && local_index >= parameter_count
        {
            accesses.push((local_index, offset as usize + 1..reader.original_position() as usize));
        }
    }
    let mut used_locals = Vec::from_iter(BTreeSet::from_iter(accesses.iter().map(|(local_index, _)| *local_index)));
    shuffle(&mut used_locals, rng);

    // Each local is declared in a group of its own.
    let mut output = Vec::with_capacity(body.len());
    used_locals.len().encode(&mut output);
    for &local_index in &used_locals {
        let group = declarations.find_group(local_index).expect("a validated body accesses only declared locals");
        output.push(1);
        output.extend(&body[group.type_range.clone()]);
    }
    let new_indices: BTreeMap<u32, u32> = used_locals.into_iter().zip(parameter_count..).collect();
    let mut copied_end = code_start;
    for (local_index, immediate) in accesses {
        output.extend(&body[copied_end..immediate.start]);
        new_indices[&local_index].encode(&mut output);
        copied_end = immediate.end;
    }
    output.extend(&body[copied_end..]);
    Ok(output)
}
