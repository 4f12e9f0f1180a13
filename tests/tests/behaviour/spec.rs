//! The test scripts of the WebAssembly specification, in `../shared/spec`.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use wasmparser::Validator;
use wasmtint_engine::module::FEATURES;
use wast::core::{AbstractHeapType, HeapType, NanPattern, V128Const, V128Pattern, WastArgCore, WastRetCore};
use wast::lexer::Lexer;
use wast::parser::{self, ParseBuffer};
use wast::token::Id;
use wast::{QuoteWat, Wast, WastArg, WastDirective, WastExecute, WastRet};

use crate::engine::Engine;
use crate::script::{Action, Expected, Script, format_number};
use crate::transformation::{ChangeCounter, Rewrite};
use crate::unfold::unfold_try;

/// What the scripts import from their host.
const SPECTEST: &str = r#"(module
    (func (export "print"))
    (func (export "print_i32") (param i32)) (func (export "print_i64") (param i64))
    (func (export "print_f32") (param f32)) (func (export "print_f64") (param f64))
    (func (export "print_i32_f32") (param i32 f32)) (func (export "print_f64_f64") (param f64 f64))
    (global (export "global_i32") i32 (i32.const 666)) (global (export "global_i64") i64 (i64.const 666))
    (global (export "global_f32") f32 (f32.const 666.6)) (global (export "global_f64") f64 (f64.const 666.6))
    (table (export "table") 10 20 funcref) (table (export "table64") i64 10 20 funcref)
    (memory (export "memory") 1 2) (memory (export "shared_memory") 1 2 shared))"#;

fn format_vector(lanes: &V128Const) -> String {
    format_number("v128", u128::from_le_bytes(lanes.to_le_bytes()))
}

fn format_argument(argument: &WastArg) -> String {
    use AbstractHeapType::{Exn, Extern, Func, NoExn, NoExtern, NoFunc};
    let WastArg::Core(argument) = argument else { panic!("a component's value: {argument:?}") };
    match argument {
        WastArgCore::I32(value) => format_number("i32", value),
        WastArgCore::I64(value) => format_number("i64", value),
        WastArgCore::F32(value) => format_number("f32", value.bits),
        WastArgCore::F64(value) => format_number("f64", value.bits),
        WastArgCore::V128(lanes) => format_vector(lanes),
        WastArgCore::RefNull(HeapType::Abstract { ty: Func | NoFunc, .. } | HeapType::Concrete(_)) => {
            "func:null".into()
        }
        WastArgCore::RefNull(HeapType::Abstract { ty: Extern | NoExtern, .. }) => "extern:null".into(),
        WastArgCore::RefNull(HeapType::Abstract { ty: Exn | NoExn, .. }) => "exn:null".into(),
        WastArgCore::RefNull(_) => "any:null".into(),
        WastArgCore::RefExtern(id) => format!("extern:{id}"),
        WastArgCore::RefHost(id) => format!("any:{id}"),
    }
}

/// The value that `pattern` matches, if that is a single scalar or integer vector.
fn format_exact_result(pattern: &WastRet) -> Option<String> {
    let WastRet::Core(pattern) = pattern else { return None };
    Some(match *pattern {
        WastRetCore::I32(value) => format_number("i32", value),
        WastRetCore::I64(value) => format_number("i64", value),
        WastRetCore::F32(NanPattern::Value(value)) => format_number("f32", value.bits),
        WastRetCore::F64(NanPattern::Value(value)) => format_number("f64", value.bits),
        WastRetCore::V128(V128Pattern::I8x16(lanes)) => format_vector(&V128Const::I8x16(lanes)),
        WastRetCore::V128(V128Pattern::I16x8(lanes)) => format_vector(&V128Const::I16x8(lanes)),
        WastRetCore::V128(V128Pattern::I32x4(lanes)) => format_vector(&V128Const::I32x4(lanes)),
        WastRetCore::V128(V128Pattern::I64x2(lanes)) => format_vector(&V128Const::I64x2(lanes)),
        _ => return None,
    })
}

/// Maps identifiers to indices. The key `None` refers to the latest definition.
#[derive(Default)]
struct SymbolTable<'a>(HashMap<Option<&'a str>, usize>);

impl<'a> SymbolTable<'a> {
    fn set(&mut self, id: Option<Id<'a>>, index: usize) {
        self.0.extend([(None, index), (id.map(|id| id.name()), index)]);
    }

    fn get(&self, id: Option<Id<'a>>) -> usize {
        self.0[&id.map(|id| id.name())]
    }
}

struct Translation<'a> {
    script: Script,
    modules: SymbolTable<'a>,
    instances: SymbolTable<'a>,
    /// The modules that the script asserts to be malformed or invalid.
    invalid_modules: Vec<Vec<u8>>,
}

impl<'a> Translation<'a> {
    fn define(&mut self, mut module: QuoteWat<'a>) -> usize {
        let index = self.script.define(module.encode().unwrap());
        self.modules.set(module.name(), index);
        index
    }

    fn execute(&mut self, execute: WastExecute<'a>, expected: Expected) {
        match execute {
            WastExecute::Invoke(call) => {
                let arguments = call.args.iter().map(format_argument).collect();
                self.script.invoke(self.instances.get(call.module), call.name, arguments, expected);
            }
            WastExecute::Get { module, global, .. } => {
                self.script.push(self.instances.get(module), Action::Read(global.into()), expected);
            }
            WastExecute::Wat(mut module) => {
                let module = self.script.define(module.encode().unwrap());
                self.script.instantiate(module, expected);
            }
        }
    }

    fn translate_directive(&mut self, directive: WastDirective<'a>) {
        use WastDirective::*;
        match directive {
            Module(module) => {
                let (id, module) = (module.name(), self.define(module));
                self.instances.set(id, self.script.instantiate(module, Expected::SUCCESS));
            }
            ModuleDefinition(module) => drop(self.define(module)),
            ModuleInstance { instance, module, .. } => {
                self.instances.set(instance, self.script.instantiate(self.modules.get(module), Expected::SUCCESS));
            }
            Register { name, module, .. } => {
                self.script.push(self.instances.get(module), Action::Register(name.into()), Expected::SUCCESS);
            }
            Invoke(call) => self.execute(WastExecute::Invoke(call), Expected::Any),
            AssertReturn { exec, results, .. } => {
                self.execute(exec, Expected::Values(results.iter().map(format_exact_result).collect()));
            }
            AssertTrap { exec, .. } | AssertException { exec, .. } | AssertSuspension { exec, .. } => {
                self.execute(exec, Expected::Failure);
            }
            AssertExhaustion { call, .. } => self.execute(WastExecute::Invoke(call), Expected::Failure),
            AssertUnlinkable { module, .. } => self.execute(WastExecute::Wat(module), Expected::Failure),
            AssertMalformed { mut module, .. }
            | AssertInvalid { mut module, .. }
            | AssertMalformedCustom { mut module, .. }
            | AssertInvalidCustom { mut module, .. } => self.invalid_modules.extend(module.encode()),
            Thread(_) | Wait { .. } => panic!("{}: threads are not run", self.script.name),
        }
    }
}

/// Makes the script start by registering `spectest`, if it may need that.
fn register_spectest(script: &mut Script) {
    if script.modules.iter().any(|module| String::from_utf8_lossy(module).contains("spectest")) {
        let host = script.define(wat::parse_str(SPECTEST).unwrap());
        let host = script.instantiate(host, Expected::SUCCESS);
        script.push(host, Action::Register("spectest".into()), Expected::SUCCESS);
        script.steps.rotate_right(2);
    }
}

/// A file's script, and the modules that it asserts to be malformed or invalid.
fn translate_file(path: &Path) -> (Script, Vec<Vec<u8>>) {
    let mut text = fs::read_to_string(path).unwrap();
    if text.contains("(do") {
        text = unfold_try(&text);
    }
    let script = Script::new(path.strip_prefix(wasmtint_tests::find_shared_directory().unwrap()).unwrap().display());
    let mut lexer = Lexer::new(&text);
    lexer.allow_confusing_unicode(true);
    let buffer = ParseBuffer::new_with_lexer(lexer).unwrap();
    let mut translation = Translation {
        script,
        modules: SymbolTable::default(),
        instances: SymbolTable::default(),
        invalid_modules: vec![],
    };
    let directives = parser::parse::<Wast>(&buffer).unwrap_or_else(|error| panic!("{path:?}: {error}")).directives;
    directives.into_iter().for_each(|directive| translation.translate_directive(directive));
    register_spectest(&mut translation.script);
    (translation.script, translation.invalid_modules)
}

#[test]
#[ignore = "needs ../shared/spec"]
fn spec_results_are_unchanged() {
    let files = crate::list_shared_files("spec", "wast");
    let (legacy, standard): (Vec<_>, Vec<_>) =
        files.iter().map(|path| translate_file(path).0).partition(|script| script.name.contains("/legacy/"));
    Engine::Wasmtime.assert_equivalent_after("spec", &standard, &Rewrite::create_test_set(2));
    // These scripts have few locals. The modules in `../shared/traps` and the generated programs cover legacy exceptions.
    Engine::V8.compare_outcomes("spec", &legacy, &Rewrite::create_test_set(2));
}

/// Some of the invalid modules are valid with the enabled proposals, or are malformed only in a custom section.
#[test]
#[ignore = "needs ../shared/spec"]
fn module_is_rejected_exactly_if_invalid() {
    let files = crate::list_shared_files("spec", "wast");
    let mut rejected_count = 0;
    for (script, invalid_modules) in files.iter().map(|path| translate_file(path)) {
        for module in invalid_modules {
            let is_valid = Validator::new_with_features(FEATURES).validate_all(&module).is_ok();
            let result = Rewrite::EmbedWithoutThreshold.apply(&module, &mut ChangeCounter::default());
            assert_eq!(result.is_ok(), is_valid, "{}: {module:02x?} returned {:?}", script.name, result.err());
            rejected_count += usize::from(!is_valid);
        }
    }
    crate::print_progress(&format!("spec: {rejected_count} invalid modules rejected"));
    assert!(rejected_count > 0);
}
