//! Finite-sample, distribution-free confidence intervals: Clopper-Pearson for a probability, and the Chernoff-Hoeffding
//! bound for a bounded mean. Both are inverted by bisection.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const BISECTION_STEPS: usize = 48;
const OUT_OF_RANGE_MESSAGE: &str = "expected a percentage above 0 and below 100";

/// A number strictly between 0 and 1. It is parsed from and displayed as a percentage.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Probability(pub(super) f64);

impl Probability {
    /// Returns the value, which is between 0 and 1.
    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Probability {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        if value > 0.0 && value < 1.0 { Ok(Self(value)) } else { Err(OUT_OF_RANGE_MESSAGE) }
    }
}

impl FromStr for Probability {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let percent: f64 = text.trim().trim_end_matches('%').trim_end().parse().map_err(|_| OUT_OF_RANGE_MESSAGE)?;
        Self::try_from(percent / 100.0)
    }
}

impl fmt::Display for Probability {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Single precision hides the rounding error of the multiplication.
        write!(formatter, "{}%", (self.0 * 100.0) as f32)
    }
}

/// A sample mean, with a two-sided confidence interval for the population mean.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The lower confidence limit.
    pub low: f64,
    /// The sample mean.
    pub mean: f64,
    /// The upper confidence limit.
    pub high: f64,
}

impl Interval {
    /// The exact Clopper-Pearson interval for the probability of an event that occurred in `successes` of `trials`.
    pub(super) fn clopper_pearson(successes: u64, trials: u64, confidence: Probability) -> Self {
        let tail_probability = (1.0 - confidence.0) / 2.0;
        let compute_upper_limit = |successes: u64| {
            let is_rejected = |probability| compute_binomial_cdf(successes, trials, probability) <= tail_probability;
            find_upper_limit(successes as f64 / trials as f64, is_rejected)
        };
        Self {
            low: 1.0 - compute_upper_limit(trials - successes),
            mean: successes as f64 / trials as f64,
            high: compute_upper_limit(successes),
        }
    }

    /// The interval for the mean of values in 0..=1, from Hoeffding's inequality in its relative-entropy form. Unlike
    /// the additive form, it narrows as `1 / sample_count` for code that is rarely reached.
    pub(super) fn hoeffding(mean: f64, sample_count: u64, confidence: Probability) -> Self {
        let max_divergence = libm::log(2.0 / (1.0 - confidence.0)) / sample_count as f64;
        let entropy_term = |p: f64, q: f64| if p > 0.0 { p * libm::log(p / q) } else { 0.0 };
        let kl_divergence = |p: f64, q: f64| entropy_term(p, q) + entropy_term(1.0 - p, 1.0 - q);
        let compute_upper_limit = |mean| find_upper_limit(mean, |limit| kl_divergence(mean, limit) >= max_divergence);
        Self { low: (1.0 - compute_upper_limit(1.0 - mean)).min(mean), mean, high: compute_upper_limit(mean) }
    }

    /// The distance from the mean to the farther limit.
    pub(super) fn margin(&self) -> f64 {
        (self.high - self.mean).max(self.mean - self.low)
    }
}

/// Returns P(X <= `successes`) for X ~ Binomial(`trials`, `probability`), where `probability >= successes / trials`.
///
/// Under that precondition the terms decrease from `successes` down to 0, and become negligible after O(sqrt(`trials`)).
fn compute_binomial_cdf(successes: u64, trials: u64, probability: f64) -> f64 {
    if successes >= trials {
        return 1.0;
    }
    let (k, n) = (successes as f64, trials as f64);
    let log_coefficient = libm::lgamma(n + 1.0) - libm::lgamma(k + 1.0) - libm::lgamma(n - k + 1.0);
    let mut term = libm::exp(log_coefficient + k * libm::log(probability) + (n - k) * libm::log1p(-probability));
    let (mut sum, failure_odds) = (term, (1.0 - probability) / probability);
    for count in (1..=successes).rev() {
        term *= failure_odds * count as f64 / (trials - count + 1) as f64;
        if term <= sum * f64::EPSILON {
            break;
        }
        sum += term;
    }
    sum
}

/// Returns an upper bound on the smallest value in `low..=1` for which the monotonic predicate `is_rejected` is true.
fn find_upper_limit(mut low: f64, is_rejected: impl Fn(f64) -> bool) -> f64 {
    let mut high = 1.0;
    for _ in 0..BISECTION_STEPS {
        let middle = f64::midpoint(low, high);
        if is_rejected(middle) { high = middle } else { low = middle }
    }
    high
}

/// Returns the smallest positive count for which the monotonic predicate `is_sufficient` is true.
pub(super) fn find_min_count(is_sufficient: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, 1 << f64::MANTISSA_DIGITS);
    while high - low > 1 {
        let middle = u64::midpoint(low, high);
        if is_sufficient(middle) { high = middle } else { low = middle }
    }
    high
}
