//! Implements `wasm-bindgen --target web --out-dir DIR MODULE`, with the same arguments.

use std::error::Error;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let (output_directory, module_path, remove_name_section) = match arguments[..] {
        ["--target", "web", "--out-dir", directory, path] => (directory, path, false),
        ["--target", "web", "--out-dir", directory, path, "--remove-name-section"] => (directory, path, true),
        _ => return Err("usage: wasm-bindgen --target web --out-dir DIR MODULE [--remove-name-section]".into()),
    };
    let mut bindgen = Bindgen::new();
    bindgen.input_path(module_path).web(true)?.typescript(true).omit_default_module_path(false);
    // Demangling is wasted on names that are removed.
    bindgen.remove_name_section(remove_name_section).demangle(!remove_name_section);
    Ok(bindgen.generate(output_directory)?)
}
