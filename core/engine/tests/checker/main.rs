//! Negative and positive tests of the checker: each incorrect change must be rejected with the expected violation.

mod comparisons;
mod permutation;
mod recoloring;
mod stores;
mod swaps;

use wasmparser::{BinaryReader, FunctionBody, Validator};
use wasmtint_engine::check::{CheckError, Checker, RewrittenBody, Violation};
use wasmtint_engine::module::{FEATURES, Module, Swap};

const MODULE_FIELDS: &str = r#"
    (type $task (func)) (type $continuation (cont $task))
    (type $base (sub (struct (field (mut i32))))) (type $derived (sub $base (struct (field (mut i32)) (field i32))))
    (type $pair_type (struct (field (mut i32)) (field (mut i32))))
    (rec (type $left (struct)) (type $right (struct)))
    (tag $error) (tag $other)
    (table 1 funcref) (memory $private 1) (memory $shared 1 1 shared) (memory $third 1)
    (global $counter (mut i32) (i32.const 0)) (global $limit i32 (i32.const 9))
    (func $callee) (func $get_one (result i32) i32.const 1) (func $get_two (result i32 i32) i32.const 1 i32.const 2)
    (elem declare func $callee)"#;

/// Assembles a module whose last function has the signature, locals and instructions in `function`.
fn build_module(function: &str) -> Vec<u8> {
    let mut module = wat::parse_str(format!("(module {MODULE_FIELDS} (func {function}))")).unwrap();
    let code_end = Module::parse(&module).unwrap().functions.last().unwrap().body.end;
    module.truncate(code_end);
    module
}

fn is_valid(module: &[u8]) -> bool {
    Validator::new_with_features(FEATURES).validate_all(module).is_ok()
}

fn get_last_body_range(module: &[u8]) -> std::ops::Range<usize> {
    Module::parse(module).unwrap().functions.last().unwrap().body.clone()
}

/// Flags the first byte of each instruction, up to the first decoding error.
fn find_instruction_starts(body: &[u8]) -> Vec<bool> {
    let mut starts = vec![false; body.len()];
    let operators = FunctionBody::new(BinaryReader::new_features(body, 0, FEATURES)).get_operators_reader();
    for (_, offset) in operators.into_iter().flat_map(|reader| reader.into_iter_with_offsets().map_while(Result::ok)) {
        starts[offset as usize] = true;
    }
    starts
}

/// Checks the last function of a valid module against the rewritten body `after`.
fn check_body(before: &[u8], after: &[u8], swaps: &[Swap]) -> Result<(), Violation> {
    Validator::new_with_features(FEATURES).validate_all(before).unwrap();
    let module = Module::parse(before).unwrap();
    let function = module.functions.last().unwrap();
    let rewritten = RewrittenBody { bytes: after, instruction_starts: &find_instruction_starts(after), swaps };
    Checker::default().check_body(function, module.body(function), rewritten).map_err(|error| match error {
        CheckError::Function { function_index, offset, violation } => {
            assert_eq!(function_index, function.wasm_index);
            assert!(offset >= function.body.start, "{offset}");
            violation
        }
        other => panic!("expected an error in a function, got {other}"),
    })
}
