//! Estimates a module's capacity by trial embeddings, on the same code path as a real embedding.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;

use super::advisor::{Advisor, Request, find_max_message_bytes};
use super::attempt::{Attempt, Rejection, can_skip_trials, generate_trial_messages};
use super::diagnostics::{Limitation, Suggestion};
use super::embedder::Embedder;
use super::error::EmbedError;
use super::estimate::CapacityModel;
use super::marked::MarkedModule;
use super::options::EmbedOptions;
use super::tuning::{COPY_SPREAD_BITS, REDUNDANCIES, TYPICAL_MESSAGE_BYTES};
use crate::analysis::FunctionAnalysis;
use crate::carrier::Carrier;
use crate::evidence::KeyedObservations;
use crate::format::{Layout, SecretKey};
use crate::module::{Function, Module};

const LARGEST_FUNCTION_COUNT: usize = 5;
/// The number of keys that are sampled if no key is given and the result may depend on it.
const TRIAL_KEY_COUNT: u8 = 5;

/// Whether embedding accepts a module for one kind of mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Acceptance {
    /// The module is accepted.
    Yes,
    /// The evidence is so close to the minimum that the result depends on the key or the message.
    Borderline,
    /// The module is rejected.
    No,
}

/// The capacity of a module's code.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CapacityEstimate {
    /// The number of defined functions.
    pub functions: usize,
    /// The total size of their bodies.
    pub code_bytes: usize,
    /// The number of distinct sites of each carrier.
    pub sites: BTreeMap<Carrier, usize>,
    /// The estimated evidence of a mark with an 8-byte message.
    pub evidence_bits: f64,
    /// Whether that mark is accepted.
    pub takes_message: Acceptance,
    /// The estimated maximum message length.
    pub message_bytes: usize,
    /// The estimated evidence of a copy mark.
    pub copy_evidence_bits: f64,
    /// Whether copy marks are accepted.
    pub takes_copies: Acceptance,
    /// The function index and the web count of each of the largest functions.
    pub largest: Vec<(u32, usize)>,
    /// The core module index of each entry of `largest`. Empty unless there are several core modules.
    pub largest_in: Vec<usize>,
    /// What limits a mark.
    #[serde(skip)]
    pub limitations: Vec<Limitation>,
    /// If copy marks are rejected: the option changes with which they are accepted.
    #[serde(skip)]
    pub suggestions: Option<Vec<Suggestion>>,
}

/// Validates `module` and estimates its capacity. With a `key`, the result for copy marks is exactly that of embedding.
///
/// # Errors
///
/// Returns the errors of [`Embedder::new`].
pub fn estimate_capacity(
    module: &[u8],
    options: &EmbedOptions,
    key: Option<&SecretKey>,
) -> Result<CapacityEstimate, EmbedError> {
    let create_trial_key = |seed| SecretKey::from_seed(&[seed; 32]);
    let embedder = match key {
        Some(key) => Embedder::new(module, key, options)?,
        None => Embedder::analyze_module(module.into(), &create_trial_key(0), options)?,
    };
    let (attempt, module) = (embedder.create_attempt(), embedder.module());
    let mut trials = vec![KeyTrial::run(&attempt)?];
    if key.is_none() && !trials[0].is_key_independent {
        for key in (1..TRIAL_KEY_COUNT).map(create_trial_key) {
            let layout = &Layout::new(&key.layout_key());
            let capacity_model = &CapacityModel::new(module, attempt.policy, attempt.site_table, layout);
            let observations = &KeyedObservations::new(attempt.site_table, &key.layout_key());
            trials.push(KeyTrial::run(&Attempt { observations, key: &key, layout, capacity_model, ..attempt })?);
        }
    }
    let message_results: Vec<_> = trials.iter().map(|trial| trial.message_mark).collect();
    let copy_results: Vec<_> = trials.iter().map(|trial| trial.copy_mark).collect();
    let (evidence_bits, takes_message) = summarize_results(&message_results, options.min_evidence, false);
    let (copy_evidence_bits, takes_copies) = summarize_results(&copy_results, options.min_evidence, key.is_some());

    let is_rejected = takes_copies == Acceptance::No && attempt.check_capacity()?.is_err();
    let advisor = Advisor { attempt, options, request: Request::CopyMarks };
    let mut sites: BTreeMap<Carrier, usize> = Carrier::ALL.into_iter().map(|carrier| (carrier, 0)).collect();
    attempt
        .site_table
        .entries()
        .for_each(|entry| *sites.entry(Carrier::from_channel(entry.site.channel)).or_default() += 1);
    let largest = find_largest_functions(module)?;
    Ok(CapacityEstimate {
        functions: module.functions.len(),
        code_bytes: module.code_bytes(),
        sites,
        evidence_bits,
        takes_message,
        message_bytes: trials.iter().map(|trial| trial.max_message_bytes).min().unwrap_or(0),
        copy_evidence_bits,
        takes_copies,
        largest_in: largest
            .iter()
            .filter(|_| module.core_modules.len() > 1)
            .map(|(function, _)| function.core_index)
            .collect(),
        largest: largest.iter().map(|(function, web_count)| (function.wasm_index, *web_count)).collect(),
        limitations: attempt.policy.list_limitations(),
        suggestions: is_rejected.then(|| advisor.find_suggestions()).transpose()?,
    })
}

#[derive(Clone, Copy)]
struct TrialResult {
    evidence_bits: f64,
    is_accepted: bool,
}

impl From<Result<MarkedModule, Rejection>> for TrialResult {
    fn from(outcome: Result<MarkedModule, Rejection>) -> Self {
        match outcome {
            Ok(marked) => Self { evidence_bits: marked.detection.evidence_bits, is_accepted: true },
            Err(rejection) => Self { evidence_bits: rejection.evidence_bits, is_accepted: false },
        }
    }
}

/// The results under one key.
struct KeyTrial {
    message_mark: TrialResult,
    copy_mark: TrialResult,
    max_message_bytes: usize,
    /// Whether the margin is so wide that both kinds of mark are accepted under every key.
    is_key_independent: bool,
}

impl KeyTrial {
    fn run(attempt: &Attempt<'_>) -> Result<Self, EmbedError> {
        let max_message_bytes = find_max_message_bytes(attempt, usize::MAX, false)?;
        let estimated_bits = attempt.estimate_evidence(&attempt.plan_message(TYPICAL_MESSAGE_BYTES, REDUNDANCIES[0]));
        let is_key_independent =
            max_message_bytes >= TYPICAL_MESSAGE_BYTES && can_skip_trials(estimated_bits, attempt.min_evidence);
        // The model's error can be a third, so the reported evidence is measured on real marks.
        let message = generate_trial_messages(TYPICAL_MESSAGE_BYTES).next().expect("the length is valid");
        let message_mark = attempt.embed_message(&message)?.into();
        let copy_outcome = match attempt.check_capacity()? {
            Ok(_) => attempt.embed_without_payload(&attempt.key.sign(&message))?,
            Err(rejection) => Err(rejection),
        };
        Ok(Self { message_mark, copy_mark: copy_outcome.into(), max_message_bytes, is_key_independent })
    }
}

/// Returns the mean evidence, and the acceptance that all `results` agree on. `is_exact` means that they are for the
/// actual key and do not depend on the message.
fn summarize_results(results: &[TrialResult], min_evidence: f64, is_exact: bool) -> (f64, Acceptance) {
    let mean_bits = results.iter().map(|result| result.evidence_bits).sum::<f64>() / results.len() as f64;
    let is_near_minimum = !is_exact && (mean_bits - min_evidence).abs() < COPY_SPREAD_BITS.min(min_evidence);
    let acceptance = match results.iter().filter(|result| result.is_accepted).count() {
        _ if is_near_minimum => Acceptance::Borderline,
        0 => Acceptance::No,
        accepted_count if accepted_count == results.len() => Acceptance::Yes,
        _ => Acceptance::Borderline,
    };
    (mean_bits.floor(), acceptance)
}

/// Returns the largest functions, each with its web count.
fn find_largest_functions<'a>(module: &'a Module<'_>) -> Result<Vec<(&'a Function, usize)>, EmbedError> {
    let mut functions: Vec<&Function> = module.functions.iter().collect();
    functions.sort_by_key(|function| Reverse(function.body.len()));
    let count_webs = |analysis: &mut FunctionAnalysis, function: &'a Function| {
        analysis.analyze_prevalidated(function, module.body(function))?;
        Ok((function, analysis.webs().len()))
    };
    functions.into_par_iter().take(LARGEST_FUNCTION_COUNT).map_init(FunctionAnalysis::default, count_webs).collect()
}
