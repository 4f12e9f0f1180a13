//! The WebAssembly features to enable when running Binaryen's tools on a module.

use serde::Serialize;

/// One WebAssembly feature, as Binaryen's command line and JavaScript API name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Feature {
    /// The flag of `wasm-opt` and `wasm-merge`.
    pub flag: &'static str,
    /// The keys of `binaryen.Features` that are equivalent to `flag`.
    #[cfg_attr(feature = "typescript", ts(type = "string[]"))]
    pub api_names: &'static [&'static str],
}

/// The features that release builds commonly use, and multi-memory for merged modules. `--all-features` would let
/// Binaryen introduce instructions that no release pipeline produces, such as those of Wasm GC.
pub const FEATURES: [Feature; 9] = [
    Feature { flag: "--enable-bulk-memory", api_names: &["BulkMemory", "BulkMemoryOpt"] },
    Feature { flag: "--enable-exception-handling", api_names: &["ExceptionHandling"] },
    Feature { flag: "--enable-multimemory", api_names: &["MultiMemory"] },
    Feature { flag: "--enable-multivalue", api_names: &["Multivalue"] },
    Feature { flag: "--enable-mutable-globals", api_names: &["MutableGlobals"] },
    Feature { flag: "--enable-nontrapping-float-to-int", api_names: &["NontrappingFPToInt"] },
    Feature { flag: "--enable-reference-types", api_names: &["ReferenceTypes"] },
    Feature { flag: "--enable-sign-ext", api_names: &["SignExt"] },
    Feature { flag: "--enable-simd", api_names: &["SIMD128"] },
];

/// Returns the command-line flags that enable [`FEATURES`].
pub fn feature_flags() -> impl Iterator<Item = &'static str> {
    FEATURES.iter().map(|feature| feature.flag)
}
