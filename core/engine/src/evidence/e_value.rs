//! Arithmetic on e-values in the log2 domain.

use libm::{exp2, floor, log2};

use super::DETECTION_THRESHOLD_BITS;

/// log2 of an e-value: a non-negative statistic whose mean under the null hypothesis is at most 1.
///
/// By Markov's inequality, it reaches `b` bits with probability at most 2^-b. Every operation preserves that bound, and
/// only [`LogEValue::rounded_bits`] rounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct LogEValue(f64);

impl LogEValue {
    /// Wraps `log2_e_value`, which must be log2 of a valid e-value.
    pub fn new(log2_e_value: f64) -> Self {
        Self(log2_e_value)
    }

    /// Applies the Bonferroni correction for selecting the best of `hypothesis_count` hypotheses.
    #[must_use]
    pub fn correct_for(self, hypothesis_count: usize) -> Self {
        self.weighted_by(1.0 / hypothesis_count.max(1) as f64)
    }

    /// Applies a weighted Bonferroni correction. The prior weights of all hypotheses must be fixed before seeing the
    /// data, and sum to at most 1.
    #[must_use]
    pub fn weighted_by(self, prior_weight: f64) -> Self {
        debug_assert!(prior_weight > 0.0 && prior_weight <= 1.0);
        Self(self.0 + log2(prior_weight))
    }

    /// The product of two e-values. They must be computed from independent observations.
    #[must_use]
    pub(crate) fn product_with(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }

    /// The sum of two mixture components (log-sum-exp). Each must already include its prior weight.
    #[must_use]
    pub fn sum_with(self, other: Self) -> Self {
        Self(self.0.max(other.0) + log2(1.0 + exp2(-(self.0 - other.0).abs())))
    }

    /// Whether the e-value reaches [`DETECTION_THRESHOLD_BITS`].
    pub fn is_significant(self) -> bool {
        self.0 >= DETECTION_THRESHOLD_BITS
    }

    /// The unrounded value, which may be negative. Use it for comparisons, not for display.
    pub fn log2_e_value(self) -> f64 {
        self.0
    }

    /// The evidence to display, in bits: rounded down to one decimal, and clamped at zero.
    pub fn rounded_bits(self) -> f64 {
        if self.0 > 0.0 { floor(self.0 * 10.0) / 10.0 } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn corrections_compose_without_intermediate_rounding() {
        assert_eq!(LogEValue::new(50.0).correct_for(3).correct_for(3).correct_for(3).rounded_bits(), 45.2);
        assert_eq!(LogEValue::new(50.0).correct_for(27).rounded_bits(), 45.2);
        assert_eq!(LogEValue::new(3.0).correct_for(0).product_with(LogEValue::new(0.25)).rounded_bits(), 3.2);
        assert_eq!(LogEValue::new(3.0).correct_for(100).rounded_bits(), 0.0);
    }

    #[test]
    fn a_mixture_of_equal_components_equals_each_component() {
        assert_eq!(LogEValue::new(9.0).correct_for(2).sum_with(LogEValue::new(9.0).correct_for(2)).rounded_bits(), 9.0);
    }

    #[test]
    fn the_detection_threshold_is_inclusive() {
        assert!(LogEValue::new(33.0).correct_for(2).is_significant());
        assert!(!LogEValue::new(33.5).correct_for(3).is_significant());
    }
}
