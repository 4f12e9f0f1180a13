//! The small modules of `../shared/traps`, each of which detects one possible bug in a rewriter.

use std::fs;
use std::path::Path;

use crate::engine::{Engine, assert_equivalent_in_binaryen};
use crate::script::{Expected, Script, format_number};
use crate::transformation::Rewrite;

const SEED_COUNT: u64 = 32;

/// The script of a file, and the results that its `;; run:` line specifies.
fn read_script(path: &Path) -> (Script, Vec<String>) {
    let text = fs::read_to_string(path).unwrap();
    let mut script = Script::new(path.file_stem().unwrap().display());
    let module = script.define(wat::parse_str(&text).unwrap());
    let instance = script.instantiate(module, Expected::SUCCESS);
    let cases = text.lines().find_map(|line| line.strip_prefix(";; run:")).expect("a `;; run:` line");
    let mut results = Vec::new();
    for (input, result) in cases.split_whitespace().map(|case| case.split_once("=>").unwrap()) {
        let [input, result] = [input, result].map(|text| format_number("i32", text.parse::<i32>().unwrap()));
        // Which NaN an addition returns is implementation-defined, so only the results before and after must agree.
        let expected = (script.name != "swap-float-bits").then(|| result.clone());
        script.invoke(instance, "run", vec![input], Expected::Values(vec![expected]));
        results.push(result);
    }
    (script, results)
}

#[test]
#[ignore = "needs ../shared/traps"]
fn pitfall_modules_are_rewritten_correctly() {
    let files = crate::list_shared_files("traps", "wat");
    let (switching, others): (Vec<_>, Vec<_>) =
        files.iter().map(|path| read_script(path)).partition(|(script, _)| script.name.starts_with("stack-switch"));
    let (legacy, standard): (Vec<_>, Vec<_>) =
        others.into_iter().map(|(script, _)| script).partition(|script| script.name.starts_with("legacy"));
    let rewrites = Rewrite::create_test_set(SEED_COUNT);
    Engine::Wasmtime.assert_equivalent_after("traps", &standard, &rewrites);
    Engine::V8.assert_equivalent_after("traps", &legacy, &rewrites);

    let with_outcomes = |(script, results): (Script, Vec<String>)| {
        (script, [Ok(vec![])].into_iter().chain(results.into_iter().map(|result| Ok(vec![result]))).collect())
    };
    let (scripts, outcomes): (Vec<_>, Vec<_>) = switching.into_iter().map(with_outcomes).unzip();
    assert_equivalent_in_binaryen("traps", &scripts, &outcomes, &rewrites);
}
