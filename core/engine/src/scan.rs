//! Validates and analyzes the functions of a module in parallel batches, and collects their sites. This is the first
//! pass of both embedding and detection.
//!
//! A *function index* here is an index into [`Module::functions`], which excludes imports.

use std::ops::Range;

use rayon::prelude::*;

use crate::analysis::{FunctionAnalysis, to_index_range};
use crate::carrier;
use crate::carrier::section_order::{self, ModuleItems};
use crate::evidence::SiteTable;
use crate::format::Site;
use crate::module::{Function, Module, ModuleError};

/// The target code size of one batch.
const BATCH_BYTES: usize = 32 << 10;

/// Partitions the function indices of `module` into consecutive ranges of about [`BATCH_BYTES`].
pub(crate) fn split_into_batches(module: &Module<'_>) -> Vec<Range<usize>> {
    let (mut batches, mut start_index, mut batch_bytes) = (Vec::new(), 0, 0);
    for (function_index, function) in module.functions.iter().enumerate() {
        batch_bytes += function.body.len();
        if batch_bytes >= BATCH_BYTES || function_index + 1 == module.functions.len() {
            batches.push(start_index..function_index + 1);
            (start_index, batch_bytes) = (function_index + 1, 0);
        }
    }
    batches
}

/// Applies `process` to `jobs` in parallel, with one `Scratch` per thread. The outputs are in the order of `jobs`, and
/// the error is that of the first failing job, regardless of the thread count.
pub(crate) fn try_map_parallel<Scratch: Default, Job: Send, Output: Send, Error: Send>(
    jobs: Vec<Job>,
    process: impl Fn(&mut Scratch, Job) -> Result<Output, Error> + Sync,
) -> Result<Vec<Output>, Error> {
    let process_indexed = |scratch: &mut Scratch, (index, job)| (index, process(scratch, job));
    // `par_iter` would create a new scratch for each split, and its pages would have to be faulted in again.
    let mut results: Vec<_> =
        jobs.into_iter().enumerate().par_bridge().map_init(Scratch::default, process_indexed).collect();
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// The sites of a sequence of functions, in one flat array.
#[derive(Default)]
pub struct FunctionSites {
    sites: Vec<Site>,
    /// The end of each function's range in `sites`.
    end_indices: Vec<u32>,
    function_hashes: Vec<u32>,
}

impl FunctionSites {
    /// Validates and analyzes `body` into `analysis`, and appends its sites under `function_index`.
    pub(crate) fn add_function(
        &mut self,
        analysis: &mut FunctionAnalysis,
        function_index: usize,
        function: &Function,
        body: &[u8],
    ) -> Result<(), ModuleError> {
        analysis.analyze(function, body)?;
        carrier::find_sites(analysis, function_index as u32, &mut self.sites);
        self.end_indices.push(self.sites.len() as u32);
        self.function_hashes.push(section_order::hash_function(analysis));
        Ok(())
    }

    /// The sites of all functions.
    pub fn as_slice(&self) -> &[Site] {
        &self.sites
    }

    /// The range in [`FunctionSites::as_slice`] of the function at `batch_index` in insertion order.
    pub(crate) fn site_range(&self, batch_index: usize) -> Range<usize> {
        to_index_range(
            batch_index.checked_sub(1).map_or(0, |previous| self.end_indices[previous]),
            self.end_indices[batch_index],
        )
    }

    /// The sites of each function, in insertion order.
    pub(crate) fn by_function(&self) -> impl Iterator<Item = &[Site]> {
        (0..self.end_indices.len()).map(|batch_index| &self.sites[self.site_range(batch_index)])
    }
}

/// A range of function indices, and the sites of those functions.
pub type SiteBatch = (Range<usize>, FunctionSites);

/// All sites of a module.
#[derive(Default)]
pub struct ModuleSites {
    /// The sites inside function bodies.
    pub batches: Vec<SiteBatch>,
    /// The sites in the order of the exports and of the functions.
    pub section_sites: Vec<Site>,
}

impl ModuleSites {
    /// Validates every function body of `module`, and collects the sites.
    pub fn new(module: &Module<'_>) -> Result<Self, ModuleError> {
        Self::with_visitor(module, |_, _| ())
    }

    /// Like [`ModuleSites::new`], and calls `visit` with the index and analysis of each function.
    pub(crate) fn with_visitor(
        module: &Module<'_>,
        visit: impl Fn(usize, &FunctionAnalysis) + Sync,
    ) -> Result<Self, ModuleError> {
        let scan_batch = |analysis: &mut FunctionAnalysis, function_indices: Range<usize>| {
            let mut batch = FunctionSites::default();
            batch.sites.reserve(BATCH_BYTES / 16);
            for function_index in function_indices.clone() {
                let function = &module.functions[function_index];
                batch.add_function(analysis, function_index, function, module.body(function))?;
                visit(function_index, analysis);
            }
            batch.sites.shrink_to_fit();
            Ok::<_, ModuleError>((function_indices, batch))
        };
        Ok(Self::from_batches(module, try_map_parallel(split_into_batches(module), scan_batch)?))
    }

    /// Adds the section sites to `batches`, which must cover all functions of `module`.
    pub(crate) fn from_batches(module: &Module<'_>, batches: Vec<SiteBatch>) -> Self {
        let mut sites = Self { batches, section_sites: Vec::new() };
        sites.section_sites =
            carrier::find_section_sites(&ModuleItems { module, function_hashes: &sites.function_hashes() });
        sites
    }

    /// The context hash of each function.
    pub(crate) fn function_hashes(&self) -> Vec<u32> {
        self.batches.iter().flat_map(|(_, batch)| batch.function_hashes.iter().copied()).collect()
    }

    /// The sites of each batch, followed by the section sites.
    pub fn site_slices(&self) -> Vec<&[Site]> {
        self.batches.iter().map(|(_, batch)| &batch.sites[..]).chain([&self.section_sites[..]]).collect()
    }

    /// Deduplicates the sites by ID.
    pub fn build_site_table(&self) -> SiteTable {
        SiteTable::new(&self.site_slices())
    }
}
