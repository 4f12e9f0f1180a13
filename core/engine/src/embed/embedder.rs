//! The entry points of embedding, and the analysis results that all copies of a module share.

use std::borrow::Cow;

use super::advisor::{Advisor, Request};
use super::attempt::{Attempt, Rejection};
use super::error::EmbedError;
use super::estimate::{CapacityModel, estimate_site_bits};
use super::marked::{CapacityCheck, MarkedModule};
use super::options::EmbedOptions;
use super::policy::EditPolicy;
use super::rewrite::Rewriter;
use super::tuning::{REDUNDANCIES, TYPICAL_MESSAGE_BYTES};
use crate::carrier::RewritePlan;
use crate::data::{DataSites, MemoryImage, remove_bss};
use crate::debug_info::is_relocatable_object;
use crate::evidence::{KeyedObservations, SiteTable};
use crate::format::{Layout, Mark, Message, SecretKey, Site};
use crate::graph::{self, FunctionChanges, FunctionId, GraphError, WebGraph};
use crate::module::Module;

/// The evidence of the key's presence at which a module counts as already marked. It is low because a false positive,
/// with a probability below 1 in 16,000, only requires a new key.
const ALREADY_MARKED_BITS: f64 = 14.0;

/// Marks `module` with `message`. The output is deterministic.
///
/// # Errors
///
/// Returns the errors of [`Embedder::new`] and [`Embedder::embed`].
pub fn embed(
    module: &[u8],
    key: &SecretKey,
    message: &Message,
    options: &EmbedOptions,
) -> Result<MarkedModule, EmbedError> {
    Embedder::new(module, key, options)?.embed(message)
}

/// A module that is analyzed once, and can be marked for any number of recipients.
pub struct Embedder<'a> {
    rewriter: Rewriter<'a>,
    site_table: SiteTable,
    observations: KeyedObservations,
    key: SecretKey,
    layout: Layout,
    options: EmbedOptions,
    policy: EditPolicy,
    capacity_model: CapacityModel,
    /// Embedding in the code does not change the data, so its sites are found once.
    data_sites: DataSites,
    data_bits: f64,
}

impl Embedder<'static> {
    /// Like [`Embedder::new`], but takes ownership of `module`.
    ///
    /// # Errors
    ///
    /// Returns the errors of [`Embedder::new`].
    pub fn from_owned(module: Vec<u8>, key: &SecretKey, options: &EmbedOptions) -> Result<Self, EmbedError> {
        Self::analyze_module(module.into(), key, options)?.reject_if_marked()
    }
}

impl<'a> Embedder<'a> {
    /// Validates and analyzes `module`.
    ///
    /// # Errors
    ///
    /// Returns an error if `module` is invalid or signed, if `options` are invalid or conflict with its debug data, or
    /// if it already contains a mark of `key`.
    pub fn new(module: &'a [u8], key: &SecretKey, options: &EmbedOptions) -> Result<Self, EmbedError> {
        Self::analyze_module(module.into(), key, options)?.reject_if_marked()
    }

    pub(super) fn analyze_module(
        module: Cow<'a, [u8]>,
        key: &SecretKey,
        options: &EmbedOptions,
    ) -> Result<Self, EmbedError> {
        options.validate()?;
        // A copy of an object file keeps its symbol table, which refers to `.bss`.
        let rewriter = Rewriter::new(if is_relocatable_object(&module) { module } else { remove_bss(module) })?;
        let find_data_sites = || MemoryImage::from_module(rewriter.module().bytes).find_sites(&key.layout_key());
        let ((policy, data_sites), site_table) = rayon::join(
            || (EditPolicy::new(rewriter.module(), options), find_data_sites()),
            || rewriter.module_sites.build_site_table(),
        );
        let (policy, layout) = (policy?, Layout::new(&key.layout_key()));
        let (capacity_model, observations) = rayon::join(
            || CapacityModel::new(rewriter.module(), &policy, &site_table, &layout),
            || KeyedObservations::new(&site_table, &key.layout_key()),
        );
        Ok(Self {
            rewriter,
            site_table,
            observations,
            key: key.clone(),
            layout,
            options: options.clone(),
            policy,
            capacity_model,
            data_sites,
            data_bits: 0.0,
        })
    }

    fn reject_if_marked(self) -> Result<Self, EmbedError> {
        let presence_bits = self.observations.test_key_presence(&self.key).rounded_bits();
        if presence_bits >= ALREADY_MARKED_BITS { Err(EmbedError::AlreadyMarked) } else { Ok(self) }
    }

    /// Counts `bits` of evidence from a mark in the module's data toward the minimum.
    #[must_use]
    pub fn with_data_evidence(self, bits: f64) -> Self {
        Self { data_bits: bits.max(0.0), ..self }
    }

    /// The unmarked module, without the `.bss` segments that `--emit-relocs` added.
    pub fn original_bytes(&self) -> &[u8] {
        self.module().bytes
    }

    /// The parsed form of [`Embedder::original_bytes`].
    pub fn module(&self) -> &Module<'_> {
        self.rewriter.module()
    }

    /// The sites in the unmarked module's code.
    pub fn site_table(&self) -> &SiteTable {
        &self.site_table
    }

    /// The sites of this embedder's key in the module's data.
    pub fn data_sites(&self) -> &DataSites {
        &self.data_sites
    }

    /// Embeds a message mark for `message`.
    ///
    /// # Errors
    ///
    /// Returns [`EmbedError::InsufficientEvidence`] if the evidence is below the minimum, and
    /// [`EmbedError::MessageTooLong`] if `message` cannot be extracted from the output.
    pub fn embed(&self, message: &Message) -> Result<MarkedModule, EmbedError> {
        let outcome = self.create_attempt().embed_message(message)?;
        outcome.map_err(|rejection| self.build_error(Request::MessageMark(message), rejection))
    }

    /// Checks that marks without a payload reach the minimum evidence. The result applies to every recipient.
    ///
    /// # Errors
    ///
    /// Returns [`EmbedError::InsufficientEvidence`] if they do not, or are not expected to survive optimization.
    pub fn check_capacity(&self) -> Result<CapacityCheck, EmbedError> {
        self.create_attempt().check_capacity()?.map_err(|rejection| self.build_error(Request::CopyMarks, rejection))
    }

    /// Embeds `mark`, which this embedder's key must have signed, without a payload. It does not apply the minimum
    /// evidence, so call [`Embedder::check_capacity`] first.
    ///
    /// # Errors
    ///
    /// Returns [`EmbedError::InsufficientEvidence`] if the evidence is below the detection threshold.
    pub fn embed_mark(&self, mark: &Mark) -> Result<MarkedModule, EmbedError> {
        let outcome = self.create_attempt().embed_without_payload(mark)?;
        outcome.map_err(|rejection| self.build_error(Request::CopyMarks, rejection))
    }

    /// Estimates the evidence of each function after optimization, in bits.
    pub fn estimate_post_optimization_bits(&self) -> Vec<f64> {
        let attempt = self.create_attempt();
        let plan = attempt.plan_message(TYPICAL_MESSAGE_BYTES, REDUNDANCIES[0]);
        let mut function_bits = vec![0.0; self.module().functions.len()];
        let is_selected = |site: &&Site| attempt.is_selected(&plan, site, self.layout.rank(site));
        for site in self.rewriter.module_sites.site_slices().into_iter().flatten().filter(is_selected) {
            if let Some(bits) = function_bits.get_mut(site.function_index as usize) {
                *bits += estimate_site_bits(site.channel, plan.payload_class.width)
                    / f64::from(self.site_table.occurrence_count(site));
            }
        }
        function_bits
    }

    /// Builds the interference graph of `function`, with the constraint edges and the coloring of `marked`, which must
    /// be an output of this embedder.
    ///
    /// # Errors
    ///
    /// Returns an error if the function does not exist, or exceeds the size limit of a graph.
    pub fn build_graph(&self, function: impl Into<FunctionId>, marked: &MarkedModule) -> Result<WebGraph, GraphError> {
        Ok(self.compute_changes(function, marked)?.graph)
    }

    /// Recomputes all edits to `function` in `marked`, which must be an output of this embedder.
    ///
    /// # Errors
    ///
    /// Returns an error if the function does not exist, or exceeds the size limit of a graph.
    pub fn compute_changes(
        &self,
        function: impl Into<FunctionId>,
        marked: &MarkedModule,
    ) -> Result<FunctionChanges, GraphError> {
        let function = function.into();
        let (function_index, analysis) = graph::analyze_function(self.module(), function)?;
        let attempt = self.create_attempt();
        let targets = attempt.build_target_pattern(marked.plan, &marked.mark);
        let sites = attempt.select_sites(marked.plan).collect_for_function(function_index);
        let rewrite =
            RewritePlan::build(&analysis, self.policy.get_function_constraints(function_index), &sites, &targets);
        let mut body = self.module().body(&self.module().functions[function_index]).to_vec();
        rewrite.apply(&mut body);
        let graph =
            graph::build_web_graph(&analysis, Some(&rewrite)).ok_or_else(|| function.too_large_error(self.module()))?;
        Ok(FunctionChanges { graph, swaps: rewrite.swaps, body })
    }

    pub(super) fn create_attempt(&self) -> Attempt<'_> {
        Attempt {
            rewriter: &self.rewriter,
            site_table: &self.site_table,
            observations: &self.observations,
            key: &self.key,
            layout: &self.layout,
            policy: &self.policy,
            capacity_model: &self.capacity_model,
            min_evidence: self.options.min_evidence,
            max_growth_percent: self.options.max_growth_percent,
            has_payload: self.options.payload,
            data_sites: &self.data_sites,
            data_bits: self.data_bits,
        }
    }

    /// Returns the error for `rejection`, or the error of a trial embedding.
    fn build_error(&self, request: Request<'_>, rejection: Rejection) -> EmbedError {
        let advisor = Advisor { attempt: self.create_attempt(), options: &self.options, request };
        advisor.diagnose_rejection(rejection).unwrap_or_else(|trial_error| trial_error)
    }
}
