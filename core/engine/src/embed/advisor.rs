//! Diagnoses a rejected embedding by searching the option space. Every suggestion is verified by a trial embedding.

use super::attempt::{Attempt, Outcome, Rejection, RejectionReason, can_skip_trials, generate_trial_messages};
use super::diagnostics::{EvidenceLimit, Limitation, OptionChange, Suggestion};
use super::error::EmbedError;
use super::estimate::CapacityModel;
use super::options::EmbedOptions;
use super::policy::EditPolicy;
use super::tuning::{COPY_SPREAD_BITS, REDUNDANCIES, TRIAL_COPY_COUNT};
use crate::evidence::DETECTION_THRESHOLD_BITS;
use crate::format::{MAX_MESSAGE_BYTES, Message, PayloadClass, PayloadWidth};

/// The candidate values of `max_growth_percent`.
const GROWTH_CANDIDATES: [f64; 8] = [0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0];

/// The ratio of estimated to required payload capacity from which a message length needs no trial.
const NO_TRIAL_CAPACITY_RATIO: f64 = 2.0;
/// The ratio from which one trial is sufficient.
const ONE_TRIAL_CAPACITY_RATIO: f64 = 1.2;

/// The operation that was rejected.
#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    MessageMark(&'a Message),
    CopyMarks,
}

pub(super) struct Advisor<'a> {
    pub attempt: Attempt<'a>,
    pub options: &'a EmbedOptions,
    pub request: Request<'a>,
}

/// An option change that permits more edits, with the resulting policy and capacity.
struct Relaxation {
    change: OptionChange,
    policy: EditPolicy,
    capacity_model: CapacityModel,
}

/// An attempt, with its differences from the requested options.
#[derive(Clone)]
struct Configuration<'a> {
    changes: Vec<OptionChange>,
    attempt: Attempt<'a>,
}

impl Configuration<'_> {
    fn suggest_with(&self, change: Option<OptionChange>) -> Suggestion {
        Suggestion { changes: self.changes.iter().copied().chain(change).collect() }
    }
}

impl Advisor<'_> {
    /// Builds the error for `rejection`. The outer error is that of a trial embedding.
    pub(crate) fn diagnose_rejection(&self, rejection: Rejection) -> Result<EmbedError, EmbedError> {
        let (mut limitations, suggestions) = (self.attempt.policy.list_limitations(), self.find_suggestions()?);
        let (required_bits, post_optimization_bits) = match (rejection.reason, self.request) {
            (RejectionReason::PayloadNotExtracted, Request::MessageMark(message)) => {
                let message_bytes = message.as_str().len();
                let max_message_bytes = find_max_message_bytes(&self.attempt, message_bytes, true)?;
                return Ok(EmbedError::MessageTooLong { message_bytes, max_message_bytes, limitations, suggestions });
            }
            (RejectionReason::PayloadNotExtracted, Request::CopyMarks) => unreachable!("a copy mark has no payload"),
            (RejectionReason::BelowMinimum { required_bits }, _) => (required_bits, None),
            (RejectionReason::NotRobust { post_optimization_bits }, _) => {
                limitations.extend(self.attempt.capacity_model.is_unoptimized.then_some(Limitation::UnoptimizedBuild));
                (self.attempt.min_evidence, Some(post_optimization_bits))
            }
        };
        Ok(EmbedError::InsufficientEvidence {
            evidence_bits: rejection.evidence_bits,
            required_bits,
            post_optimization_bits,
            cause: EvidenceLimit::classify(&limitations, &suggestions),
            limitations,
            suggestions,
        })
    }

    /// Returns each single change that succeeds, or else the least invasive combination. A lower minimum is last.
    pub(crate) fn find_suggestions(&self) -> Result<Vec<Suggestion>, EmbedError> {
        let requested = Configuration { changes: Vec::new(), attempt: self.attempt };
        let has_payload = self.attempt.has_payload && matches!(self.request, Request::MessageMark(_));
        let relaxations = self.build_relaxations()?;
        let relaxed: Vec<_> = (relaxations.iter())
            .map(|Relaxation { change, policy, capacity_model }| Configuration {
                changes: vec![*change],
                attempt: Attempt { policy, capacity_model, ..self.attempt },
            })
            .collect();
        let without_payload: Vec<_> = ([&requested].into_iter().chain(&relaxed))
            .map(|configuration| Configuration {
                changes: configuration.suggest_with(has_payload.then_some(OptionChange::OmitPayload)).changes,
                attempt: Attempt { has_payload: false, ..configuration.attempt },
            })
            .collect();

        let mut suggestions = Vec::new();
        let is_fixed_by_omitting_payload = has_payload && self.run_trial(&without_payload[0].attempt)?.is_ok();
        suggestions.extend(is_fixed_by_omitting_payload.then(|| without_payload[0].suggest_with(None)));
        for configuration in &relaxed {
            if self.run_trial(&configuration.attempt)?.is_ok() {
                suggestions.push(configuration.suggest_with(None));
                break;
            }
        }
        suggestions.extend(self.find_min_growth(&requested)?);
        for (index, configuration) in without_payload.iter().enumerate() {
            if !suggestions.is_empty() {
                break;
            } else if has_payload && index > 0 && self.run_trial(&configuration.attempt)?.is_ok() {
                suggestions.push(configuration.suggest_with(None));
            } else {
                suggestions.extend(self.find_min_growth(configuration)?);
            }
        }

        // A lower minimum is pointless if omitting the payload suffices. If another change suffices, only the first two
        // configurations are tried.
        let max_count =
            if suggestions.is_empty() { usize::MAX } else { 2 * usize::from(!is_fixed_by_omitting_payload) };
        for configuration in has_payload.then_some(&requested).into_iter().chain(&without_payload).take(max_count) {
            if let Some(suggestion) = self.find_reachable_minimum(configuration)? {
                suggestions.push(suggestion);
                break;
            }
        }
        Ok(suggestions)
    }

    fn build_relaxations(&self) -> Result<Vec<Relaxation>, EmbedError> {
        let Attempt { rewriter, site_table, layout, policy, .. } = self.attempt;
        let debug_modes = (policy.debug_constraints.list_relaxed_modes().into_iter())
            .map(|debug| (OptionChange::SetDebugMode(debug), EmbedOptions { debug, ..self.options.clone() }));
        let without_profile = (!self.options.excluded_functions.is_empty()).then(|| {
            (OptionChange::IncludeAllFunctions, EmbedOptions { excluded_functions: Vec::new(), ..self.options.clone() })
        });
        let build_relaxation = |(change, options): (OptionChange, EmbedOptions)| {
            let policy = EditPolicy::new(rewriter.module(), &options)?;
            let capacity_model = CapacityModel::new(rewriter.module(), &policy, site_table, layout);
            Ok(Relaxation { change, policy, capacity_model })
        };
        debug_modes.chain(without_profile).map(build_relaxation).collect()
    }

    /// Finds the smallest growth limit with which `configuration` succeeds. Limits that add no site are skipped.
    fn find_min_growth(&self, configuration: &Configuration<'_>) -> Result<Option<Suggestion>, EmbedError> {
        let estimate_growth = |attempt: &Attempt<'_>| {
            let plan = match self.request {
                Request::MessageMark(message) => attempt.plan_message(message.as_str().len(), f64::INFINITY),
                Request::CopyMarks => attempt.plan_without_payload(),
            };
            attempt.capacity_model.estimate_plan(&plan).growth_bytes
        };
        let mut max_growth_bytes = estimate_growth(&configuration.attempt);
        for percent in GROWTH_CANDIDATES {
            let attempt = Attempt { max_growth_percent: Some(percent), ..configuration.attempt };
            let growth_bytes = estimate_growth(&attempt);
            if growth_bytes > max_growth_bytes {
                max_growth_bytes = growth_bytes;
                if self.run_trial(&attempt)?.is_ok() {
                    return Ok(Some(configuration.suggest_with(Some(OptionChange::SetMaxGrowth(percent)))));
                }
            }
        }
        Ok(None)
    }

    /// Finds the highest minimum with which `configuration` succeeds, unless it is below the detection threshold.
    fn find_reachable_minimum(&self, configuration: &Configuration<'_>) -> Result<Option<Suggestion>, EmbedError> {
        let Err(Rejection { evidence_bits, .. }) = self.run_trial(&configuration.attempt)? else { return Ok(None) };
        let reachable_bits = evidence_bits.floor().min(configuration.attempt.min_evidence);
        // A minimum below the default also disables the check for survival after optimization.
        for min_evidence in [reachable_bits, DETECTION_THRESHOLD_BITS]
            .into_iter()
            .filter(|_| reachable_bits >= DETECTION_THRESHOLD_BITS)
        {
            if self.run_trial(&Attempt { min_evidence, ..configuration.attempt })?.is_ok() {
                return Ok(Some(configuration.suggest_with(Some(OptionChange::SetMinEvidence(min_evidence)))));
            }
        }
        Ok(None)
    }

    fn run_trial(&self, attempt: &Attempt<'_>) -> Outcome<()> {
        Ok(match self.request {
            Request::MessageMark(message) => attempt.embed_message(message)?.map(drop),
            Request::CopyMarks => attempt.check_capacity()?.map(drop),
        })
    }
}

/// Returns the largest message length below `length_limit` that fits, or 0.
///
/// Several trial messages must fit at the lowest redundancy and with a margin of evidence, so that any other message of
/// that length fits too. Unless `requires_trial` is set, an estimate with a wide margin is accepted without a trial.
pub(super) fn find_max_message_bytes(
    attempt: &Attempt<'_>,
    length_limit: usize,
    requires_trial: bool,
) -> Result<usize, EmbedError> {
    let strict = Attempt { has_payload: true, min_evidence: attempt.min_evidence + COPY_SPREAD_BITS, ..*attempt };
    let wide_classes = PayloadClass::ALL.into_iter().filter(|class| class.width == PayloadWidth::Wide);
    let lengths =
        wide_classes.map(|class| class.byte_count.min(MAX_MESSAGE_BYTES)).filter(|&length| length < length_limit);
    'lengths: for length in lengths.rev() {
        let [plan, .., most_redundant_plan] = REDUNDANCIES.map(|redundancy| strict.plan_message(length, redundancy));
        let get_capacity_ratio =
            |plan| strict.capacity_model.estimate_plan(plan).payload_bits / (REDUNDANCIES[0] * 8.0 * length as f64);
        if get_capacity_ratio(&plan) < 1.0 {
            continue;
        }
        let trial_count = match get_capacity_ratio(&most_redundant_plan) {
            _ if !can_skip_trials(strict.estimate_evidence(&plan), strict.min_evidence) => TRIAL_COPY_COUNT,
            NO_TRIAL_CAPACITY_RATIO.. => requires_trial.into(),
            ONE_TRIAL_CAPACITY_RATIO.. => 1,
            _ => TRIAL_COPY_COUNT,
        };
        for message in generate_trial_messages(length).take(trial_count) {
            if strict.embed_message_with_plan(plan, &message)?.is_err() {
                continue 'lengths;
            }
        }
        return Ok(length);
    }
    Ok(0)
}
