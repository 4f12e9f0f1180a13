//! Seeded wasm-smith modules, which use every kind of instruction.

use arbitrary::Unstructured;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasm_smith::{Config, InstructionKind, InstructionKinds};

use crate::engine::Engine;
use crate::script::{Expected, Export, Script, format_number};
use crate::smith_config::{create_deterministic_config, generate_module};
use crate::transformation::Rewrite;

/// With every feature on, few instructions touch a local, so two seeds in three get fewer features.
fn create_config(seed: u64) -> Config {
    use InstructionKind::{Control, MemoryInt, NumericInt, Parametric, Variable};
    let scalar =
        Config { simd_enabled: false, relaxed_simd_enabled: false, gc_enabled: false, ..create_deterministic_config() };
    match seed % 3 {
        0 => create_deterministic_config(),
        1 => Config { disallow_traps: true, min_uleb_size: 2, ..scalar },
        _ => {
            let allowed_instructions = InstructionKinds::new(&[Control, MemoryInt, NumericInt, Parametric, Variable]);
            Config { allowed_instructions, allow_floats: false, ..scalar }
        }
    }
}

/// Calls each function in a fresh instance, and then reads all state, whether or not the call trapped.
fn generate_script(seed: u64) -> Option<Script> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut entropy = vec![0; 1 << 15];
    random.fill_bytes(&mut entropy);
    let mut script = Script::new(format!("smith-{seed}"));
    let module = script.define(generate_module(create_config(seed), &mut Unstructured::new(&entropy)).ok()?);
    let mut generate_argument = |type_name: &&str| match *type_name {
        "i32" | "i64" | "f32" | "f64" | "v128" => {
            format_number(type_name, random.next_u64() >> (random.next_u32() % 64))
        }
        _ => format!("{type_name}:null"),
    };
    let mut calls = Vec::new();
    for (name, export) in script.exports(module) {
        if let Export::Function(params, _) = export {
            calls.extend([(); 2].map(|()| (name.clone(), params.iter().map(&mut generate_argument).collect())));
        }
    }
    for (name, arguments) in calls {
        let instance = script.instantiate(module, Expected::Any);
        script.invoke(instance, &name, arguments, Expected::Any);
        script.read_state(instance);
    }
    Some(script)
}

#[test]
fn results_traps_and_memory_are_unchanged() {
    let scripts: Vec<_> = crate::get_seeds(240).filter_map(generate_script).collect();
    let outcomes = Engine::Wasmtime.assert_equivalent_after("wasm-smith", &scripts, &Rewrite::create_test_set(1));
    let instantiated_count = outcomes.iter().filter(|outcomes| outcomes.first().is_some_and(Result::is_ok)).count();
    assert!(
        2 * instantiated_count > scripts.len(),
        "only {instantiated_count} of {} modules could be instantiated",
        scripts.len()
    );
}
