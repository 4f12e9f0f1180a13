//! Generates modules at the implementation limits of engines. Most have one function of approximately a given size.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasm_encoder::{BlockType, CodeSection, Function, FunctionSection, Module, RawSection, TypeSection, ValType};
use wasmparser::{Parser, Payload};
use wasmtint_engine::module::to_usize_range;

/// The maximum body size that engines accept, minus a margin for the closing instructions.
pub const MAX_BODY_BYTES: usize = 7_600_000;
const MAX_LOCALS: u32 = 49_999;

/// Returns the name and the bytes of each module.
pub fn generate_all(body_bytes: usize) -> Vec<(&'static str, Vec<u8>)> {
    let functions = [
        ("50,000 locals", generate_branches(MAX_LOCALS, body_bytes)),
        ("20 locals", generate_branches(20, body_bytes)),
        ("one block", generate_straight_line(body_bytes)),
        ("nested blocks", generate_nested_blocks(false, body_bytes)),
        ("nested loops", generate_nested_blocks(true, body_bytes)),
        ("br_table", generate_dispatch_loop(body_bytes)),
    ];
    functions.into_iter().map(|(name, function)| (name, build_module(&function))).collect()
}

fn build_module(function: &Function) -> Vec<u8> {
    let (mut types, mut functions, mut code) = (TypeSection::new(), FunctionSection::new(), CodeSection::new());
    types.ty().function([ValType::I32], []);
    functions.function(0);
    code.function(function);
    let mut module = Module::new();
    module.section(&types).section(&functions).section(&code);
    module.finish()
}

struct FunctionGenerator {
    function: Function,
    local_count: u32,
    random: ChaCha8Rng,
}

impl FunctionGenerator {
    fn new(local_count: u32) -> Self {
        Self {
            function: Function::new([(local_count, ValType::I32)]),
            local_count,
            random: ChaCha8Rng::seed_from_u64(1),
        }
    }

    fn draw_below(&mut self, count: u32) -> u32 {
        self.random.next_u32() % count
    }

    fn emit_statement(&mut self) {
        let (source, constant, target) =
            (self.draw_below(self.local_count), self.draw_below(8000), self.draw_below(self.local_count));
        self.function.instructions().local_get(source).i32_const(constant as i32).i32_xor().local_set(target + 1);
    }

    fn finish(mut self) -> Function {
        self.function.instructions().end();
        self.function
    }
}

fn generate_straight_line(min_bytes: usize) -> Function {
    let mut generator = FunctionGenerator::new(MAX_LOCALS);
    while generator.function.byte_len() < min_bytes {
        generator.emit_statement();
    }
    generator.finish()
}

fn generate_branches(local_count: u32, min_bytes: usize) -> Function {
    let mut generator = FunctionGenerator::new(local_count);
    while generator.function.byte_len() < min_bytes {
        generator.function.instructions().local_get(0).if_(BlockType::Empty);
        (0..3).for_each(|_| generator.emit_statement());
        generator.function.instructions().end();
    }
    generator.finish()
}

fn generate_nested_blocks(use_loops: bool, min_bytes: usize) -> Function {
    let (mut generator, mut depth) = (FunctionGenerator::new(30), 0);
    while generator.function.byte_len() + depth < min_bytes {
        let mut code = generator.function.instructions();
        _ = if use_loops { code.loop_(BlockType::Empty) } else { code.block(BlockType::Empty) };
        depth += 1;
        (0..2).for_each(|_| generator.emit_statement());
        let target = generator.draw_below(depth as u32);
        generator.function.instructions().local_get(0).br_if(target);
    }
    (0..depth).for_each(|_| _ = generator.function.instructions().end());
    generator.finish()
}

/// The dispatch loop of an interpreter. Engines limit a `br_table` to 65,520 entries, so it has several.
fn generate_dispatch_loop(min_bytes: usize) -> Function {
    let case_count = (min_bytes as u32 / 30).min(65_000);
    let mut generator = FunctionGenerator::new(30);
    generator.function.instructions().loop_(BlockType::Empty);
    while generator.function.byte_len() + 28 * (case_count as usize) < min_bytes {
        (0..case_count).for_each(|_| _ = generator.function.instructions().block(BlockType::Empty));
        generator.function.instructions().local_get(0).br_table(0..case_count, case_count);
        for case in (0..case_count).rev() {
            generator.function.instructions().end();
            (0..2).for_each(|_| generator.emit_statement());
            generator.function.instructions().local_get(0).br_if(case);
        }
    }
    generator.function.instructions().end();
    generator.finish()
}

/// Returns `module` with its functions repeated `repeat_count` repeat_count.
pub fn repeat_functions(module: &[u8], repeat_count: usize) -> anyhow::Result<Vec<u8>> {
    let mut output = Module::new();
    let bodies = wasmtint_engine::module::Module::parse(module)?.functions;
    let iter_functions = || bodies.iter().cycle().take(repeat_count * bodies.len());
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::FunctionSection(_) => {
                let mut section = FunctionSection::new();
                iter_functions().for_each(|function| _ = section.function(function.type_index));
                output.section(&section)
            }
            Payload::CodeSectionStart { .. } => {
                let mut section = CodeSection::new();
                iter_functions().for_each(|function| _ = section.raw(&module[function.body.clone()]));
                output.section(&section)
            }
            other => match other.as_section() {
                Some((id, range)) => output.section(&RawSection { id, data: &module[to_usize_range(range)] }),
                None => continue,
            },
        };
    }
    Ok(output.finish())
}
