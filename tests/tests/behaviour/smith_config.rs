//! Generates deterministic, terminating modules with wasm-smith. The fuzz targets share this file.

use arbitrary::Unstructured;
use wasm_smith::Config;

const FUEL: u32 = 300;

/// No imports, small memories, and all state exported.
pub fn create_deterministic_config() -> Config {
    Config {
        allow_start_export: false,
        compact_imports_enabled: false,
        export_everything: true,
        limit_arrays_in_const_exprs: true,
        max_imports: 0,
        min_types: 4,
        max_types: 12,
        min_funcs: 2,
        max_funcs: 6,
        max_globals: 6,
        max_tags: 3,
        max_instructions: 600,
        max_data_segments: 2,
        max_element_segments: 2,
        min_memories: 1,
        max_memories: 2,
        max_memory32_bytes: 1 << 17,
        max_memory64_bytes: 1 << 17,
        memory_max_size_required: true,
        max_table_elements: 100,
        table_max_size_required: true,
        // An atomic wait would never return.
        threads_enabled: false,
        ..Config::default()
    }
}

/// Generates a module in which every call terminates.
pub fn generate_module(config: Config, entropy: &mut Unstructured) -> arbitrary::Result<Vec<u8>> {
    let mut module = wasm_smith::Module::new(config, entropy)?;
    module.ensure_termination(FUEL).expect("wasm-smith generated every body");
    Ok(module.to_bytes())
}
