//! Swaps of adjacent instruction ranges. In the test code, three `|` delimit the two ranges.

use wasmparser::{BinaryReader, FunctionBody, Operator};
use wasmtint_engine::check::{SwapViolation, Violation};
use wasmtint_engine::module::Swap;
use wasmtint_engine::module::SwapKind::{self, Operands, Statements};

use crate::{build_module, check_body, get_last_body_range};

const SIGNATURE: &str = "(param $a i32) (param $b i32) (param $f f32) (param $v v128) (param $non_null (ref $derived))
    (local $nullable (ref null $derived)) (local $pair (ref null $pair_type)) (local $other_pair (ref null $pair_type)) (local $x i32) (local $y i32)";
const LOAD: &str = "(i32.load $private (local.get $a))";
const DIVIDE: &str = "(i32.div_u (local.get $a) (local.get $b))";
const CALL: &str = "(call $get_one)";

pub fn assemble_module(code: &str) -> Vec<u8> {
    build_module(&format!("{SIGNATURE} {}", code.replace('|', " ")))
}

pub fn assemble_body(code: &str) -> Vec<u8> {
    let module = assemble_module(code);
    module[get_last_body_range(&module)].to_vec()
}

/// Finds the body offset of each `|` by assembling it as a `nop`.
fn find_delimiters(code: &str) -> Vec<u32> {
    let body = assemble_body(&code.replace('|', " nop "));
    let operators = FunctionBody::new(BinaryReader::new(&body, 0)).get_operators_reader().unwrap();
    let nops = operators.into_iter_with_offsets().map(Result::unwrap).filter(|item| item.0 == Operator::Nop);
    nops.zip(0..).map(|((_, offset), nop_count)| offset as u32 - nop_count).collect()
}

/// A fourth `|` precedes the comparison of a `select`.
fn parse_swap(code: &str, kind: SwapKind) -> Swap {
    let delimiters = find_delimiters(code);
    let kind = delimiters.get(3).map_or(kind, |&comparison| SwapKind::Select { comparison });
    Swap { start: delimiters[0], middle: delimiters[1], end: delimiters[2], kind }
}

/// Recolors `code` to `recolored`, applies `swap`, and returns the rule that this violates.
fn find_violation(code: &str, recolored: &str, swap: Swap) -> Option<SwapViolation> {
    let mut after = assemble_body(recolored);
    swap.apply(&mut after);
    match check_body(&assemble_module(code), &after, &[swap]) {
        Ok(()) => None,
        Err(Violation::Swap(violation)) => Some(violation),
        Err(other) => panic!("{other}: {code}"),
    }
}

#[track_caller]
pub fn assert_swap(kind: SwapKind, code: &str, expected: Option<SwapViolation>) {
    assert_eq!(find_violation(code, code, parse_swap(code, kind)), expected, "{code}");
}

/// Swaps two `i32` expressions, in both orders: as operands, as `select` operands and inside statements.
#[track_caller]
pub fn assert_expression_swap(one: &str, other: &str, expected: Option<SwapViolation>) {
    for (first, second) in [(one, other), (other, one)] {
        assert_swap(Operands, &format!("| {first} | {second} | i32.add drop"), expected);
        assert_swap(
            Operands,
            &format!("| {first} | {second} | local.get $a local.get $b | i32.lt_u select drop"),
            expected,
        );
        assert_swap(Statements, &format!("| {first} drop | {second} drop |"), expected);
    }
}

#[test]
fn independent_ranges_commute() {
    assert_expression_swap("(local.get $a)", "(local.get $a)", None);
    assert_expression_swap("(local.tee $x (local.get $a))", "(local.tee $y (local.get $a))", None);
    assert_expression_swap(LOAD, "(i32.load8_u $private (local.get $b))", None);
    assert_expression_swap(LOAD, "(global.get $counter)", None);
    assert_expression_swap(CALL, "(global.get $limit)", None);
    assert_expression_swap(DIVIDE, "(i32.trunc_sat_f32_s (local.get $f))", None);
}

#[test]
fn write_does_not_commute_with_access_to_same_local() {
    assert_expression_swap("(local.tee $x (i32.const 1))", "(local.get $x)", Some(SwapViolation::LocalDependence));
    assert_expression_swap(
        "(local.tee $x (i32.const 1))",
        "(local.tee $x (i32.const 2))",
        Some(SwapViolation::LocalDependence),
    );
    assert_expression_swap("(local.tee $x (local.get $x))", "(local.get $x)", Some(SwapViolation::LocalDependence));
}

#[test]
fn side_effects_and_traps_do_not_commute() {
    let reads = [LOAD, "(global.get $counter)", "(memory.size $private)"];
    let side_effects = [
        CALL,
        DIVIDE,
        "(i32.rem_s (local.get $a) (local.get $b))",
        "(i32.trunc_f32_s (local.get $f))",
        "(call_indirect (result i32) (local.get $a))",
        "(memory.grow $private (i32.const 1))",
        "(i32.store $private (local.get $a) (local.get $b)) (i32.const 0)",
        "(v128.store8_lane $private 0 (local.get $a) (local.get $v)) (i32.const 0)",
        "(memory.fill $private (local.get $a) (local.get $a) (local.get $b)) (i32.const 0)",
        "(global.set $counter (local.get $a)) (i32.const 0)",
        "(i32.load $shared (local.get $a))",
        "(memory.size $shared)",
        "(i32.atomic.load $private (local.get $a))",
        "(i32.atomic.rmw.add $private (local.get $a) (local.get $b))",
        "(ref.is_null (table.get (local.get $a)))",
        "(ref.is_null (ref.cast (ref $derived) (local.get $nullable)))",
        "(i31.get_s (ref.null i31))",
    ];
    for side_effect in side_effects {
        for other in reads.iter().chain([&side_effect, &CALL]) {
            assert_expression_swap(side_effect, other, Some(SwapViolation::EffectOrder));
        }
        assert_expression_swap(side_effect, "(i32.const 7)", None);
    }
}

#[test]
fn write_does_not_cross_call_inside_try_block() {
    let ranges = "| (local.set $x (i32.const 1)) | (call $callee) |";
    assert_swap(Statements, &format!("try {ranges} catch_all end"), Some(SwapViolation::WriteCrossesThrow));
    assert_swap(
        Statements,
        &format!("(block (try_table (catch $error 0) (block {ranges})))"),
        Some(SwapViolation::WriteCrossesThrow),
    );
    assert_swap(
        Statements,
        &format!("try try catch_all {ranges} end catch_all end"),
        Some(SwapViolation::WriteCrossesThrow),
    );
    assert_swap(Statements, &format!("try catch_all {ranges} end"), None);
    assert_swap(Statements, &format!("try catch_all end {ranges}"), None);
}

#[test]
fn operand_swap_requires_commutative_integer_operator() {
    let code = |operand, operator| format!("| (local.get {operand}) | (local.get {operand}) | {operator} drop");
    for (operand, operators) in [
        ("$a", "i32.sub i32.shl i32.div_u i32.rotl"),
        ("$f", "f32.add f32.mul f32.min f32.lt"),
        ("$v", "f32x4.add f32x4.pmin v128.andnot i32x4.sub i32x4.lt_s"),
    ] {
        operators
            .split(' ')
            .for_each(|op| assert_swap(Operands, &code(operand, op), Some(SwapViolation::NonCommutativeOperator)));
    }
    for (operand, operators) in [("$a", "i32.mul i32.xor i32.ne"), ("$v", "v128.or i16x8.mul i8x16.min_u")] {
        operators.split(' ').for_each(|operator| assert_swap(Operands, &code(operand, operator), None));
    }
}

/// The expected operators are assembled from text, so this detects an error in either opcode table.
#[test]
fn comparison_becomes_exactly_its_converse_or_negation() {
    let table = [
        ["eq", "eq", "ne"],
        ["ne", "ne", "eq"],
        ["lt_s", "gt_s", "ge_s"],
        ["lt_u", "gt_u", "ge_u"],
        ["gt_s", "lt_s", "le_s"],
        ["gt_u", "lt_u", "le_u"],
        ["le_s", "ge_s", "gt_s"],
        ["le_u", "ge_u", "gt_u"],
        ["ge_s", "le_s", "lt_s"],
        ["ge_u", "le_u", "lt_u"],
    ];
    for ty in ["i32", "i64"] {
        let operands = |[a, b]: [u8; 2], op: &str| format!("| {ty}.const {a} | {ty}.const {b} | {ty}.{op} drop");
        let arms = |[a, b]: [u8; 2], op: &str| {
            format!("| i32.const {a} | i32.const {b} | {ty}.const 3 {ty}.const 4 | {ty}.{op} select drop")
        };
        for [old, converse, negation] in table {
            for (code, expected) in [(&operands as &dyn Fn([u8; 2], &str) -> String, converse), (&arms, negation)] {
                let before = code([1, 2], old);
                let (module, swap) = (assemble_module(&before), parse_swap(&before, Operands));
                for [new, ..] in table {
                    assert_eq!(
                        check_body(&module, &assemble_body(&code([2, 1], new)), &[swap]).is_ok(),
                        new == expected,
                        "{before}: {new}"
                    );
                }
                assert_eq!(find_violation(&before, &before, swap), None);
            }
        }
    }
}

#[test]
fn select_swap_requires_adjacent_integer_comparison() {
    let arms = "| i32.const 1 | i32.const 2 |";
    for rest in [
        "local.get $f local.get $f | f32.lt select drop",
        "local.get $a local.get $b | i32.and select drop",
        "local.get $a local.get $b | i32.lt_s local.tee $x select drop",
    ] {
        assert_swap(Operands, &format!("{arms} {rest}"), Some(SwapViolation::NonCommutativeOperator));
    }
    let consumes_operand = format!("i32.const 0 {arms} local.get $a | i32.lt_s select drop");
    assert_swap(Operands, &consumes_operand, Some(SwapViolation::StackEffect));
}

#[test]
fn range_must_have_balanced_stack_effect() {
    let stack = Some(SwapViolation::StackEffect);
    assert_swap(Operands, "| (call $get_two) | i32.const 7 | i32.mul i32.sub drop", stack);
    assert_swap(Operands, "local.get $a | i32.eqz | i32.const 7 | i32.add drop", stack);
    assert_swap(Statements, "(call $get_two) | local.set $x | local.set $y |", stack);
    assert_swap(Statements, "| i32.const 1 | i32.const 2 | i32.sub drop", stack);
}

#[test]
fn range_must_be_straight_line_code() {
    for control in [
        "(br_if 0 (local.get $a))",
        "(return)",
        "(unreachable)",
        "(throw $error)",
        "(throw_ref (ref.null exn))",
        "(return_call $callee)",
        "(drop (br_on_null 0 (ref.null any)))",
    ] {
        assert_swap(
            Statements,
            &format!("| (local.set $x (i32.const 1)) | {control} |"),
            Some(SwapViolation::ControlFlow),
        );
    }
    assert_swap(Statements, "| (local.set $x (i32.const 1)) | loop | end", Some(SwapViolation::ControlFlow));
}

#[test]
fn individually_valid_swap_and_recoloring_are_rejected_together() {
    let code = "(local.set $x (i32.const 1)) | (local.get $x) | (local.tee $y (i32.const 2)) | i32.mul drop (drop (local.get $y))";
    let recolored = code.replace("$y", "$x");
    assert_eq!(check_body(&assemble_module(code), &assemble_body(&recolored), &[]), Ok(()));
    assert_swap(Operands, code, None);
    assert_eq!(find_violation(code, &recolored, parse_swap(code, Operands)), Some(SwapViolation::LocalDependence));
}

#[test]
fn each_swap_is_checked_on_result_of_previous_swaps() {
    let [a, b, c] = ["(local.set $x (i32.const 1))", "(local.set $y (i32.const 1000))", "(drop (local.get $x))"];
    let result = |c| {
        let swaps =
            [format!("| {a} | {b} | {c}"), format!("{b} | {a} | {c} |")].map(|code| parse_swap(&code, Statements));
        check_body(&assemble_module(&format!("{a} {b} {c}")), &assemble_body(&format!("{b} {c} {a}")), &swaps)
    };
    assert!(matches!(result(c), Err(Violation::Swap(SwapViolation::LocalDependence))));
    assert_eq!(result("(drop (local.get $a))"), Ok(()));
}

#[test]
fn incorrect_swap_witness_is_rejected() {
    let code = "| (local.set $x (i32.const 1000)) | (local.set $y (i32.const 2)) |";
    let (before, mut after, expected) = (assemble_module(code), assemble_body(code), parse_swap(code, Statements));
    expected.apply(&mut after);
    assert!(check_body(&before, &after, &[]).is_err());
    let offsets = || 0..after.len() as u32 + 2;
    for (start, middle, end) in offsets().flat_map(|a| offsets().flat_map(move |b| offsets().map(move |c| (a, b, c)))) {
        let swap = Swap { start, middle, end, kind: Statements };
        assert_eq!(check_body(&before, &after, &[swap]).is_ok(), swap == expected, "{swap:?}");
    }
    let misaligned = Swap { middle: expected.start + 1, ..expected };
    assert_eq!(find_violation(code, code, misaligned), Some(SwapViolation::InvalidRange));
}
