//! Equivalent forms of a comparison with a constant.

use wasmtint_engine::check::Violation;

use crate::check_body;
use crate::swaps::{assemble_body, assemble_module};

/// Checks the replacement of one (operator, constant) pair by another.
fn check_comparison(ty: &str, before: (&str, i64), after: (&str, i64)) -> Result<(), Violation> {
    let code = |(comparison, constant)| format!("{ty}.const 0 {ty}.const {constant} {ty}.{comparison} drop");
    check_body(&assemble_module(&code(before)), &assemble_body(&code(after)), &[])
}

#[test]
fn only_the_equivalent_comparison_is_accepted() {
    const ORDERINGS: [&str; 8] = ["lt_s", "le_s", "ge_s", "gt_s", "lt_u", "le_u", "ge_u", "gt_u"];
    for (ty, constant) in [("i32", 9), ("i32", -300), ("i64", 1 << 40)] {
        for (a, b) in (0..8).flat_map(|a| (0..8).map(move |b| (a, b))) {
            for step in -2..=2 {
                let is_equivalent = if a == b { step == 0 } else { a / 2 == b / 2 && step == a as i64 - b as i64 };
                let result = check_comparison(ty, (ORDERINGS[a], constant), (ORDERINGS[b], constant + step));
                assert_eq!(
                    result,
                    if is_equivalent { Ok(()) } else { Err(Violation::UnexpectedChange) },
                    "{a} {b} {step}"
                );
            }
        }
    }
}

#[test]
fn wrapping_constant_and_other_operators_are_rejected() {
    assert_eq!(check_comparison("i32", ("lt_s", 0), ("le_s", -1)), Ok(()));
    for (ty, before, after) in [
        ("i32", ("lt_u", 0), ("le_u", -1)),
        ("i64", ("gt_u", -1), ("ge_u", 0)),
        ("i32", ("lt_s", i32::MIN.into()), ("le_s", i32::MAX.into())),
        ("i64", ("le_s", i64::MAX), ("lt_s", i64::MIN)),
        ("i32", ("eq", 9), ("eq", 8)),
        ("i32", ("add", 9), ("sub", 8)),
    ] {
        assert_eq!(check_comparison(ty, before, after), Err(Violation::UnexpectedChange), "{before:?}");
    }
}
