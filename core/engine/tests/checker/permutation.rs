//! Permutations of exports and of functions. The oracle is the assembler's output for the permuted text.

use wasmtint_engine::check::{CheckError, check_exports, check_functions};
use wasmtint_engine::module::Module;
use wasmtint_engine::permutation::{
    ReorderError, can_swap_functions, read_export_names, reorder_exports, reorder_functions,
};

use crate::is_valid;

/// Each `@` is a reference to the function `$a`.
const MODULE_FIELDS: &str = r#"
    (type (func)) (type (func (param i32)))
    (import "host" "log" (func $log))
    (table 4 funcref (ref.func @))
    (global funcref (ref.func @))
    (export "first" (func @)) (export "table" (table 0)) (export "b" (func $b)) (export "c" (func $c))
    (start @)
    (elem (i32.const 0) func @ $log $b)
    (elem funcref (ref.func @) (ref.null func))
    (elem declare func $a)"#;
const FUNCTIONS: [&str; 3] = [
    "(func $a (local $only i32) (block $done (call $log)))",
    "(func $b (call @) (drop (ref.func @)) (return_call @))",
    r#"(func $c (param $n i32) local.get $n (@metadata.code.branch_hint "\01") br_if 0)"#,
];
const HINTED_FUNCTION: &str = r#"(func $d i32.const 1 (@metadata.code.branch_hint "\00") if end)"#;
const IDENTITY: [u32; 4] = [0, 1, 2, 3];
const ORDER: [u32; 4] = [3, 2, 0, 1];

fn format_module(order: [u32; 4]) -> String {
    let functions = order.map(|index| FUNCTIONS.get(index as usize).copied().unwrap_or(HINTED_FUNCTION));
    format!("(module {MODULE_FIELDS} {})", functions.concat()).replace("(@", "(%")
}

fn assemble_module(text: &str) -> Vec<u8> {
    let module = wat::parse_str(text.replace('@', "$a").replace("(%", "(@")).unwrap();
    assert!(is_valid(&module));
    module
}

fn check_text(after: &str) -> Result<(), CheckError> {
    check_functions(&assemble_module(&format_module(IDENTITY)), &assemble_module(after), &ORDER)
}

#[test]
fn functions_are_reordered_as_the_assembler_would() {
    let before = assemble_module(&format_module(IDENTITY));
    for order in [IDENTITY, ORDER, [1, 0, 2, 3], [1, 2, 3, 0]] {
        let after = reorder_functions(&before, &order).unwrap();
        assert_eq!(after, assemble_module(&format_module(order)), "{order:?}");
        assert_eq!(check_functions(&before, &after, &order), Ok(()));
    }
}

#[test]
fn each_reference_to_another_function_is_rejected() {
    let correct = format_module(ORDER);
    assert_eq!(correct.matches('@').count(), 9);
    for (offset, _) in correct.match_indices('@') {
        let incorrect = format!("{}$b{}", &correct[..offset], &correct[offset + 1..]);
        assert!(matches!(check_text(&incorrect), Err(CheckError::Section { .. })), "{incorrect}");
    }
}

#[test]
fn names_and_hints_must_follow_their_functions() {
    let correct = format_module(ORDER);
    for (from, to) in [("$only", "$else"), ("$done", "$gone"), ("$d ", "$e "), (r"\01", r"\00")] {
        assert!(
            matches!(check_text(&correct.replace(from, to)), Err(CheckError::Section { section_id: 0, .. })),
            "{from}"
        );
    }
}

#[test]
fn hints_must_be_listed_by_ascending_function() {
    let mut after = assemble_module(&format_module(ORDER));
    let name = b"metadata.code.branch_hint";
    let entries = after.windows(name.len()).position(|bytes| bytes == name).unwrap() + name.len() + 1;
    after[entries..][..10].rotate_left(5);
    let result = check_functions(&assemble_module(&format_module(IDENTITY)), &after, &ORDER);
    assert!(matches!(result, Err(CheckError::Section { section_id: 0, .. })), "{result:?}");
}

#[test]
fn incorrect_order_or_changed_body_is_rejected() {
    let (before, after) = (assemble_module(&format_module(IDENTITY)), assemble_module(&format_module(ORDER)));
    for order in [&IDENTITY[..], &[3, 2, 1, 0], &[3, 2, 0, 0], &[3, 2, 0, 4], &[2, 1, 0], &[3, 2, 0, 1, 4], &[]] {
        assert!(check_functions(&before, &after, order).is_err(), "{order:?}");
    }
    assert!(check_text(&format_module(ORDER).replace("i32.const 1", "i32.const 2")).is_err());
    assert!(check_text(&format_module(ORDER).replace("$only i32", "$only i64")).is_err());
    assert!(check_text(&format_module(ORDER).replace("host", "ghos")).is_err());
}

#[test]
fn exports_are_reordered_and_nothing_else_may_change() {
    let before = assemble_module(&format_module(IDENTITY));
    let mut after = before.clone();
    reorder_exports(&mut after, &ORDER).unwrap();
    assert_eq!(read_export_names(&Module::parse(&after).unwrap()), ["c", "b", "first", "table"]);
    assert_eq!(check_exports(&before, &after), Ok(()));
    for offset in 0..after.len() {
        let mut incorrect = after.clone();
        incorrect[offset] ^= 1;
        assert!(check_exports(&before, &incorrect).is_err(), "byte {offset}");
    }
}

#[test]
fn function_index_keeps_its_leb128_width() {
    let bytes =
        assemble_module(&format!(r#"(module (import "host" "log" (func)) (start 127) {})"#, "(func)".repeat(130)));
    let module = Module::parse(&bytes).unwrap();
    assert!(
        can_swap_functions(&module, 0, 126)
            && can_swap_functions(&module, 127, 129)
            && !can_swap_functions(&module, 126, 127)
    );
    let mut order: Vec<u32> = (0..130).collect();
    order.swap(126, 127);
    assert_eq!(reorder_functions(&bytes, &order), Err(ReorderError::IndexWidth(127)));
}

#[test]
fn component_and_invalid_permutation_are_rejected() {
    let mut component = assemble_module(r#"(component (core module (func (export "a")) (func (export "b"))))"#);
    assert!(read_export_names(&Module::parse(&component).unwrap()).is_empty());
    assert_eq!(reorder_functions(&component, &[1, 0]), Err(ReorderError::Component));
    assert_eq!(reorder_exports(&mut component, &[1, 0]), Err(ReorderError::Component));
    let mut module = assemble_module(&format_module(IDENTITY));
    for order in [&[0, 1, 2][..], &[0, 1, 2, 2], &[0, 1, 2, 4], &[0, 1, 2, 3, 4]] {
        assert_eq!(reorder_functions(&module, order), Err(ReorderError::NotPermutation));
        assert_eq!(reorder_exports(&mut module, order), Err(ReorderError::NotPermutation));
    }
}

/// A malformed name or hint must not make the checker reject a correct permutation.
#[test]
fn module_with_malformed_custom_sections_is_reordered() {
    let intact = assemble_module(&format_module(IDENTITY));
    let mut valid_count = 0;
    for offset in 0..intact.len() {
        for value in [0, 1, 3, 0x7f, 0x80, 0xff] {
            let mut before = intact.clone();
            before[offset] = value;
            if is_valid(&before) {
                let after = reorder_functions(&before, &ORDER).unwrap();
                assert_eq!(check_functions(&before, &after, &ORDER), Ok(()), "{value} at {offset}");
                valid_count += 1;
            }
        }
    }
    assert!(valid_count > 300, "{valid_count}");
}
