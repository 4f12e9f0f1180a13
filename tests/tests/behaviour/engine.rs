//! Runs scripts in real engines, before and after a rewrite.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use wasmtint_tests::{create_node_command, create_python_command, run_command};

use crate::script::{Action, Outcome, Script, Step};
use crate::transformation::{ChangeCounter, Rewrite};

#[derive(Clone, Copy, Debug)]
pub enum Engine {
    /// Supports all of Wasm 3.0.
    Wasmtime,
    /// Supports legacy exceptions.
    V8,
}

/// A script, and the modules to run it with.
type Execution<'a> = (&'a Script, &'a [Vec<u8>]);

fn to_json(Step { instance, action, .. }: &Step, files: &[String]) -> Value {
    match action {
        Action::Instantiate { module } => {
            json!({"action": "instantiate", "instance": instance, "file": files[*module]})
        }
        Action::Register(name) => json!({"action": "register", "instance": instance, "name": name}),
        Action::Read(name) => json!({"action": "read", "instance": instance, "name": name}),
        Action::Invoke { name, arguments, results } => {
            json!({"action": "invoke", "instance": instance, "name": name, "arguments": arguments, "results": results})
        }
    }
}

impl Engine {
    fn create_command(self) -> Command {
        match self {
            Self::Wasmtime => create_python_command("tests/behaviour/engines/run_wasmtime.py"),
            Self::V8 => create_node_command("tests/behaviour/engines/run_v8.mjs"),
        }
    }

    fn execute_all(self, executions: &[Execution]) -> Vec<Vec<Outcome>> {
        let directory = tempfile::tempdir().unwrap();
        let mut scripts = Vec::new();
        for (index, (script, modules)) in executions.iter().enumerate() {
            let files: Vec<_> = (0..modules.len()).map(|module| format!("{index}-{module}.wasm")).collect();
            files.iter().zip(*modules).for_each(|(file, bytes)| fs::write(directory.path().join(file), bytes).unwrap());
            scripts.push(Value::Array(script.steps.iter().map(|step| to_json(step, &files)).collect()));
        }
        fs::write(directory.path().join("scripts.json"), Value::Array(scripts).to_string()).unwrap();
        let output = run_command(self.create_command().arg("scripts.json").current_dir(&directory));
        let outcomes: Vec<Vec<Outcome>> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(outcomes.iter().map(Vec::len).eq(executions.iter().map(|(script, _)| script.steps.len())));
        outcomes
    }

    /// The outcomes of the unchanged scripts, which must be the expected ones.
    pub fn run_originals(self, scripts: &[Script]) -> Vec<Vec<Outcome>> {
        let outcomes =
            self.execute_all(&scripts.iter().map(|script| (script, &script.modules[..])).collect::<Vec<_>>());
        let mut mismatches = String::new();
        for (script, outcomes) in scripts.iter().zip(&outcomes) {
            if let Some((step, outcome)) =
                script.steps.iter().zip(outcomes).find(|(step, actual)| !step.expected.allows(actual))
            {
                writeln!(mismatches, "{}: {step:?} returned {outcome:?}", script.name).unwrap();
            }
        }
        assert!(mismatches.is_empty(), "{self:?} does not run the originals as expected:\n{mismatches}");
        outcomes
    }

    /// Describes each execution whose outcomes differ from those in `before`, and saves its modules for debugging.
    pub fn find_differences(self, executions: &[Execution], before: &[&[Outcome]]) -> Vec<String> {
        let compare = |(((script, modules), before), after): ((&Execution, &&[Outcome]), Vec<Outcome>)| {
            let index = (0..after.len()).find(|&index| before[index] != after[index])?;
            let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
            for (module_index, (original, changed)) in script.modules.iter().zip(*modules).enumerate() {
                fs::write(directory.join(format!("{module_index}-before.wasm")), original).unwrap();
                fs::write(directory.join(format!("{module_index}-after.wasm")), changed).unwrap();
            }
            let (name, step, directory) = (&script.name, &script.steps[index], directory.display());
            Some(format!(
                "{name}: {step:?} returned {:?}, and now returns {:?}. See {directory}",
                before[index], after[index]
            ))
        };
        executions.iter().zip(before).zip(self.execute_all(executions)).filter_map(compare).collect()
    }

    /// Requires that no rewrite alters an outcome, and that some function did change. Returns the outcomes.
    pub fn assert_equivalent_after(self, title: &str, scripts: &[Script], rewrites: &[Rewrite]) -> Vec<Vec<Outcome>> {
        let (outcomes, counter) = self.compare_outcomes(title, scripts, rewrites);
        counter.assert_some_changed();
        outcomes
    }

    /// Requires that no rewrite alters an outcome.
    pub fn compare_outcomes(
        self,
        title: &str,
        scripts: &[Script],
        rewrites: &[Rewrite],
    ) -> (Vec<Vec<Outcome>>, ChangeCounter) {
        let outcomes = self.run_originals(scripts);
        let mut counter = ChangeCounter::default();
        let mut changed = Vec::new();
        for (script, before) in scripts.iter().zip(&outcomes) {
            let versions = rewrites.iter().map(|rewrite| rewrite.apply_to_all(script, &mut counter));
            changed
                .extend(versions.filter(|modules| *modules != script.modules).map(|modules| (script, modules, before)));
        }
        let (executions, before): (Vec<Execution>, Vec<_>) =
            changed.iter().map(|(script, modules, before)| ((*script, &modules[..]), &before[..])).unzip();
        let differences = self.find_differences(&executions, &before);
        assert!(differences.is_empty(), "behavior changed in {self:?}:\n{}", differences.join("\n"));
        let (step_count, failure_count) =
            (outcomes.iter().flatten().count(), outcomes.iter().flatten().filter(|outcome| outcome.is_err()).count());
        counter.print_counts(&format!(
            "{title} in {self:?} ({} scripts, {step_count} steps, {failure_count} that trap or throw), over {} rewrites",
            scripts.len(),
            rewrites.len()
        ));
        (outcomes, counter)
    }
}

/// Checks that each execution has the expected outcomes in Binaryen's interpreter, which supports stack switching.
/// It only checks assertions, so it cannot be an [`Engine`]. Each script has one instance, and integers for values.
pub fn check_in_binaryen(executions: &[(Execution, &[Outcome])]) -> Result<(), String> {
    let format_constants = |values: &[String]| -> String {
        values.iter().map(|value| format!("({})", value.replace(':', ".const 0x"))).collect()
    };
    let mut text = String::new();
    for ((script, modules), outcomes) in executions {
        let escaped: String = modules[0].iter().map(|byte| format!("\\{byte:02x}")).collect();
        writeln!(text, "(module binary \"{escaped}\")").unwrap();
        for (step, outcome) in script.steps.iter().zip(*outcomes) {
            let Action::Invoke { name, arguments, .. } = &step.action else { continue };
            let call = format!("(invoke \"{name}\" {})", format_constants(arguments));
            match outcome {
                Ok(values) => writeln!(text, "(assert_return {call} {})", format_constants(values)).unwrap(),
                Err(_) => writeln!(text, "(assert_trap {call} \"\")").unwrap(),
            }
        }
    }
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.wast", executions[0].0.0.name));
    fs::write(&file, text).unwrap();
    let output = create_node_command("tests/node_modules/binaryen/bin/wasm-shell").arg(&file).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    let last_lines: Vec<_> = log.lines().rev().take(3).collect();
    if output.status.success() { Ok(()) } else { Err(format!("{}: {last_lines:?}", file.display())) }
}

/// Requires that the scripts have `outcomes` in Binaryen's interpreter, before and after each rewrite.
pub fn assert_equivalent_in_binaryen(title: &str, scripts: &[Script], outcomes: &[Vec<Outcome>], rewrites: &[Rewrite]) {
    let mut counter = ChangeCounter::default();
    let mut versions = Vec::new();
    for (script, outcomes) in scripts.iter().zip(outcomes) {
        versions.push((script, script.modules.clone(), outcomes));
        versions.extend(rewrites.iter().map(|rewrite| (script, rewrite.apply_to_all(script, &mut counter), outcomes)));
    }
    let executions: Vec<_> =
        versions.iter().map(|(script, modules, outcomes)| ((*script, &modules[..]), &outcomes[..])).collect();
    check_in_binaryen(&executions).unwrap();
    counter.print_counts(&format!("{title} in Binaryen ({} scripts), over {} rewrites", scripts.len(), rewrites.len()));
    counter.assert_some_changed();
}
