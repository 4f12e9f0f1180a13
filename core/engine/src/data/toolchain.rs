//! Recognizes modules whose toolchain does not use wasm-ld, and therefore cannot emit relocations.

use wasmparser::{CompositeInnerType, Parser, Payload};

use super::strip::has_relocations;
use crate::module::FEATURES;

/// An import of the Go runtime that TinyGo's does not have.
const GO_RUNTIME_IMPORT: &str = "runtime.wasmWrite";
/// Exports of the AssemblyScript runtime.
const ASSEMBLYSCRIPT_EXPORTS: [&str; 2] = ["__rtti_base", "__pin"];

/// Returns whether linking `module` again with `--emit-relocs` could give it a data mark.
///
/// Optimizers remove the `producers` section, so this is a heuristic. It returns `false` for a module without data
/// segments, and for the output of Go, AssemblyScript and the Wasm GC compilers, such as Dart's and Kotlin's.
pub fn may_support_data_mark(module: &[u8]) -> bool {
    if has_relocations(module) {
        return true;
    }
    let mut parser = Parser::new(0);
    parser.set_features(FEATURES);
    let mut has_data_segments = false;
    for payload in parser.parse_all(module).map_while(Result::ok) {
        has_data_segments |= matches!(&payload, Payload::DataSection(segments) if segments.count() > 0);
        if indicates_other_linker(payload) {
            return false;
        }
    }
    has_data_segments
}

fn indicates_other_linker(payload: Payload<'_>) -> bool {
    match payload {
        Payload::TypeSection(groups) => {
            let mut types = groups.into_iter().map_while(Result::ok).flat_map(|group| group.into_types());
            types.any(|sub_type| !matches!(sub_type.composite_type.inner, CompositeInnerType::Func(_)))
        }
        Payload::ImportSection(imports) => {
            imports.into_imports().map_while(Result::ok).any(|import| import.name == GO_RUNTIME_IMPORT)
        }
        Payload::ExportSection(exports) => {
            exports.into_iter().map_while(Result::ok).any(|export| ASSEMBLYSCRIPT_EXPORTS.contains(&export.name))
        }
        // TinyGo links with wasm-ld, and has neither the build ID nor this producer.
        Payload::CustomSection(section) => match section.name() {
            "go:buildid" | "go.buildid" => true,
            "producers" => section.data().windows(14).any(|bytes| bytes == b"Go cmd/compile"),
            _ => false,
        },
        _ => false,
    }
}
