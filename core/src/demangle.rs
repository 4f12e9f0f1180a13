//! Demangles Rust and C++ symbols for display.

use std::fmt::{self, Write};

use wasmtint_engine::debug_info::FunctionNames;
use wasmtint_engine::module::Function;

/// Longer names, such as those of C++ template instantiations, are truncated.
const MAX_NAME_CHARS: usize = 60;

/// Formats a label such as `function 12 (render)`. The name in it is untrusted input: escape it for display.
pub fn format_function_label(names: &FunctionNames<'_>, function: &Function) -> String {
    match names.get(function) {
        Some(name) => format!("function {} ({})", function.wasm_index, demangle_symbol(name)),
        None => format!("function {}", function.wasm_index),
    }
}

/// Returns the path of a Rust or C++ `symbol` without hash or parameters, or else `symbol` itself, truncated to 60
/// characters and an ellipsis.
pub fn demangle_symbol(symbol: &str) -> String {
    let mut writer = TruncatingWriter::default();
    let result = if let Ok(rust_symbol) = rustc_demangle::try_demangle(symbol) {
        write!(writer, "{rust_symbol:#}")
    } else if let Some(Ok(cpp_symbol)) = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol)) {
        cpp_symbol.structured_demangle(&mut writer, &cpp_demangle::DemangleOptions::new().no_params().no_return_type())
    } else {
        Err(fmt::Error)
    };
    if result.is_err() && !writer.is_truncated {
        writer = TruncatingWriter::default();
        // An error here only reports truncation.
        _ = writer.write_str(symbol);
    }
    writer.text
}

/// Fails once it has [`MAX_NAME_CHARS`] characters, which also aborts a symbol whose substitutions expand
/// exponentially.
#[derive(Default)]
struct TruncatingWriter {
    text: String,
    is_truncated: bool,
}

impl Write for TruncatingWriter {
    fn write_str(&mut self, fragment: &str) -> fmt::Result {
        if !self.is_truncated {
            self.text.push_str(fragment);
            if let Some((end, _)) = self.text.char_indices().nth(MAX_NAME_CHARS) {
                self.text.replace_range(end.., "\u{2026}");
                self.is_truncated = true;
            }
        }
        if self.is_truncated { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::demangle_symbol;

    #[test]
    fn symbols_demangle_to_truncated_paths() {
        for (symbol, expected) in [
            ("_ZN3app4draw17h0123456789abcdefE", "app::draw"),
            ("_RNvNtCs1234_3app5scene4draw", "app::scene::draw"),
            ("_ZNK6duckdb6Vector4sizeEv", "duckdb::Vector::size"),
            ("_Z3maxIiET_S0_S0_", "max<int>"),
            ("_Znot a symbol", "_Znot a symbol"),
            ("f", "f"),
        ] {
            assert_eq!(demangle_symbol(symbol), expected);
        }
        assert_eq!(
            demangle_symbol(&format!("_ZN3app90{}Ev", "x".repeat(90))),
            format!("app::{}\u{2026}", "x".repeat(55))
        );
    }
}
