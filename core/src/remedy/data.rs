//! Notes and remedies for the errors of the data mark.

use wasmtint_engine::data::DataError;

use super::{Action, Advice, Remedy};

impl Advice for DataError {
    fn remedies(&self) -> Vec<Remedy> {
        match self {
            Self::Module(_) => Vec::new(),
            _ => vec![Remedy::new("mark only the code", Action::KeepData)],
        }
    }
}

pub(super) fn get_error_note(error: &DataError) -> Option<&'static str> {
    Some(match error {
        DataError::NoRelocations => {
            "Link with --emit-relocs (Rust: -C link-arg=--emit-relocs; Emscripten: -Wl,--emit-relocs --oformat=bare), \
             and use the linker's output"
        }
        DataError::UnsupportedToolchain => "Go, AssemblyScript, Dart and Kotlin cannot emit relocations",
        DataError::Stale(_) => {
            "A tool such as wasm-opt, wasm-bindgen or a stripper has modified the module since the link. Use the \
             linker's output, and run such tools after the data is moved"
        }
        DataError::Component => "Use the linker's output, and build the component after the data is moved",
        DataError::NotLinked => "Link it with --emit-relocs, and use the linker's output",
        DataError::PositionIndependent => "Link it statically",
        DataError::SeparateDwarf => "Keep the DWARF in the linked module, and split it off after the data is moved",
        DataError::TooFewObjects { .. } => "A data mark takes at least 100 strings or small records",
        DataError::CheckFailed(_) => "Nothing was written. Please report this bug in wasmtint",
        _ => return None,
    })
}
