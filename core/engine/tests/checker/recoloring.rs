//! In each function `$web` is one web. The tests move it to `$occupied`, or to `$free`, which nothing uses.

use wasmtint_engine::check::{CheckError, Checker, RewrittenBody, Violation};
use wasmtint_engine::module::Module;

use crate::{build_module, check_body, find_instruction_starts, get_last_body_range, is_valid};

const SIGNATURE: &str = "(param $n i32) (local $original i32) (local $occupied i32) (local $free i32)";
const SET_OCCUPIED: &str = "(local.set $occupied (i32.const 1))";
const GET_OCCUPIED: &str = "(drop (local.get $occupied))";
const USE_WEB: &str = "(local.set $web (i32.const 2)) (drop (local.get $web))";

fn build_module_with_web(function: &str, local: &str) -> Vec<u8> {
    build_module(&function.replace("$web", local))
}

fn recolor_web(function: &str, to: &str) -> Result<(), Violation> {
    let after = build_module_with_web(function, to);
    check_body(&build_module_with_web(function, "$original"), &after[get_last_body_range(&after)], &[])
}

#[track_caller]
fn assert_interferes(code: &str) {
    let function = format!("{SIGNATURE} {code}");
    assert!(
        matches!(recolor_web(&function, "$occupied"), Err(Violation::ReachingDefinitionChanged { .. })),
        "accepted: {code}"
    );
    assert_eq!(recolor_web(&function, "$free"), Ok(()), "{code}");
}

#[track_caller]
fn assert_may_share(code: &str) {
    assert_eq!(recolor_web(&format!("{SIGNATURE} {code}"), "$occupied"), Ok(()), "{code}");
}

/// `$occupied` is read only after `$out`, and only `edge` leads there.
fn build_code_with_edge(edge: &str) -> String {
    format!("{SET_OCCUPIED} (block $out (block $inner {USE_WEB} {edge}) (return)) {GET_OCCUPIED}")
}

#[test]
fn overlapping_webs_interfere() {
    assert_interferes(&format!("{SET_OCCUPIED} {USE_WEB} {GET_OCCUPIED}"));
    assert_interferes(&format!("(local.set $web (i32.const 2)) {SET_OCCUPIED} (drop (local.get $web))"));
    assert_may_share(&format!("{SET_OCCUPIED} {GET_OCCUPIED} {USE_WEB}"));
}

#[test]
fn partially_recolored_web_is_rejected() {
    assert_interferes(&format!("(local.set $web (i32.const 2)) {GET_OCCUPIED}"));
    let one_of_two_writes = format!(
        "{SIGNATURE} (if (local.get $n) (then (local.set $web (i32.const 1))) (else (local.set $original (i32.const 2))))
         (drop (local.get $original))"
    );
    assert_eq!(
        recolor_web(&one_of_two_writes, "$free"),
        Err(Violation::ReachingDefinitionChanged { original_local: 1, new_local: 1 })
    );
}

#[test]
fn dead_definition_interferes() {
    assert_interferes(&format!("{SET_OCCUPIED} (local.set $web (i32.const 2)) {GET_OCCUPIED}"));
    assert_interferes(&format!("{SET_OCCUPIED} (drop (local.tee $web (i32.const 2))) {GET_OCCUPIED}"));
}

#[test]
fn implicit_zero_initialization_is_a_definition() {
    assert_interferes(&format!("{USE_WEB} {GET_OCCUPIED}"));
    assert_interferes(&format!(
        "{SET_OCCUPIED} {GET_OCCUPIED} (if (local.get $n) (then (local.set $web (i32.const 2)))) (drop (local.get $web))"
    ));
}

#[test]
fn parameter_is_defined_at_entry() {
    let zero = "(param $unused i32) (local $original i32) (drop (local.get $web))";
    assert_eq!(
        recolor_web(zero, "$unused"),
        Err(Violation::ReachingDefinitionChanged { original_local: 1, new_local: 0 })
    );
    let argument = "(param $original i32) (local $free i32) (drop (local.get $web))";
    assert_eq!(
        recolor_web(argument, "$free"),
        Err(Violation::ReachingDefinitionChanged { original_local: 0, new_local: 1 })
    );
    assert_eq!(recolor_web(&format!("(param $unused i32) (local $original i32) {USE_WEB}"), "$unused"), Ok(()));
}

#[test]
fn value_is_live_across_back_edge() {
    let build_loop = |label| {
        format!("(block $out (loop $header {GET_OCCUPIED} {SET_OCCUPIED} {USE_WEB} (br_if {label} (local.get $n))))")
    };
    assert_interferes(&build_loop("$header"));
    assert_may_share(&build_loop("$out"));
}

#[test]
fn every_kind_of_branch_is_an_edge() {
    for branch in [
        "(br LABEL)",
        "(br_if LABEL (local.get $n))",
        "(br_table $inner LABEL $inner (local.get $n))",
        "(br_table $inner $inner LABEL (local.get $n))",
        "(drop (br_on_null LABEL (ref.null any)))",
    ] {
        assert_interferes(&build_code_with_edge(&branch.replace("LABEL", "$out")));
        assert_may_share(&build_code_with_edge(&branch.replace("LABEL", "$inner")));
    }
}

#[test]
fn branch_with_reference_operand_is_an_edge() {
    let taken = |kind, branch| {
        build_code_with_edge(&format!("(drop (block $taken (result {kind}) {branch} (return))) (br $out)"))
    };
    for branch in [
        "(br_on_non_null $taken (ref.null any))",
        "(br_on_cast $taken anyref (ref i31) (ref.null any))",
        "(br_on_cast_fail $taken anyref (ref i31) (ref.null any))",
    ] {
        assert_interferes(&taken("anyref", branch));
    }
    for resume in [
        "(resume $continuation (on $error $taken) (ref.null $continuation))",
        "(resume_throw $continuation $other (on $error $taken) (ref.null $continuation))",
        "(resume_throw_ref $continuation (on $error $taken) (ref.null exn) (ref.null $continuation))",
    ] {
        assert_interferes(&taken("(ref $continuation)", resume));
    }
    assert_may_share(&taken("anyref", "(resume $continuation (ref.null $continuation))"));
}

#[test]
fn definition_in_one_arm_of_if_does_not_kill() {
    let code = |else_arm| {
        format!("{SET_OCCUPIED} {USE_WEB} (if (local.get $n) (then {SET_OCCUPIED}) {else_arm}) {GET_OCCUPIED}")
    };
    assert_interferes(&code(String::new()));
    assert_interferes(&code("(else nop)".into()));
    assert_may_share(&code(format!("(else {SET_OCCUPIED})")));
}

#[test]
fn every_throwing_instruction_has_edge_to_every_kind_of_handler() {
    let handlers = [
        "try BODY catch $error br $out end",
        "try BODY catch $other catch_all br $out end",
        "try try BODY catch $other end catch_all br $out end",
        "try $outer try try BODY delegate $outer catch_all end catch_all br $out end",
        "(try_table (catch $other $inner) (catch $error $out) BODY)",
        "(try_table (catch_all $out) (try_table (catch $other $inner) BODY))",
        "(drop (block $caught (result exnref) (try_table (catch_all_ref $caught) BODY) (return))) (br $out)",
        "(drop (block $caught (result exnref) (try_table (catch_ref $error $caught) BODY) (return))) (br $out)",
    ];
    let throwing_instructions = [
        "(call $callee)",
        "(call_indirect (type $task) (i32.const 0))",
        "(call_ref $task (ref.func $callee))",
        "(throw $error)",
        "(throw_ref (ref.null exn))",
        "(suspend $other)",
        "(resume $continuation (ref.null $continuation))",
        "try (call $callee) catch_all (rethrow 0) end",
    ];
    for handler in handlers {
        for instruction in throwing_instructions {
            // The following definition would hide the error if the only exceptional edge left from the end of the body.
            assert_interferes(&build_code_with_edge(
                &handler.replace("BODY", &format!("{instruction} {SET_OCCUPIED}")),
            ));
        }
        for non_throwing in ["nop", "(return_call $callee)", "unreachable"] {
            assert_may_share(&build_code_with_edge(&handler.replace("BODY", non_throwing)));
        }
    }
}

#[test]
fn bypassed_handler_has_no_edge() {
    assert_may_share(&build_code_with_edge("try try (call $callee) catch_all end catch_all br $out end"));
    assert_may_share(&build_code_with_edge(
        "try $outer try try (call $callee) delegate $outer catch_all br $out end end",
    ));
    assert_may_share(&build_code_with_edge(
        "(try_table (catch_all $out) (try_table (catch_all $inner) (call $callee)))",
    ));
}

#[test]
fn code_is_reachable_again_at_else() {
    assert_interferes(&format!("{SET_OCCUPIED} {USE_WEB} (if (local.get $n) (then (return)) (else {GET_OCCUPIED}))"));
    assert_may_share(&format!("{SET_OCCUPIED} {USE_WEB} (return) {GET_OCCUPIED}"));
}

#[test]
fn locals_are_shared_only_within_one_type() {
    for (original, other, value) in [
        ("i32", "f32", "(i32.const 0)"),
        ("(ref null $derived)", "(ref null $base)", "(ref.null $derived)"),
        ("(ref $base)", "(ref null $base)", "(struct.new_default $base)"),
        ("(ref null $left)", "(ref null $right)", "(ref.null none)"),
    ] {
        for start in ["", "(return)"] {
            let function = format!(
                "(param $same_type {original}) (local $original {original}) (local $other {other}) {start} (local.set $web {value})"
            );
            assert_eq!(
                recolor_web(&function, "$other"),
                Err(Violation::LocalTypeMismatch { original_local: 1, new_local: 2 }),
                "{function}"
            );
            assert_eq!(
                recolor_web(&function, "3"),
                Err(Violation::LocalTypeMismatch { original_local: 1, new_local: 3 })
            );
            assert_eq!(recolor_web(&function, "$same_type"), Ok(()), "{function}");
        }
    }
}

#[test]
fn validation_rejects_a_non_nullable_local_outside_the_block_that_wrote_it() {
    for middle in ["", "(return)"] {
        let function = format!(
            "(local $original (ref $base)) (local $free (ref $base))
             (local.set $original (struct.new_default $base))
             (block (local.set $web (struct.new_default $base))) {middle} (drop (local.get $web))"
        );
        assert!(is_valid(&build_module_with_web(&function, "$original")));
        assert!(!is_valid(&build_module_with_web(&function, "$free")));
    }
}

#[test]
fn any_other_change_is_rejected() {
    let before = build_module_with_web(&format!("{SIGNATURE} {USE_WEB}"), "$original");
    let body = &before[get_last_body_range(&before)];
    for offset in 0..body.len() {
        for bit in 0..8 {
            let mut after = body.to_vec();
            after[offset] ^= 1 << bit;
            assert!(check_body(&before, &after, &[]).is_err(), "bit {bit} of byte {offset}");
        }
    }
    assert_eq!(check_body(&before, &body[1..], &[]), Err(Violation::UnexpectedChange));
}

#[test]
fn multi_byte_index_is_fully_decoded() {
    let before = build_module(&format!(
        "(local {}) (local.set 199 (i32.const 1)) (local.set 130 (i32.const 2)) (drop (local.get 199))",
        "i32 ".repeat(200)
    ));
    let mut body = before[get_last_body_range(&before)].to_vec();
    let index = body.windows(3).position(|bytes| bytes == [0x21, 0x82, 0x01]).unwrap() + 1;
    let mut set_index = |bytes: [u8; 2]| {
        body[index..][..2].copy_from_slice(&bytes);
        check_body(&before, &body, &[])
    };
    assert_eq!(set_index([0xc7, 0x00]), Ok(()));
    assert_eq!(
        set_index([0xc7, 0x01]),
        Err(Violation::ReachingDefinitionChanged { original_local: 199, new_local: 199 })
    );
    assert_eq!(set_index([0x02, 0x01]), Err(Violation::UnexpectedChange));
}

/// The checker solves 64 webs at a time and reuses its buffers, so test errors in later batches and later functions.
#[test]
fn reused_checker_finds_one_incorrect_web_among_many() {
    let function = |local: &dyn Fn(usize) -> usize| {
        let accesses =
            |access: &str| (0..200).map(|web| access.replace('#', &local(128 + web).to_string())).collect::<String>();
        let (writes, reads) = (accesses("(local.set # (i32.const 1))"), accesses("(drop (local.get #))"));
        build_module(&format!("(local {}) {writes} (loop {reads})", "i32 ".repeat(600)))
    };
    let before = function(&|local| local);
    let module = Module::parse(&before).unwrap();
    let last = module.functions.last().unwrap();
    let mut checker = Checker::default();
    for incorrect_web in [Some(129), None, Some(192), Some(327), None] {
        let after = function(&|local| if Some(local) == incorrect_web { local + 199 } else { local + 200 });
        let after = &after[last.body.clone()];
        let result = checker.check_body(
            last,
            module.body(last),
            RewrittenBody { bytes: after, instruction_starts: &find_instruction_starts(after), swaps: &[] },
        );
        assert_eq!(result.is_err(), incorrect_web.is_some(), "{incorrect_web:?}");
    }
}

#[test]
fn error_has_the_function_index_and_the_offset_of_the_incorrect_use() {
    let function = format!("{SIGNATURE} {SET_OCCUPIED} (loop {GET_OCCUPIED}) {USE_WEB} (loop {GET_OCCUPIED})");
    let (before, after) =
        (build_module_with_web(&function, "$original"), build_module_with_web(&function, "$occupied"));
    let module = Module::parse(&before).unwrap();
    let function = module.functions.last().unwrap();
    let bytes = &after[function.body.clone()];
    let rewritten = RewrittenBody { bytes, instruction_starts: &find_instruction_starts(bytes), swaps: &[] };
    let result = Checker::default().check_body(function, module.body(function), rewritten);
    let Err(CheckError::Function { function_index, offset, .. }) = result else { panic!("{result:?}") };
    // The last use is followed by `drop`, `end` and `end`.
    assert_eq!((function_index, offset), (3, function.body.end - 5));
}
