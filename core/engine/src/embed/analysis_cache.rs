//! Caches packed function analyses, from the initial scan and between copies. All copies select the same sites, so they
//! change mostly the same functions.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::analysis::{FunctionAnalysis, PackedAnalysis};
use crate::module::{Module, ModuleError};
use crate::scan::ModuleSites;

/// A mark makes about 1,000 edits, so a function of over `code_bytes / this` is more likely to change than not.
const LIKELY_CHANGED_DIVISOR: usize = 1500;
/// The maximum total size of the functions that the scan caches. A packed analysis is about five times its code's size.
const MAX_SCAN_CACHE_CODE_BYTES: usize = 1_750_000;
/// That maximum decreases by `code_bytes / this`, because the sites of a large module need the memory.
const SCAN_CACHE_REDUCTION_DIVISOR: usize = 14;
/// In a module with more code, later copies add nothing to the cache.
const MAX_CACHING_CODE_BYTES: usize = 128 << 20;

/// The analyses of the largest functions, and of every function that the second or a later copy has changed.
pub(super) struct AnalysisCache {
    /// By function index. The inner `None` is an analysis that cannot be packed.
    entries: Vec<OnceLock<Option<Box<PackedAnalysis>>>>,
    inserts_on_miss: AtomicBool,
}

impl AnalysisCache {
    /// Finds the sites of `module`, and caches the analyses of its largest functions.
    pub fn scan_module(module: &Module<'_>) -> Result<(ModuleSites, Self), ModuleError> {
        let entries: Vec<OnceLock<_>> = module.functions.iter().map(|_| OnceLock::new()).collect();
        let min_body_bytes = compute_min_cached_size(module);
        let module_sites = ModuleSites::with_visitor(module, |function_index, analysis| {
            let body_bytes = module.functions[function_index].body.len();
            if body_bytes >= min_body_bytes {
                entries[function_index].get_or_init(|| analysis.pack(body_bytes));
            }
        })?;
        Ok((module_sites, Self { entries, inserts_on_miss: AtomicBool::new(false) }))
    }

    pub(crate) fn enable_insertion(&self, module: &Module<'_>) {
        self.inserts_on_miss.store(module.code_bytes() <= MAX_CACHING_CODE_BYTES, Ordering::Relaxed);
    }

    /// Overwrites `analysis` with that of a function, from the cache or by analyzing the function again.
    pub(crate) fn load_analysis(
        &self,
        module: &Module<'_>,
        function_index: usize,
        analysis: &mut FunctionAnalysis,
    ) -> Result<(), ModuleError> {
        let (function, entry) = (&module.functions[function_index], &self.entries[function_index]);
        if let Some(Some(packed)) = entry.get() {
            analysis.unpack(packed);
        } else {
            analysis.analyze_prevalidated(function, module.body(function))?;
            if self.inserts_on_miss.load(Ordering::Relaxed) {
                entry.get_or_init(|| analysis.pack(function.body.len()));
            }
        }
        Ok(())
    }
}

/// Returns the smallest body size for which the scan caches an analysis.
fn compute_min_cached_size(module: &Module<'_>) -> usize {
    let min_size = module.code_bytes() / LIKELY_CHANGED_DIVISOR;
    let mut sizes: Vec<usize> =
        module.functions.iter().map(|function| function.body.len()).filter(|&size| size >= min_size).collect();
    sizes.sort_unstable();
    let max_total_size = MAX_SCAN_CACHE_CODE_BYTES.saturating_sub(module.code_bytes() / SCAN_CACHE_REDUCTION_DIVISOR);
    let mut total_size = 0;
    let first_excluded_size = sizes.into_iter().rev().find(|size| {
        total_size += size;
        total_size > max_total_size
    });
    first_excluded_size.map_or(min_size, |size| size + 1)
}
