//! Generates the TypeScript declarations of the result types. `web/build` writes them to `pkg/results.d.ts`.

use std::collections::BTreeMap;

use ts_rs::{Config, TS, TypeVisitor};
#[cfg(target_arch = "wasm32")]
use wasm_bindgen::prelude::wasm_bindgen;
use wasmtint_core::{DebugMode, Detection, case, classic, classify, examine, report, stamp, stress, wasm_opt};

/// Collects the declarations of the visited types and of their transitive dependencies, keyed by type name.
#[derive(Default)]
struct DeclarationCollector(BTreeMap<String, String>);

impl TypeVisitor for DeclarationCollector {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        let config = Config::new().with_large_int("number");
        T::visit_generics(self);
        if T::output_path().is_some() {
            let type_name = T::ident(&config);
            let declaration = format!("{}export {}\n", T::docs().unwrap_or_default(), T::decl(&config));
            match self.0.insert(type_name.clone(), declaration.clone()) {
                None => T::visit_dependencies(self),
                Some(previous) => assert!(previous == declaration, "two result types are named {type_name}"),
            }
        }
    }
}

/// Returns the source of a TypeScript module that declares every result type.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub fn generate_declarations() -> String {
    let mut collector = DeclarationCollector::default();
    collector.visit::<(stamp::CopySummary, DebugMode, classify::FileRole, case::Audit)>();
    collector.visit::<(report::FunctionEntry, report::FunctionView, report::Listing, report::MemoryView)>();
    collector
        .visit::<(examine::Finding, examine::Trace, examine::ComparisonResult, examine::Summary, examine::Comparison)>(
        );
    collector.visit::<(Detection, report::ReportMetadata, stress::Transformation, classic::Score, wasm_opt::Feature)>();
    collector.0.into_values().collect()
}
