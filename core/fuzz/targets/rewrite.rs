//! Differential fuzzing: marks or randomizes a wasm-smith module. The checker must accept the result, and wasmi must give
//! the same results as for the original. Modules with GC, exceptions or SIMD are only checked and validated.

#![no_main]

#[path = "../../../tests/tests/behaviour/smith_config.rs"]
mod smith_config;

use arbitrary::Unstructured;
use wasm_smith::Config;
use wasmi::{Engine, Extern, Instance, Module, Store, Val, ValType};
use wasmtint_core::{Carrier, EmbedOptions, Message, SecretKey, embed};
use wasmtint_engine::embed::randomize_sites;
use wasmtint_engine::module::FEATURES;

libfuzzer_sys::fuzz_target!(|entropy: &[u8]| {
    let _ = check_rewrite(&mut Unstructured::new(entropy));
});

fn check_rewrite(entropy: &mut Unstructured) -> arbitrary::Result<()> {
    let (seed, for_wasmi): (u8, bool) = entropy.arbitrary()?;
    let mut config =
        Config { min_uleb_size: entropy.int_in_range(1..=5)?, ..smith_config::create_deterministic_config() };
    if for_wasmi {
        config = Config { simd_enabled: false, gc_enabled: false, exceptions_enabled: false, ..config };
        config = Config { wide_arithmetic_enabled: false, disallow_traps: entropy.arbitrary()?, ..config };
    }
    let original = smith_config::generate_module(config, entropy)?;
    let changed = match seed % 3 {
        0 => {
            let options = EmbedOptions { min_evidence: 0.0, payload: false, ..Default::default() };
            embed(&original, &SecretKey::from_seed(&[seed; 32]), &Message::new("customer").unwrap(), &options)
                .unwrap()
                .module
        }
        1 => randomize_sites(&original, &Carrier::DEFAULT, seed.into()).unwrap().module,
        _ => randomize_sites(&original, &Carrier::ALL, seed.into()).unwrap().module,
    };
    wasmparser::Validator::new_with_features(FEATURES).validate_all(&changed).unwrap();
    if for_wasmi && changed != original {
        assert!(run_exports(&original, seed) == run_exports(&changed, seed), "behaviour changed");
    }
    Ok(())
}

fn encode_bits(value: &Val) -> Vec<u8> {
    let bits = match value {
        Val::I32(number) => *number as u64,
        Val::I64(number) => *number as u64,
        Val::F32(number) => number.to_bits().into(),
        Val::F64(number) => number.to_bits(),
        _ => 0,
    };
    bits.to_le_bytes().to_vec()
}

/// Each function's results or trap, and then all memories and globals.
fn run_exports(bytes: &[u8], seed: u8) -> Vec<Vec<u8>> {
    let engine = Engine::default();
    let module = Module::new(&engine, bytes).unwrap();
    let mut store = Store::new(&engine, ());
    let Ok(instance) = Instance::new(&mut store, &module, &[]) else { return Vec::new() };
    let mut exports: Vec<_> =
        instance.exports(&store).map(|item| (item.name().to_owned(), item.into_extern())).collect();
    exports.sort_by_key(|(name, item)| (!matches!(item, Extern::Func(_)), name.clone()));
    let create_argument = |(index, &value_type): (usize, &ValType)| match value_type {
        ValType::I32 => Val::I32(i32::from(seed) - index as i32),
        ValType::I64 => Val::I64(i64::from(seed) << (index % 50)),
        _ => Val::default_for_ty(value_type),
    };
    let observe_export = |(_, item)| match item {
        Extern::Func(function) => {
            let signature = function.ty(&store);
            let arguments: Vec<_> = signature.params().iter().enumerate().map(create_argument).collect();
            let mut results: Vec<_> = signature.results().iter().copied().map(Val::default_for_ty).collect();
            match function.call(&mut store, &arguments, &mut results) {
                Ok(()) => results.iter().flat_map(encode_bits).collect(),
                Err(trap) => trap.to_string().into_bytes(),
            }
        }
        Extern::Memory(memory) => memory.data(&store).to_vec(),
        Extern::Global(global) => encode_bits(&global.get(&store)),
        Extern::Table(table) => table.size(&store).to_le_bytes().to_vec(),
    };
    exports.into_iter().map(observe_export).collect()
}
