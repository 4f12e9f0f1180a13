//! The unmarked original, with lazily computed data that is shared by all suspects that are aligned with it.

use std::cmp::Reverse;
use std::sync::OnceLock;

use super::alignment::Alignment;
use super::function_matching::{FunctionMatcher, Match, ModuleMatches};
use super::indexed_suspect::{IndexedSuspect, index_module};
use super::ngram_index::{QueryScratch, SimilarityIndex};
use crate::carrier::section_order::ModuleItems;
use crate::carrier::{self, section_order};
use crate::evidence::SiteTable;
use crate::format::{Channel, Site};
use crate::module::{Module, ModuleError};
use crate::scan::{ModuleSites, SiteBatch};

/// If the original's code is more than this many times larger than the suspect's, the suspect's functions are looked up
/// in an index of the original. Otherwise the whole original is scanned. In both cases, the time per suspect is
/// proportional to the suspect's size.
const REVERSE_LOOKUP_SIZE_RATIO: usize = 8;

/// The module before marking. A forged original could assign arbitrary site IDs, so check its hash against the receipt
/// if there is one.
pub struct Original<'a> {
    module: Module<'a>,
    code_bytes: usize,
    // Two threads may compute the same value. Blocking in `get_or_init` could deadlock, because the computation uses
    // the thread pool.
    cached_sites: OnceLock<OriginalSites>,
    cached_index: OnceLock<SimilarityIndex>,
}

/// The original's own sites.
struct OriginalSites {
    site_table: SiteTable,
    function_hashes: Vec<u32>,
}

impl<'a> Original<'a> {
    /// Parses a module or component. Its function bodies are validated when it is first matched.
    pub fn parse(module: &'a [u8]) -> Result<Self, ModuleError> {
        let module = Module::parse(module)?;
        Ok(Self {
            code_bytes: module.code_bytes(),
            module,
            cached_sites: OnceLock::new(),
            cached_index: OnceLock::new(),
        })
    }

    /// The original's own site table, or `None` before the first call of [`Original::align`].
    pub fn site_table(&self) -> Option<&SiteTable> {
        self.cached_sites.get().map(|sites| &sites.site_table)
    }

    /// Matches the original's functions in `suspect`. An error means that the original is invalid.
    pub fn match_functions<'s>(&'s self, suspect: &IndexedSuspect<'s>) -> Result<Alignment<'s>, ModuleError> {
        let module_matches = self.run_matcher(suspect, &suspect.find_identical_functions(&self.module), false)?;
        Ok(Alignment::new(&self.module, suspect.module, module_matches))
    }

    /// Matches functions, webs, statements and operands. Also returns a table of the original's sites with the bits
    /// that `suspect` encodes. An error means that the original is invalid.
    pub fn align<'s>(&'s self, suspect: &IndexedSuspect<'s>) -> Result<(Alignment<'s>, SiteTable), ModuleError> {
        let is_identical = suspect.find_identical_functions(&self.module);
        let mut module_matches = self.run_matcher(suspect, &is_identical, true)?;
        let suspect_sites = suspect.sites.batches.iter().flat_map(|(_, batch)| batch.by_function());
        let mut site_slices: Vec<&[Site]> = suspect_sites
            .zip(&is_identical)
            .filter_map(|(sites, is_identical)| is_identical.then_some(sites))
            .collect();
        let original_sites = self.cached_sites.get().unwrap_or_else(|| {
            let batches = std::mem::take(&mut module_matches.original_sites);
            let original_sites = self.assemble_sites(batches, suspect, &is_identical, &site_slices);
            self.cached_sites.get_or_init(|| original_sites)
        });
        // Export sites are identified by export names, so alignment cannot improve them.
        let export_sites = suspect.sites.section_sites.iter().filter(|site| site.channel == Channel::Exports);
        let mut section_sites: Vec<Site> = export_sites.copied().collect();
        self.append_function_order_sites(&module_matches.matches, &original_sites.function_hashes, &mut section_sites);
        site_slices.extend(
            module_matches.batch_results.iter().map(|batch| &batch.aligned_sites[..]).chain([&section_sites[..]]),
        );
        let site_table = SiteTable::new(&site_slices).with_occurrence_counts_of(&original_sites.site_table);
        Ok((Alignment::new(&self.module, suspect.module, module_matches), site_table))
    }

    fn run_matcher(
        &self,
        suspect: &IndexedSuspect<'_>,
        is_identical: &[bool],
        aligns_sites: bool,
    ) -> Result<ModuleMatches, ModuleError> {
        let matcher = FunctionMatcher {
            original: &self.module,
            suspect: suspect.module,
            index: &suspect.index,
            is_identical,
            aligns_sites,
        };
        let collects_sites = aligns_sites && self.cached_sites.get().is_none();
        if suspect.module.code_bytes() >= self.code_bytes / REVERSE_LOOKUP_SIZE_RATIO {
            return matcher.match_all(collects_sites);
        }
        let (index, original_sites) = match self.cached_index.get() {
            Some(index) if !collects_sites => (index, Vec::new()),
            _ => {
                let (index, site_batches) = index_module(&self.module, collects_sites)?;
                (self.cached_index.get_or_init(|| index), site_batches)
            }
        };
        Ok(ModuleMatches { original_sites, ..matcher.match_subset(&find_similar_functions(index, &suspect.index))? })
    }

    /// Combines `batches`, which omit the identical functions, with `identical_sites`, which the suspect supplies.
    fn assemble_sites(
        &self,
        batches: Vec<SiteBatch>,
        suspect: &IndexedSuspect<'_>,
        is_identical: &[bool],
        identical_sites: &[&[Site]],
    ) -> OriginalSites {
        let mut sites = ModuleSites { batches, section_sites: Vec::new() };
        let (mut analyzed_hashes, suspect_hashes) =
            (sites.function_hashes().into_iter(), suspect.sites.function_hashes());
        let function_hashes: Vec<u32> = (0..is_identical.len())
            .filter_map(|index| if is_identical[index] { Some(suspect_hashes[index]) } else { analyzed_hashes.next() })
            .collect();
        sites.section_sites =
            carrier::find_section_sites(&ModuleItems { module: &self.module, function_hashes: &function_hashes });
        OriginalSites { site_table: SiteTable::new(&[&sites.site_slices(), identical_sites].concat()), function_hashes }
    }

    /// Appends the order sites between the original's functions, taken in the order of their matches in the suspect.
    fn append_function_order_sites(&self, matches: &[Option<Match>], function_hashes: &[u32], sites: &mut Vec<Site>) {
        let index_pairs =
            matches.iter().zip(0..).filter_map(|(matched, index)| Some((matched.as_ref()?.suspect_index, index)));
        let mut index_pairs: Vec<(usize, usize)> = index_pairs.collect();
        // If several functions were inlined into one, the largest represents it.
        index_pairs.sort_by_key(|&(suspect_index, original_index)| {
            (suspect_index, Reverse(self.module.functions[original_index].body.len()))
        });
        index_pairs.dedup_by_key(|(suspect_index, _)| *suspect_index);
        let ordered_hashes: Vec<u32> =
            index_pairs.iter().map(|&(_, original_index)| function_hashes[original_index]).collect();
        section_order::find_adjacency_sites(
            Channel::Functions,
            &ordered_hashes,
            |index| index_pairs[index].0 as u32,
            sites,
        );
    }
}

/// The sorted indices of the functions in `original` that are candidates for any function in `suspect`.
fn find_similar_functions(original: &SimilarityIndex, suspect: &SimilarityIndex) -> Vec<usize> {
    let (mut function_indices, mut scratch) = (Vec::new(), QueryScratch::default());
    for summary in &suspect.summaries {
        let expected_index = function_indices.last().map_or(0, |previous| previous + 1);
        match original.find_by_fingerprint(summary.fingerprint, expected_index) {
            Some(function_index) => function_indices.push(function_index),
            None => {
                let candidates = original.find_candidates(&summary.token_hashes, &mut scratch);
                function_indices.extend(candidates.iter().map(|candidate| candidate.function_index));
            }
        }
    }
    function_indices.sort_unstable();
    function_indices.dedup();
    function_indices
}
