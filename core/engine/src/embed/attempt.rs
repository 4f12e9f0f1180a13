//! Embeds a mark under one configuration, and measures its evidence. Both real and trial embeddings use this path.

use std::sync::Arc;

use super::diagnostics::Limitation;
use super::error::EmbedError;
use super::estimate::CapacityModel;
use super::marked::{CapacityCheck, MarkedModule};
use super::options::DEFAULT_MIN_EVIDENCE;
use super::plan::Plan;
use super::policy::EditPolicy;
use super::rewrite::{Rewriter, RewrittenModule};
use super::selection::SelectedSites;
use super::tuning::{
    COPY_SPREAD_BITS, MIN_POST_OPTIMIZATION_BITS, MODEL_SELECTION_BITS, REDUNDANCIES, SKIP_TRIALS_FACTOR,
    TRIAL_COPY_COUNT, TYPICAL_MESSAGE_BYTES,
};
use crate::carrier::TargetPattern;
use crate::data::DataSites;
use crate::detect::Detection;
use crate::evidence::{DETECTION_THRESHOLD_BITS, KeyedObservations, SiteTable, Verification};
use crate::format::{Layout, Mark, MarkPattern, Message, Rank, SecretKey, Site};

/// An analyzed module with one configuration. Trials copy it and override some fields.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub rewriter: &'a Rewriter<'a>,
    pub site_table: &'a SiteTable,
    pub observations: &'a KeyedObservations,
    pub key: &'a SecretKey,
    pub layout: &'a Layout,
    pub policy: &'a EditPolicy,
    pub capacity_model: &'a CapacityModel,
    pub min_evidence: f64,
    pub max_growth_percent: Option<f64>,
    pub has_payload: bool,
    pub data_sites: &'a DataSites,
    /// The evidence of a mark in the data, which counts toward the minimum.
    pub data_bits: f64,
}

/// A failure that another configuration may avoid.
#[derive(Clone, Copy)]
pub(super) struct Rejection {
    pub reason: RejectionReason,
    pub evidence_bits: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RejectionReason {
    BelowMinimum {
        required_bits: f64,
    },
    /// The evidence reaches the minimum, but too little is expected to survive optimization.
    NotRobust {
        post_optimization_bits: f64,
    },
    PayloadNotExtracted,
}

/// The outer error is a defect of the module or a bug, which no other configuration avoids.
pub(super) type Outcome<T> = Result<Result<T, Rejection>, EmbedError>;

/// The detector's result for an output.
struct Measurement {
    detection: Detection,
    /// The evidence that is compared with the minimum. It differs from that of `detection` if the data has a mark,
    /// because a trial's mark is not the one in the data.
    total_bits: f64,
}

impl Attempt<'_> {
    /// Embeds a message mark. If extraction fails, it retries with a higher payload redundancy.
    pub fn embed_message(&self, message: &Message) -> Outcome<MarkedModule> {
        let mut plans = Vec::from(REDUNDANCIES.map(|redundancy| self.plan_message(message.as_str().len(), redundancy)));
        plans.dedup();
        let mut outcome = self.embed_message_with_plan(plans[0], message)?;
        for &plan in &plans[1..] {
            if outcome.as_ref().is_err_and(|rejection| rejection.reason == RejectionReason::PayloadNotExtracted) {
                outcome = self.embed_message_with_plan(plan, message)?;
            }
        }
        // Insufficient evidence takes precedence, because a shorter message does not fix it.
        Ok(outcome.map_err(|rejection| {
            require_evidence(rejection.evidence_bits, self.min_evidence).err().unwrap_or(rejection)
        }))
    }

    pub(crate) fn embed_message_with_plan(&self, plan: Plan, message: &Message) -> Outcome<MarkedModule> {
        let mark = self.key.sign(message);
        let rewritten = self.rewrite_module(plan, &mark)?;
        let observations = self.observations.with_update(&rewritten.site_table_update, &mark.layout_key);
        let extraction = self.has_payload.then(|| observations.extract_message(self.key)).flatten();
        let extraction = extraction.filter(|(extracted, _)| extracted == message);
        let is_payload_lost = self.has_payload && extraction.is_none();
        let verification = extraction.map_or_else(|| observations.verify(&mark), |(_, verification)| verification);
        let measurement = self.measure_evidence(&mark, &verification);
        let evidence_bits = measurement.total_bits;
        if is_payload_lost {
            return Ok(Err(Rejection { reason: RejectionReason::PayloadNotExtracted, evidence_bits }));
        }
        Ok(require_evidence(evidence_bits, self.min_evidence)
            .map(|()| self.build_result(rewritten, mark, measurement, plan)))
    }

    /// Embeds `mark` without a payload, and rejects only evidence below the detection threshold.
    pub fn embed_without_payload(&self, mark: &Mark) -> Outcome<MarkedModule> {
        let plan = self.plan_without_payload();
        let (rewritten, measurement) = self.rewrite_and_verify(plan, mark)?;
        let outcome = require_evidence(measurement.detection.evidence_bits, DETECTION_THRESHOLD_BITS);
        Ok(outcome.map(|()| self.build_result(rewritten, mark.clone(), measurement, plan)))
    }

    /// Decides for all recipients whether marks without a payload suffice, from the weakest of several trial copies.
    pub fn check_capacity(&self) -> Outcome<CapacityCheck> {
        let (plan, required_bits) =
            (self.plan_without_payload(), self.min_evidence.max(DETECTION_THRESHOLD_BITS + COPY_SPREAD_BITS));
        let mut code_bits = self.estimate_evidence(&plan);
        if !can_skip_trials(code_bits, required_bits) {
            code_bits = f64::INFINITY;
            for message in generate_trial_messages(TYPICAL_MESSAGE_BYTES).take(TRIAL_COPY_COUNT) {
                let (_, measurement) = self.rewrite_and_verify(plan, &self.key.sign(&message))?;
                code_bits = code_bits.min(measurement.total_bits - self.data_bits);
                if code_bits + self.data_bits >= 2.0 * required_bits {
                    break;
                }
            }
        }
        let evidence_bits = code_bits + self.data_bits;
        let post_optimization_bits = self.estimate_post_optimization_bits(&plan, code_bits);
        if evidence_bits >= required_bits
            && self.min_evidence >= DEFAULT_MIN_EVIDENCE
            && post_optimization_bits < MIN_POST_OPTIMIZATION_BITS
        {
            return Ok(Err(Rejection { reason: RejectionReason::NotRobust { post_optimization_bits }, evidence_bits }));
        }
        let outcome = require_evidence(evidence_bits, required_bits);
        Ok(outcome.map(|()| CapacityCheck { evidence_bits: code_bits, limitations: self.policy.list_limitations() }))
    }

    /// Returns a lower estimate of the evidence after `wasm-opt -O3`, which preserves all evidence in the data.
    fn estimate_post_optimization_bits(&self, plan: &Plan, code_bits: f64) -> f64 {
        (code_bits * self.capacity_model.estimate_retained_fraction(plan) + self.data_bits).floor()
    }

    /// Returns the evidence that the capacity model predicts for `plan`.
    pub(crate) fn estimate_evidence(&self, plan: &Plan) -> f64 {
        (self.capacity_model.estimate_plan(plan).evidence_bits - MODEL_SELECTION_BITS).max(0.0).floor()
    }

    pub(crate) fn plan_message(&self, message_bytes: usize, redundancy: f64) -> Plan {
        self.capacity_model.build_plan(self.max_growth_percent, self.has_payload.then_some(message_bytes), redundancy)
    }

    pub(crate) fn plan_without_payload(&self) -> Plan {
        self.capacity_model.build_plan(self.max_growth_percent, None, REDUNDANCIES[0])
    }

    pub fn rewrite_module(&self, plan: Plan, mark: &Mark) -> Result<RewrittenModule, EmbedError> {
        self.rewriter.rewrite_module(self.policy, &self.select_sites(plan), &self.build_target_pattern(plan, mark))
    }

    /// Returns the mutable sites in function bodies that `plan` selects.
    pub(crate) fn select_sites(&self, plan: Plan) -> Arc<SelectedSites> {
        let filter_batch = |sites: &[Site]| {
            let ranked = sites.iter().zip(self.layout.ranks(sites.iter()));
            ranked.filter(|&(site, rank)| self.is_selected(&plan, site, rank)).map(|(site, _)| *site).collect()
        };
        self.capacity_model
            .selection_cache
            .get_or_compute(plan, || self.rewriter.select_sites(self.policy, filter_batch))
    }

    /// Returns a function from a site to its target bit, which is `None` if `plan` does not select the site.
    pub(crate) fn build_target_pattern(&self, plan: Plan, mark: &Mark) -> impl TargetPattern + Sync {
        let (pattern, selected) = (MarkPattern::new(mark, self.key, plan.payload_class), self.select_sites(plan));
        move |site: &Site| {
            let is_selected =
                selected.contains_equivalent(site) || self.is_selected(&plan, site, self.layout.rank(site));
            is_selected.then(|| pattern.target_bit(site))
        }
    }

    #[inline]
    pub fn is_selected(&self, plan: &Plan, site: &Site, rank: Rank) -> bool {
        let count_occurrences = || {
            Some(self.site_table.occurrence_count(site))
                .filter(|&count| count <= self.capacity_model.max_occurrence_count)
        };
        rank.is_selected(&plan.bucket_cutoffs, site, count_occurrences)
    }

    fn rewrite_and_verify(&self, plan: Plan, mark: &Mark) -> Result<(RewrittenModule, Measurement), EmbedError> {
        let rewritten = self.rewrite_module(plan, mark)?;
        let verification = self.observations.with_update(&rewritten.site_table_update, &mark.layout_key).verify(mark);
        Ok((rewritten, self.measure_evidence(mark, &verification)))
    }

    fn measure_evidence(&self, mark: &Mark, verification: &Verification) -> Measurement {
        let code_detection = Detection::from_verification(mark.message(), verification);
        let code_bits = code_detection.evidence_bits;
        let detection = code_detection.with_data_evidence(mark.message(), self.data_sites.compute_evidence(mark));
        let total_bits = if self.data_bits > 0.0 { code_bits + self.data_bits } else { detection.evidence_bits };
        Measurement { detection, total_bits }
    }

    fn build_result(
        &self,
        rewritten: RewrittenModule,
        mark: Mark,
        measurement: Measurement,
        plan: Plan,
    ) -> MarkedModule {
        let mut limitations = self.policy.list_limitations();
        if measurement.total_bits < DETECTION_THRESHOLD_BITS {
            limitations.push(Limitation::BelowDetectionThreshold);
        } else if self.estimate_post_optimization_bits(&plan, measurement.total_bits - self.data_bits)
            < DETECTION_THRESHOLD_BITS
        {
            limitations.push(Limitation::MayNotSurviveOptimization);
        }
        MarkedModule {
            module: rewritten.bytes,
            mark,
            detection: measurement.detection,
            function_count: self.rewriter.module().functions.len(),
            changed_function_count: rewritten.changed_function_count,
            estimated_growth_bytes: self.capacity_model.estimate_plan(&plan).growth_bytes as usize,
            limitations,
            plan,
        }
    }
}

fn require_evidence(evidence_bits: f64, required_bits: f64) -> Result<(), Rejection> {
    let rejection = Rejection { reason: RejectionReason::BelowMinimum { required_bits }, evidence_bits };
    if evidence_bits >= required_bits { Ok(()) } else { Err(rejection) }
}

/// Whether an estimate exceeds the requirement by more than any model error.
pub(super) fn can_skip_trials(estimated_bits: f64, required_bits: f64) -> bool {
    estimated_bits >= SKIP_TRIALS_FACTOR * required_bits.max(DETECTION_THRESHOLD_BITS)
}

/// Returns distinct messages of `length` bytes, as a sample of the messages that a user may embed.
pub(super) fn generate_trial_messages(length: usize) -> impl Iterator<Item = Message> {
    ('a'..='z').filter_map(move |letter| Message::new(&letter.to_string().repeat(length)).ok())
}
