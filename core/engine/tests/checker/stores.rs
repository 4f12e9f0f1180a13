//! Swaps of stores to memory, and of accesses to struct fields.

use wasmtint_engine::check::SwapViolation;
use wasmtint_engine::module::SwapKind::{Operands, Statements};

use crate::swaps::{assert_expression_swap, assert_swap};

fn format_store(offset: u32) -> String {
    format!("(i32.store offset={offset} (local.get $a) (i32.const 7))")
}

#[test]
fn stores_commute_if_both_are_provably_in_bounds() {
    let store_pair = format!("| {} | {} |", format_store(0), format_store(4));
    for prefix in [
        format_store(4),
        "(drop (i64.load (local.tee $a (local.get $b))))".into(),
        format!("{} (call $callee) (br_if 0 (local.get $b))", format_store(8)),
    ] {
        assert_swap(Statements, &format!("{prefix} {store_pair}"), None);
    }
    for prefix in [
        String::new(),
        format_store(3),
        "(drop (i32.load8_u offset=6 (local.get $a)))".into(),
        "(drop (i64.load (local.get $b)))".into(),
        "(drop (i64.load $shared (local.get $a)))".into(),
        "(drop (i64.load $third (local.get $a)))".into(),
        "(drop (i64.load (i32.eqz (local.get $a))))".into(),
        "(i32.store offset=8 (local.get $b) (local.get $a))".into(),
        "(i32.store offset=8 (local.get $a) (local.tee $a (local.get $b)))".into(),
        format!("{} (local.set $a (local.get $b))", format_store(8)),
        format!("(if (local.get $b) (then {}))", format_store(8)),
    ] {
        assert_swap(Statements, &format!("{prefix} {store_pair}"), Some(SwapViolation::EffectOrder));
    }
    assert_swap(Statements, &format!("{} {store_pair}", format_store(4)).replace("store", "store $third"), None);
    for code in [
        format!("{} {store_pair}", format_store(4)).replace("store", "store $shared"),
        format!("{store_pair} {}", format_store(8)),
        format!("{} (loop {store_pair} (local.set $a (local.get $b)) (br 0))", format_store(8)),
        format!("(if (local.get $b) (then {}) (else {store_pair}))", format_store(8)),
        format!("try (call $callee) {} catch_all {store_pair} end", format_store(8)),
        format!("local.get $a {store_pair} i32.const 1 i32.store offset=8"),
    ] {
        assert_swap(Statements, &code, Some(SwapViolation::EffectOrder));
    }
}

#[test]
fn in_bounds_stores_must_be_disjoint_and_have_pure_values() {
    let prefix = format!("{} (drop (i64.load offset=32 (local.get $b)))", format_store(32));
    for (other, violation) in [
        (format_store(3), SwapViolation::EffectOrder),
        ("(i32.store8 offset=3 (local.get $a) (i32.const 1))".into(), SwapViolation::EffectOrder),
        ("(i32.store offset=8 (local.get $b) (i32.const 1))".into(), SwapViolation::EffectOrder),
        ("(i32.store offset=8 (local.get $a) (i32.load (local.get $a)))".into(), SwapViolation::EffectOrder),
        ("(i32.store offset=8 (local.get $a) (call $get_one))".into(), SwapViolation::EffectOrder),
        (
            "(i32.store offset=8 (i32.add (local.get $a) (i32.const -8)) (i32.const 1))".into(),
            SwapViolation::EffectOrder,
        ),
        ("(i32.atomic.store offset=8 (local.get $a) (i32.const 1))".into(), SwapViolation::EffectOrder),
        ("(i32.store offset=8 (local.get $a) (local.tee $a (i32.const 1)))".into(), SwapViolation::LocalDependence),
    ] {
        assert_swap(Statements, &format!("{prefix} | {} | {other} |", format_store(0)), Some(violation));
    }
}

const NULLABLE: &str = "(struct.get $derived 0 (local.get $nullable))";
const MUTABLE: &str = "(struct.get $derived 0 (local.get $non_null))";
const CONSTANT: &str = "(struct.get $derived 1 (local.get $non_null))";
const WRITE: &str = "(struct.set $derived 0 (local.get $non_null) (i32.const 1))";

#[test]
fn field_read_commutes_unless_it_may_be_clobbered_or_traps_differ() {
    assert_expression_swap(NULLABLE, "(struct.get $derived 1 (ref.as_non_null (local.get $nullable)))", None);
    assert_expression_swap(NULLABLE, "(global.get $counter)", None);
    assert_expression_swap(MUTABLE, "(i32.load (local.get $a))", None);
    assert_expression_swap(CONSTANT, "(call $get_one)", None);
    for (one, other) in [
        (NULLABLE, "(i32.load (local.get $a))"),
        (NULLABLE, "(struct.get $derived 0 (ref.cast (ref $derived) (local.get $nullable)))"),
        (MUTABLE, "(call $get_one)"),
        ("(struct.get $derived 1 (local.get $nullable))", "(call $get_one)"),
        ("(struct.get $derived 1 (local.tee $nullable (local.get $non_null)))", "(call $get_one)"),
        ("local.get $nullable local.get $non_null drop struct.get $derived 1", "(call $get_one)"),
        (
            "(struct.get $derived 0 (select (result (ref null $derived)) (local.get $nullable) (local.get $non_null) (i32.load (local.get $a))))",
            NULLABLE,
        ),
    ] {
        assert_expression_swap(one, other, Some(SwapViolation::EffectOrder));
    }
    assert_swap(Statements, &format!("| {WRITE} | (drop {MUTABLE}) |"), Some(SwapViolation::EffectOrder));
    assert_swap(Operands, "| local.get $non_null | local.get $nullable | ref.eq drop", None);
}

#[test]
fn field_writes_commute_only_for_different_fields_of_one_struct() {
    let set = |field, local, value| format!("(struct.set $pair_type {field} (local.get {local}) {value})");
    let first = set(0, "$pair", "(i32.const 1)");
    assert_swap(Statements, &format!("| {first} | {} |", set(1, "$pair", "(local.get $a)")), None);
    for other in [set(0, "$pair", "(i32.const 2)"), set(1, "$other_pair", "(i32.const 2)"), set(1, "$pair", MUTABLE)] {
        assert_swap(Statements, &format!("| {first} | {other} |"), Some(SwapViolation::EffectOrder));
    }
}
