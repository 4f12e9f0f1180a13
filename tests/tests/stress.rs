//! The stress transformations produce valid, changed modules in which the mark survives.

use std::path::Path;

use wasmtint_core::stress::{StressError, Transformation, drop_functions, mutate};
use wasmtint_core::{EmbedOptions, Message, Suspect, embed};
use wasmtint_engine::module::{FEATURES, Module};
use wasmtint_tests::{
    create_node_command, create_test_key, get_corpus_path, read_corpus_module, read_sample, run_command,
};

/// No locals, `unreachable`, `end`.
const TRAPPING_BODY: [u8; 3] = [0, 0, 0x0b];

fn read_validated_bodies(binary: &[u8]) -> Vec<&[u8]> {
    wasmparser::Validator::new_with_features(FEATURES).validate_all(binary).unwrap();
    let module = Module::parse(binary).unwrap();
    module.functions.iter().map(|function| module.body(function)).collect()
}

#[test]
fn a_code_mark_survives_every_transformation_except_overwriting() {
    let marked = embed(
        &read_corpus_module("png"),
        &create_test_key(1),
        &Message::new("stress").unwrap(),
        &EmbedOptions::default(),
    )
    .unwrap();
    for transformation in Transformation::ALL {
        let transformed = transformation.apply(&marked.module, 1).unwrap();
        assert!(transformed != marked.module, "{transformation:?} changes nothing");
        let is_found = Suspect::read(&transformed).unwrap().verify(&marked.mark).is_found();
        assert_eq!(is_found, transformation != Transformation::MarkedAgain, "{transformation:?}");
    }
}

#[test]
fn transformations_preserve_behavior() {
    let run_workload =
        |path: &Path| run_command(create_node_command("tests/behaviour/clients/run.mjs").arg("png").arg(path));
    let mut module = read_corpus_module("png");
    for transformation in Transformation::ALL {
        if transformation != Transformation::DropFunctions {
            module = transformation.apply(&module, 2).unwrap();
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, module).unwrap();
    assert_eq!(run_workload(file.path()), run_workload(&get_corpus_path("png")));
}

#[test]
fn the_seed_determines_the_result() {
    let module = read_corpus_module("mappings");
    let randomized_transformations = &Transformation::ALL[2..];
    for transformation in randomized_transformations {
        let [first, same_seed, other_seed] = [1, 1, 2].map(|seed| transformation.apply(&module, seed).unwrap());
        assert!(first == same_seed && first != other_seed, "{transformation:?}");
    }
}

#[test]
fn the_requested_fraction_is_dropped_and_each_mutation_changes_one_body() {
    let module = read_sample();
    let original_bodies = read_validated_bodies(&module);
    let count_changed_bodies = |transformed: &[u8]| {
        read_validated_bodies(transformed)
            .iter()
            .zip(&original_bodies)
            .filter(|(after, before)| after != before)
            .count()
    };
    assert_eq!(count_changed_bodies(&drop_functions(&module, 0.0, 1).unwrap()), 0);
    let transformed = drop_functions(&module, 0.9, 1).unwrap();
    let dropped_count = read_validated_bodies(&transformed).iter().filter(|body| **body == TRAPPING_BODY).count();
    assert!(dropped_count.abs_diff(original_bodies.len() * 9 / 10) <= 1);
    for seed in 0..10 {
        assert_eq!(count_changed_bodies(&mutate(&module, 1, seed).unwrap()), 1);
    }
}

#[test]
fn the_core_modules_of_a_component_are_transformed() {
    let core = "(core module (func (param i32) (result i32) (i32.add (local.get 0) (i32.const 7))))";
    let component =
        wat::parse_str(format!("(component {core} (component {core}) (core instance (instantiate 0)))")).unwrap();
    for transformation in Transformation::ALL {
        assert_eq!(read_validated_bodies(&transformation.apply(&component, 1).unwrap()).len(), 2);
    }
    assert_eq!(read_validated_bodies(&drop_functions(&component, 1.0, 1).unwrap()), [TRAPPING_BODY; 2]);
}

#[test]
fn unsupported_and_invalid_modules_are_errors() {
    let deeply_nested = format!("(module (func {} {}))", "block ".repeat(50_000), "end ".repeat(50_000));
    let many_locals = format!("(module {})", format!("(func (local {}))", "i32 ".repeat(40_000)).repeat(30));
    for (transformation, text) in [
        (Transformation::Walrus, many_locals.as_str()),
        (Transformation::Mutate, "(module)"),
        (Transformation::Mutate, "(module (type (struct)) (func (drop (struct.new 0))))"),
        (Transformation::Mutate, &deeply_nested),
        (Transformation::Walrus, "(module (type (func)) (type (cont 0)))"),
    ] {
        let result = transformation.apply(&wat::parse_str(text).unwrap(), 1);
        assert!(matches!(result, Err(StressError::Unsupported { .. })), "{text:.60}");
    }
    let invalid = wat::parse_str("(module (func (local.set 3)))").unwrap();
    for transformation in Transformation::ALL {
        assert!(matches!(transformation.apply(&invalid, 1), Err(StressError::Module(_))));
    }
}
