//! Embedding and detection on pathological modules.

use wasmtint_core::{EmbedOptions, Suspect, embed};
use wasmtint_tests::{create_message, create_test_key, embed_message, extreme_modules, read_sample};

#[test]
fn extreme_functions_are_marked_on_a_small_stack() {
    let pool = rayon::ThreadPoolBuilder::new().stack_size(256 << 10).build().unwrap();
    for (name, module) in extreme_modules::generate_all(1 << 20) {
        let marked =
            pool.install(|| embed(&module, &create_test_key(1), &create_message("customer"), &EmbedOptions::default()));
        let detection = pool.install(|| Suspect::read(&marked.unwrap().module).unwrap().extract(&create_test_key(1)));
        assert_eq!(detection.message, Some(create_message("customer")), "{name}");
    }
}

#[test]
fn a_module_that_repeats_all_its_code_is_marked() {
    let marked = embed_message(&extreme_modules::repeat_functions(&read_sample(), 20).unwrap(), 1, "customer");
    assert!(marked.detection.evidence_bits >= 350.0, "{:?}", marked.detection);
}

#[test]
fn a_function_with_an_unsupported_operator_is_not_modified() {
    let statements: String = (2..60).map(|value| format!("(local.set {} (i32.const {value}))", value % 8)).collect();
    let options = EmbedOptions { min_evidence: 0.0, payload: false, ..EmbedOptions::default() };
    let count_changed_functions = |last_instruction: &str| {
        let text = format!(
            "(module (memory 1) (func (local i32 i32 i32 i32 i32 i32 i32 i32) {statements} {last_instruction}))"
        );
        embed(&wat::parse_str(text).unwrap(), &create_test_key(1), &create_message("a"), &options)
            .unwrap()
            .changed_function_count
    };
    assert_eq!(
        (count_changed_functions(""), count_changed_functions("(memory.discard (i32.const 0) (i32.const 0))")),
        (1, 0)
    );
}
