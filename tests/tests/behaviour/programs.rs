//! Generates seeded programs with many sites: short-lived locals, sequences of assignments, commutative operators, and
//! calls that throw from the middle of an expression. wasm-smith generates few of these, and no legacy exceptions or
//! stack switching. Each program exists in three equivalent dialects.

mod memory_and_gc;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::engine::{Engine, assert_equivalent_in_binaryen, check_in_binaryen};
use crate::script::{Expected, Script, format_number};
use crate::transformation::Rewrite;

const FUNCTION_COUNT: usize = 3;
const LOCAL_COUNT: usize = 12;
const ARITHMETIC: [&str; 9] = ["add", "add", "mul", "xor", "xor", "and", "or", "sub", "rotl"];
const COMPARISONS: [&str; 10] = ["eq", "ne", "lt_s", "lt_u", "gt_s", "gt_u", "le_s", "le_u", "ge_s", "ge_u"];

/// The instructions that transfer control from a call to a handler.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Dialect {
    TryTable,
    Legacy,
    Resume,
}

struct ProgramGenerator {
    dialect: Dialect,
    random: ChaCha8Rng,
    label_count: usize,
    /// The blocks that a branch may leave, and the handlers that a call may throw to, innermost last.
    exits: Vec<usize>,
    handlers: Vec<usize>,
    /// The locals written so far. Reads prefer the most recent ones, which keeps live ranges short.
    written: Vec<usize>,
}

impl ProgramGenerator {
    fn draw_below(&mut self, limit: usize) -> usize {
        self.random.next_u32() as usize % limit
    }

    fn choose<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.draw_below(items.len())]
    }

    fn allocate_label(&mut self) -> usize {
        self.label_count += 1;
        self.label_count
    }

    fn choose_exit(&mut self) -> String {
        format!("$exit{}", self.choose(&self.exits.clone()))
    }

    fn emit_write(&mut self, operator: &str, depth: usize) -> String {
        let (value, local) = (self.emit_expression(depth), self.draw_below(LOCAL_COUNT));
        self.written.push(local);
        format!("(local.{operator} {local} {value})")
    }

    fn emit_read(&mut self) -> String {
        let latest = self.written[self.written.len().saturating_sub(4)..].to_vec();
        format!(
            "(local.get {})",
            if self.draw_below(16) == 0 { self.draw_below(LOCAL_COUNT) } else { self.choose(&latest) }
        )
    }

    /// One address in 60 may be out of bounds.
    fn emit_address(&mut self, depth: usize) -> String {
        format!(
            "(i32.and {} (i32.const {}))",
            self.emit_expression(depth),
            if self.draw_below(60) == 0 { 0x100fc } else { 0x3c }
        )
    }

    fn emit_binary(&mut self, operators: &[&str], depth: usize) -> String {
        format!("(i32.{} {} {})", self.choose(operators), self.emit_expression(depth), self.emit_expression(depth))
    }

    fn emit_condition(&mut self) -> String {
        self.emit_binary(&COMPARISONS, 1)
    }

    fn emit_throwing_call(&mut self, depth: usize) -> String {
        let (value, handler) = (self.emit_expression(depth), self.handlers[self.handlers.len() - 1]);
        match self.dialect {
            Dialect::Resume => {
                format!(
                    "(resume $fresh (on $escape $handler{handler}) {value} (cont.new $fresh (ref.func $may_throw)))"
                )
            }
            _ => format!("(call $may_throw {value})"),
        }
    }

    fn emit_expression(&mut self, depth: usize) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            return if self.draw_below(4) == 0 {
                format!("(i32.const {})", self.random.next_u32() >> 20)
            } else {
                self.emit_read()
            };
        };
        match self.draw_below(64) {
            0..28 => self.emit_binary(&ARITHMETIC, depth),
            28..31 => self.emit_binary(&COMPARISONS, depth),
            31..37 => format!("(i32.load {})", self.emit_address(depth)),
            37..43 => format!(
                "(select {} {} {})",
                self.emit_expression(depth),
                self.emit_expression(depth),
                self.emit_binary(&COMPARISONS, depth)
            ),
            43..48 => self.emit_write("tee", depth),
            48..50 => format!("(call $record {})", self.emit_expression(depth)),
            50..52 => self.emit_throwing_call(depth),
            52..54 => "(global.get $checksum)".into(),
            54 => self.emit_binary(&["div_u", "rem_s"], depth),
            55 => format!("(block (result i32) {} {})", self.emit_write("set", depth), self.emit_expression(depth)),
            _ => self.emit_expression(0),
        }
    }

    fn emit_statements(&mut self, depth: usize) -> String {
        (0..2 + self.draw_below(5)).map(|_| self.emit_statement(depth) + "\n").collect()
    }

    fn emit_block(&mut self, depth: usize) -> String {
        let label = self.allocate_label();
        self.exits.push(label);
        let body = self.emit_statements(depth);
        self.exits.pop();
        format!("(block $exit{label} {body})")
    }

    fn emit_try_body(&mut self, handler: usize, depth: usize) -> String {
        self.handlers.push(handler);
        let body =
            format!("{} (drop {}) {}", self.emit_block(depth), self.emit_throwing_call(1), self.emit_write("set", 1));
        self.handlers.pop();
        body
    }

    fn emit_try(&mut self, depth: usize) -> String {
        let label = self.allocate_label();
        let body = self.emit_try_body(label, depth);
        let handler = format!("(drop (call $record {})) {}", self.emit_read(), self.emit_write("set", 0));
        match (self.dialect, self.draw_below(2) == 0) {
            (Dialect::Legacy, true) => format!("try $handler{label} {body} catch $escape {handler} end"),
            (Dialect::Legacy, false) => format!("try $handler{label} {body} catch_all {handler} end"),
            (Dialect::TryTable, by_tag) => {
                let clause = if by_tag { "catch $escape" } else { "catch_all" };
                format!(
                    "(block $done{label} (block $handler{label} (try_table ({clause} $handler{label}) {body}) (br $done{label})) {handler})"
                )
            }
            (Dialect::Resume, _) => {
                format!(
                    "(block $done{label} (drop (block $handler{label} (result (ref $suspended)) {body} (br $done{label}))) {handler})"
                )
            }
        }
    }

    /// Statements whose exceptions bypass the inner handlers.
    fn emit_delegate(&mut self, depth: usize) -> String {
        let target = self.choose(&self.handlers.clone());
        let body = self.emit_try_body(target, depth);
        match self.dialect {
            Dialect::Legacy => format!("try {body} delegate $handler{target}"),
            Dialect::TryTable => format!("(try_table (catch $escape $handler{target}) {body})"),
            Dialect::Resume => body,
        }
    }

    fn emit_statement(&mut self, depth: usize) -> String {
        match self.draw_below(if depth == 0 { 20 } else { 32 }) {
            0..8 => self.emit_write("set", 1),
            8..12 => self.emit_write("set", 3),
            12..14 => format!("(i32.store {} {})", self.emit_address(0), self.emit_expression(2)),
            14..18 => format!("(drop (call $record {}))", self.emit_read()),
            18 => format!("(br_if {} {})", self.choose_exit(), self.emit_condition()),
            19 => {
                let (own, first, second, index) =
                    (self.allocate_label(), self.choose_exit(), self.choose_exit(), self.emit_read());
                format!(
                    "(block $on{own} (br_table {first} $on{own} $on{own} {second} (i32.and {index} (i32.const 3))))"
                )
            }
            20..22 => format!("(if {} (then {}))", self.emit_condition(), self.emit_statements(depth - 1)),
            22..24 => {
                format!(
                    "(if {} (then {}) (else {}))",
                    self.emit_condition(),
                    self.emit_block(depth - 1),
                    self.emit_block(depth - 1)
                )
            }
            24..27 => format!("(loop {} (br_if 0 (call $should_repeat)))", self.emit_block(depth - 1)),
            27 => self.emit_block(depth - 1),
            28..31 => self.emit_try(depth - 1),
            _ => self.emit_delegate(depth - 1),
        }
    }

    fn emit_function(&mut self, index: usize) -> String {
        self.written = vec![0, 1];
        let body: String = (0..3).map(|_| self.emit_try(2) + "\n").collect();
        let locals = "i32 ".repeat(LOCAL_COUNT - 2);
        format!(
            "(func (export \"f{index}\") (param i32 i32) (result i32) (local {locals})
                (global.set $iterations (i32.const 0)) {body} (call $record {}))",
            self.emit_read()
        )
    }
}

fn generate_program(seed: u64, dialect: Dialect) -> String {
    let random = ChaCha8Rng::seed_from_u64(seed);
    let mut generator =
        ProgramGenerator { dialect, random, label_count: 0, exits: vec![], handlers: vec![], written: vec![] };
    let functions: String = (0..FUNCTION_COUNT).map(|index| generator.emit_function(index)).collect();
    let (escape, continuations) = match dialect {
        Dialect::Resume => {
            ("suspend", "(type $fresh (cont $step)) (type $suspended (cont $rest)) (elem declare func $may_throw)")
        }
        _ => ("throw", ""),
    };
    format!(
        r#"(module
            (type $step (func (param i32) (result i32))) (type $rest (func (result i32))) {continuations}
            (tag $escape) (memory (export "memory") 1)
            (global $checksum (export "checksum") (mut i32) (i32.const 1)) (global $iterations (mut i32) (i32.const 0))
            (func $record (type $step)
                (global.set $checksum (i32.rotl (i32.add (i32.mul (global.get $checksum) (i32.const 1000003)) (local.get 0)) (i32.const 13)))
                (i32.store (i32.and (local.get 0) (i32.const 0x3c)) (global.get $checksum))
                (global.get $checksum))
            (func $may_throw (type $step)
                (if (i32.eqz (i32.and (call $record (local.get 0)) (i32.const 3))) (then ({escape} $escape)))
                (global.get $checksum))
            (func $should_repeat (type $rest)
                (global.set $iterations (i32.add (global.get $iterations) (i32.const 1)))
                (i32.and (i32.lt_u (global.get $iterations) (i32.const 40)) (i32.ne (i32.rem_u (global.get $iterations) (i32.const 3)) (i32.const 0))))
            {functions})"#
    )
}

fn generate_script(seed: u64, dialect: Dialect) -> Script {
    let mut random = ChaCha8Rng::seed_from_u64(!seed);
    let mut script = Script::new(format!("program-{seed}-{dialect:?}"));
    let module = script.define(wat::parse_str(generate_program(seed, dialect)).unwrap());
    let instance = script.instantiate(module, Expected::SUCCESS);
    for call in 0..8 * FUNCTION_COUNT {
        let arguments = [(); 2].map(|()| format_number("i32", random.next_u32())).to_vec();
        script.invoke(instance, &format!("f{}", call % FUNCTION_COUNT), arguments, Expected::Any);
        script.read_state(instance);
    }
    script
}

fn generate_scripts(count: u64, dialect: Dialect) -> Vec<Script> {
    crate::get_seeds(count).map(|seed| generate_script(seed, dialect)).collect()
}

#[test]
fn try_table_programs_are_equivalent() {
    Engine::Wasmtime.assert_equivalent_after(
        "programs",
        &generate_scripts(40, Dialect::TryTable),
        &Rewrite::create_test_set(2),
    );
}

#[test]
fn legacy_exception_programs_are_equivalent() {
    Engine::V8.assert_equivalent_after(
        "programs",
        &generate_scripts(100, Dialect::Legacy),
        &Rewrite::create_test_set(2),
    );
}

#[test]
fn stack_switching_programs_are_equivalent() {
    let outcomes = Engine::V8.run_originals(&generate_scripts(12, Dialect::Legacy));
    assert_equivalent_in_binaryen(
        "programs",
        &generate_scripts(12, Dialect::Resume),
        &outcomes,
        &Rewrite::create_test_set(1),
    );
}

/// A negative control: each engine detects the difference when two interfering locals are merged.
#[test]
fn incorrect_recoloring_is_detected() {
    const SEED: u64 = 1000;
    let miscompile = |dialect| {
        let merge =
            |text: String, operator| text.replace(&format!("local.{operator} 2 "), &format!("local.{operator} 3 "));
        let text = generate_program(SEED, dialect).replace(')', " )");
        [wat::parse_str(["get", "set", "tee"].into_iter().fold(text, merge)).unwrap()]
    };
    let mut outcomes = Vec::new();
    for (engine, dialect) in [(Engine::Wasmtime, Dialect::TryTable), (Engine::V8, Dialect::Legacy)] {
        let script = [generate_script(SEED, dialect)];
        outcomes = engine.run_originals(&script).remove(0);
        assert_eq!(engine.find_differences(&[(&script[0], &miscompile(dialect))], &[&outcomes]).len(), 1);
    }
    let script = generate_script(SEED, Dialect::Resume);
    check_in_binaryen(&[((&script, &script.modules), &outcomes)]).unwrap();
    check_in_binaryen(&[((&script, &miscompile(Dialect::Resume)), &outcomes)]).unwrap_err();
}
