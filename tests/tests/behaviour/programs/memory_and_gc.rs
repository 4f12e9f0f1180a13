//! Generates seeded programs with many comparisons with constants, stores through one pointer, and references. Pointers
//! are near the end of memory and references may be null, so a reordered trap changes the observable state.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasmtint_core::Carrier;

use crate::engine::Engine;
use crate::script::{Expected, Script, format_number};
use crate::transformation::Rewrite;

const FUNCTION_COUNT: usize = 6;
/// Near these constants, the two forms of a comparison differ in encoded length or in meaning.
const LIMITS: [i64; 8] = [0, 64, -64, 8192, 100, i32::MAX as i64, i32::MIN as i64, 1 << 32];
const ORDERINGS: [&str; 8] = ["lt_s", "lt_u", "gt_s", "gt_u", "le_s", "le_u", "ge_s", "ge_u"];
const STORES: [&str; 3] = ["i32.store", "i32.store8", "i32.store16"];

struct ProgramGenerator(ChaCha8Rng);

impl ProgramGenerator {
    fn draw_below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    fn choose<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.draw_below(items.len())]
    }

    /// Compares a value that is within two of the limit.
    fn emit_comparison(&mut self) -> String {
        let (ty, limit) = (self.choose(&["i32", "i64"]), self.choose(&LIMITS) + self.draw_below(5) as i64 - 2);
        let limit = if ty == "i32" { i64::from(limit as i32) } else { limit };
        let step = if ty == "i32" { "(local.get $step)" } else { "(i64.extend_i32_s (local.get $step))" };
        format!("({ty}.{} ({ty}.add {step} ({ty}.const {limit})) ({ty}.const {limit}))", self.choose(&ORDERINGS))
    }

    fn emit_reference(&mut self) -> String {
        match self.draw_below(12) {
            0..5 => "(local.get $non_null)".into(),
            5..8 => "(local.get $nullable)".into(),
            8 => "(global.get $root)".into(),
            9 => format!("(struct.get $cell $next {})", self.emit_reference()),
            10 => "(ref.as_non_null (local.get $nullable))".into(),
            _ => {
                format!("(struct.new $cell {} (i32.const 2) (i32.const 3) (local.get $non_null))", self.emit_integer())
            }
        }
    }

    fn emit_integer(&mut self) -> String {
        match self.draw_below(16) {
            0..4 => format!("(i32.const {})", self.draw_below(1000)),
            4..7 => format!("(local.get $n{})", self.draw_below(4)),
            7..9 => self.emit_comparison(),
            9..12 => format!("(struct.get $cell {} {})", self.draw_below(3), self.emit_reference()),
            12 => format!("(ref.eq {} {})", self.emit_reference(), self.emit_reference()),
            13 => format!("(i32.add {} {})", self.emit_integer(), self.emit_integer()),
            14 => format!("(i32.load offset={} (local.get $pointer))", self.draw_below(24)),
            _ => format!("(call $record (i32.const {}))", self.draw_below(9)),
        }
    }

    fn emit_statement(&mut self) -> String {
        match self.draw_below(16) {
            0..4 => (0..2 + self.draw_below(5)).map(|_| self.emit_store()).collect(),
            4..6 => {
                let base = self.choose(&["$non_null", "$nullable"]);
                let mut set =
                    || format!("(struct.set $cell {} (local.get {base}) {})", self.draw_below(2), self.emit_integer());
                [set(), set(), set()].concat()
            }
            6..12 => format!("(local.set $n{} {})", self.draw_below(4), self.emit_integer()),
            12 => format!("(local.set $pointer (i32.add (local.get $pointer) (i32.const {})))", self.draw_below(4)),
            13 => format!("(if {} (then {}))", self.emit_comparison(), self.emit_statement()),
            _ => format!("(drop (call $record {}))", self.emit_integer()),
        }
    }

    fn emit_store(&mut self) -> String {
        format!(
            "({} offset={} (local.get $pointer) (i32.const {}))",
            self.choose(&STORES),
            self.draw_below(24),
            self.0.next_u32()
        )
    }

    fn emit_function(&mut self, index: usize) -> String {
        let body: String = (0..16).map(|_| self.emit_statement() + "\n").collect();
        format!(
            r#"(func (export "f{index}") (param $step i32) (param $pointer i32) (param $is_non_null i32) (result i32)
                (local $n0 i32) (local $n1 i32) (local $n2 i32) (local $n3 i32)
                (local $non_null (ref $cell)) (local $nullable (ref null $cell))
                (local.set $non_null (global.get $root))
                (if (local.get $is_non_null) (then (local.set $nullable (struct.get $cell $next (local.get $non_null)))))
                {body}
                (call $record (i32.add (i32.mul (local.get $n0) (local.get $n1)) (i32.sub (local.get $n2) (local.get $n3)))))"#
        )
    }
}

fn generate_script(seed: u64) -> Script {
    let mut generator = ProgramGenerator(ChaCha8Rng::seed_from_u64(seed));
    let functions: String = (0..FUNCTION_COUNT).map(|index| generator.emit_function(index)).collect();
    let text = format!(
        r#"(module
            (type $cell (struct (field (mut i32)) (field (mut i32)) (field i32) (field $next (ref null $cell))))
            (memory (export "memory") 1) (global $checksum (export "checksum") (mut i32) (i32.const 1))
            (global $leaf (ref $cell) (struct.new $cell (i32.const 4) (i32.const 5) (i32.const 6) (ref.null $cell)))
            (global $root (ref $cell) (struct.new $cell (i32.const 1) (i32.const 2) (i32.const 3) (global.get $leaf)))
            (func $record (param i32) (result i32)
                (global.set $checksum (i32.add (i32.mul (global.get $checksum) (i32.const 1000003))
                    (i32.add (i32.add (local.get 0) (struct.get $cell 1 (global.get $leaf)))
                        (i32.sub (struct.get $cell 1 (global.get $root)) (struct.get $cell 0 (global.get $leaf))))))
                (struct.set $cell 0 (global.get $root) (global.get $checksum))
                (global.get $checksum))
            {functions})"#
    );
    let mut script = Script::new(format!("objects-{seed}"));
    let module = script.define(wat::parse_str(text).unwrap());
    let instance = script.instantiate(module, Expected::SUCCESS);
    for call in 0..10 * FUNCTION_COUNT {
        let arguments = [
            generator.draw_below(5) as i32 - 2,
            65536 - 8 - generator.draw_below(80) as i32,
            generator.draw_below(6) as i32,
        ];
        let arguments = arguments.map(|argument| format_number("i32", argument)).to_vec();
        script.invoke(instance, &format!("f{}", call % FUNCTION_COUNT), arguments, Expected::Any);
        script.read_state(instance);
    }
    script
}

#[test]
fn programs_with_comparisons_stores_and_references_are_equivalent() {
    let scripts: Vec<Script> = crate::get_seeds(10).map(generate_script).collect();
    for carriers in [&[Carrier::Bounds][..], &[Carrier::Stores], &[Carrier::References], &Carrier::DEFAULT] {
        // Each of these fails unless it changes some function.
        Engine::Wasmtime.assert_equivalent_after("objects", &scripts, &[Rewrite::Randomize(carriers, 1)]);
    }
}
