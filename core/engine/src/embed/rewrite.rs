//! Rewrites function bodies in place, in parallel, so that the selected sites have their target bits.
//!
//! Each changed body is decoded again from the output bytes. That one pass validates it, supplies the checker with
//! instruction boundaries, and finds its new sites for an incremental update of the site table.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::analysis_cache::AnalysisCache;
use super::error::EmbedError;
use super::policy::EditPolicy;
use super::selection::SelectedSites;
use super::verification_cache::{BytePatch, MAX_CACHED_SITE_COUNT, VerificationCache, VerifiedBody};
use crate::analysis::FunctionAnalysis;
use crate::carrier::section_order::{ModuleItems, hash_function};
use crate::carrier::{self, RewritePlan, TargetPattern};
use crate::check::{Checker, RewrittenBody, check_annotations};
use crate::debug_info::FunctionEdit;
use crate::evidence::{SiteEditScript, SiteTableUpdate};
use crate::format::{Site, SiteStatus};
use crate::module::Module;
use crate::scan::{self, FunctionSites, ModuleSites};

self_cell::self_cell!(
    /// A parsed module with its owned or borrowed bytes.
    struct ModuleCell<'a> {
        owner: Cow<'a, [u8]>,
        #[covariant]
        dependent: Module,
    }
);

/// A valid module with its sites, and the caches that its copies share.
pub(super) struct Rewriter<'a> {
    module: ModuleCell<'a>,
    pub module_sites: ModuleSites,
    analysis_cache: AnalysisCache,
    verification_cache: VerificationCache,
}

pub(super) struct RewrittenModule {
    pub bytes: Vec<u8>,
    pub site_table_update: SiteTableUpdate,
    pub changed_function_count: usize,
}

/// The reusable buffers of one thread.
#[derive(Default)]
struct Scratch {
    analysis: FunctionAnalysis,
    is_instruction_start: Vec<bool>,
    checker: Checker,
    new_sites: Vec<Site>,
}

/// A batch of consecutive functions, with its slice of the output.
struct Batch<'a> {
    function_indices: Range<usize>,
    sites: &'a FunctionSites,
    selected_sites: &'a [Site],
    /// The file offset of `output`.
    output_offset: usize,
    output: &'a mut [u8],
}

struct ChangedFunction {
    edit: FunctionEdit,
    body: Arc<VerifiedBody>,
}

impl<'a> Rewriter<'a> {
    pub fn new(bytes: Cow<'a, [u8]>) -> Result<Self, EmbedError> {
        let module = ModuleCell::try_new(bytes, |bytes| Module::parse(bytes))?;
        let (module_sites, analysis_cache) = AnalysisCache::scan_module(module.borrow_dependent())?;
        Ok(Self { module, module_sites, analysis_cache, verification_cache: VerificationCache::default() })
    }

    pub fn module(&self) -> &Module<'_> {
        self.module.borrow_dependent()
    }

    /// Returns the sites in function bodies that pass `filter_batch` and are mutable under `policy`.
    pub(crate) fn select_sites(
        &self,
        policy: &EditPolicy,
        filter_batch: impl Fn(&[Site]) -> Vec<Site> + Sync,
    ) -> SelectedSites {
        let select_batch = |(_, sites): &(_, FunctionSites)| {
            filter_batch(sites.as_slice())
                .into_iter()
                .filter(|site| policy.estimate_mutable_fraction(site) > 0.0)
                .collect()
        };
        SelectedSites::new(self.module_sites.batches.par_iter().map(select_batch).collect())
    }

    /// Rewrites each function in which a selected site differs from its target bit.
    pub fn rewrite_module(
        &self,
        policy: &EditPolicy,
        selected: &SelectedSites,
        targets: &(impl TargetPattern + Sync),
    ) -> Result<RewrittenModule, EmbedError> {
        let module = self.module();
        let targets = &|site: &Site| if policy.is_channel_enabled(site.channel) { targets(site) } else { None };
        let mut bytes = vec![0; module.bytes.len()];
        let changes = self.rewrite_functions(&mut bytes, policy, selected, targets)?;
        self.analysis_cache.enable_insertion(module);
        let incremental_update = (!policy.has_section_carrier()).then(|| self.build_site_table_update(&changes));
        let edits: Vec<FunctionEdit> = changes.into_iter().flatten().map(|changed| changed.edit).collect();
        check_annotations(module, &bytes)?;
        let mut bytes = policy.debug_constraints.update_debug_sections(bytes, module, &edits);
        let site_table_update = match incremental_update {
            Some(update) if bytes.len() == module.bytes.len() => update,
            // Only custom sections were removed, so the verified bodies are unchanged.
            Some(update) => Module::parse(&bytes).map(|_| update).map_err(EmbedError::InvalidOutput)?,
            None => {
                let items = ModuleItems { module, function_hashes: &self.module_sites.function_hashes() };
                bytes = carrier::reorder_sections(&policy.carriers, &items, bytes, targets)?;
                let new_sites = Module::parse(&bytes).and_then(|module| ModuleSites::new(&module));
                SiteTableUpdate::from_all_sites(&new_sites.map_err(EmbedError::InvalidOutput)?.site_slices())
            }
        };
        Ok(RewrittenModule { bytes, site_table_update, changed_function_count: edits.len() })
    }

    /// Fills `output`, and returns the changed functions of each batch. Each thread also copies its slice of the input.
    fn rewrite_functions(
        &self,
        output: &mut [u8],
        policy: &EditPolicy,
        selected: &SelectedSites,
        targets: &(impl TargetPattern + Sync),
    ) -> Result<Vec<Vec<ChangedFunction>>, EmbedError> {
        let module = self.module();
        let (mut remainder, mut output_offset, mut batches) = (output, 0, Vec::new());
        for ((function_indices, sites), selected_sites) in self.module_sites.batches.iter().zip(&selected.batches) {
            let end = module.functions[function_indices.end - 1].body.end;
            let (output, tail) = remainder.split_at_mut(end - output_offset);
            batches.push(Batch {
                function_indices: function_indices.clone(),
                sites,
                selected_sites,
                output_offset,
                output,
            });
            (remainder, output_offset) = (tail, end);
        }
        let rewrite_batch = |scratch: &mut _, batch| self.rewrite_batch(scratch, batch, policy, targets);
        let (changes, ()) = rayon::join(
            || scan::try_map_parallel(batches, rewrite_batch),
            || remainder.copy_from_slice(&module.bytes[output_offset..]),
        );
        changes
    }

    fn rewrite_batch(
        &self,
        Scratch { analysis, is_instruction_start, checker, new_sites }: &mut Scratch,
        Batch { function_indices, sites, selected_sites, output_offset, output }: Batch<'_>,
        policy: &EditPolicy,
        targets: &impl TargetPattern,
    ) -> Result<Vec<ChangedFunction>, EmbedError> {
        let (module, mut changes) = (self.module(), Vec::new());
        output.copy_from_slice(&module.bytes[output_offset..][..output.len()]);
        let needs_change =
            |site: &Site| targets(site).is_some_and(|bit| site.status == SiteStatus::Erased || bit != site.bit);
        let sites_by_function = selected_sites.chunk_by(|left, right| left.function_index == right.function_index);
        for function_sites in sites_by_function.filter(|sites| sites.iter().any(needs_change)) {
            let function_index = function_sites[0].function_index as usize;
            let function = &module.functions[function_index];
            let before = module.body(function);
            let after = &mut output[function.body.start - output_offset..][..before.len()];
            self.analysis_cache.load_analysis(module, function_index, analysis)?;
            let rewrite =
                RewritePlan::build(analysis, policy.get_function_constraints(function_index), function_sites, targets);
            rewrite.apply(after);
            if after == before {
                continue;
            }
            let edit = if policy.debug_constraints.needs_edit(function_index) {
                rewrite.describe_edit(function_index)
            } else {
                FunctionEdit { function_index, ..FunctionEdit::default() }
            };
            let swaps = rewrite.swaps;
            let mut verify_body = || {
                analysis
                    .analyze_with_boundaries(function, after, is_instruction_start)
                    .map_err(EmbedError::InvalidOutput)?;
                let rewritten = RewrittenBody { bytes: after, instruction_starts: is_instruction_start, swaps: &swaps };
                checker.check_body(function, before, rewritten)?;
                new_sites.clear();
                carrier::find_sites(analysis, function_index as u32, new_sites);
                let old_sites = &sites.as_slice()[sites.site_range(function_index - function_indices.start)];
                let site_edits = SiteEditScript::diff(old_sites, new_sites);
                Ok::<_, EmbedError>(Arc::new(VerifiedBody { site_edits, function_hash: hash_function(analysis) }))
            };
            let body = if function_sites.len() <= MAX_CACHED_SITE_COUNT {
                self.verification_cache.get_or_verify(function_index, BytePatch::diff(before, after), verify_body)?
            } else {
                verify_body()?
            };
            changes.push(ChangedFunction { edit, body });
        }
        Ok(changes)
    }

    /// Computes the difference between the site tables of input and output, if only function bodies changed.
    fn build_site_table_update(&self, changes: &[Vec<ChangedFunction>]) -> SiteTableUpdate {
        let (unchanged, mut slices) = (SiteEditScript::default(), Vec::new());
        let (mut function_hashes, mut has_changed_hash) = (self.module_sites.function_hashes(), false);
        for ((function_indices, sites), changes) in self.module_sites.batches.iter().zip(changes) {
            let mut next_index = 0;
            for ChangedFunction { edit, body } in changes {
                let range = sites.site_range(edit.function_index - function_indices.start);
                slices.push((&sites.as_slice()[next_index..range.start], &unchanged));
                next_index = range.end;
                slices.push((&sites.as_slice()[range], &body.site_edits));
                // The operand order of `ref.eq` can change a function's hash.
                let old_hash = std::mem::replace(&mut function_hashes[edit.function_index], body.function_hash);
                has_changed_hash |= old_hash != body.function_hash;
            }
            slices.push((&sites.as_slice()[next_index..], &unchanged));
        }
        let old_section_sites = &self.module_sites.section_sites[..];
        let new_section_sites = has_changed_hash.then(|| {
            carrier::find_section_sites(&ModuleItems { module: self.module(), function_hashes: &function_hashes })
        });
        let section_edits =
            SiteEditScript::diff(old_section_sites, new_section_sites.as_deref().unwrap_or(old_section_sites));
        slices.push((old_section_sites, &section_edits));
        SiteTableUpdate::new(&slices)
    }
}
