//! The single pass that validates a module and builds its similarity index.

use std::ops::Range;

use super::ngram_index::SimilarityIndex;
use super::summary::{FunctionSummary, TokenSequence};
use crate::analysis::FunctionAnalysis;
use crate::evidence::SiteTable;
use crate::module::{Module, ModuleError};
use crate::scan::{FunctionSites, ModuleSites, SiteBatch, split_into_batches, try_map_parallel};

/// A suspect that is indexed for matching against any number of originals.
pub struct IndexedSuspect<'a> {
    pub(super) module: &'a Module<'a>,
    pub(super) index: SimilarityIndex,
    /// The suspect's own sites. It is empty unless [`IndexedSuspect::with_site_table`] created `self`.
    pub(super) sites: ModuleSites,
}

impl<'a> IndexedSuspect<'a> {
    /// Validates and indexes `module`, for comparison only.
    pub fn new(module: &'a Module<'a>) -> Result<Self, ModuleError> {
        Ok(Self { module, index: index_module(module, false)?.0, sites: ModuleSites::default() })
    }

    /// Validates and indexes `module` for detection. Also returns its own site table, for blind detection.
    pub fn with_site_table(module: &'a Module<'a>) -> Result<(Self, SiteTable), ModuleError> {
        let (index, site_batches) = index_module(module, true)?;
        let sites = ModuleSites::from_batches(module, site_batches);
        let site_table = sites.build_site_table();
        Ok((Self { module, index, sites }, site_table))
    }

    /// For each function of `original`, whether the suspect has the same body at the same index, and the same sections
    /// before the code. That is true for most functions of an unmodified marked copy, which then need no second
    /// analysis.
    pub(super) fn find_identical_functions(&self, original: &Module<'_>) -> Vec<bool> {
        let [suspect_header, original_header] = [self.module, original].map(|module| {
            let bytes_before_code = module.functions.first().map(|first| &module.bytes[..first.body.start]);
            (module.core_modules.len(), module.functions.len(), bytes_before_code)
        });
        let has_same_body = |index: usize| {
            let [suspect_body, original_body] =
                [self.module, original].map(|module| module.body(&module.functions[index]));
            suspect_body == original_body
        };
        let has_same_header = suspect_header == original_header && original.core_modules.len() == 1;
        (0..original.functions.len()).map(|index| has_same_header && has_same_body(index)).collect()
    }
}

/// Validates and analyzes one function into `analysis`, and appends its sites to `sites` if that is given.
pub(super) fn analyze_function(
    module: &Module<'_>,
    function_index: usize,
    analysis: &mut FunctionAnalysis,
    sites: Option<&mut FunctionSites>,
) -> Result<(), ModuleError> {
    let function = &module.functions[function_index];
    match sites {
        Some(sites) => sites.add_function(analysis, function_index, function, module.body(function)),
        None => analysis.analyze(function, module.body(function)),
    }
}

/// Validates and indexes `module`. With `collects_sites`, the same pass collects its sites.
pub(super) fn index_module(
    module: &Module<'_>,
    collects_sites: bool,
) -> Result<(SimilarityIndex, Vec<SiteBatch>), ModuleError> {
    let summarize_batch = |(analysis, tokens): &mut (FunctionAnalysis, TokenSequence),
                           function_indices: Range<usize>| {
        let (mut summaries, mut sites) = (Vec::with_capacity(function_indices.len()), FunctionSites::default());
        for function_index in function_indices.clone() {
            analyze_function(module, function_index, analysis, collects_sites.then_some(&mut sites))?;
            summaries.push(FunctionSummary::new(analysis, module.functions[function_index].body.len(), tokens));
        }
        Ok::<_, ModuleError>((summaries, (function_indices, sites)))
    };
    let (summaries, site_batches): (Vec<_>, _) =
        try_map_parallel(split_into_batches(module), summarize_batch)?.into_iter().unzip();
    Ok((SimilarityIndex::new(summaries.into_iter().flatten().collect()), site_batches))
}
