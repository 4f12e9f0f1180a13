//! The result of a hypothesis test for one mark: the verdict, the e-value, and its breakdown by carrier and function.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::carrier::Carrier;
use crate::data::DataEvidence;
use crate::evidence::{LogEValue, Verification};
use crate::format::mixture::CODE_AND_DATA_PRIORS;
use crate::format::{Channel, Message};

/// Whether the evidence reaches [`DETECTION_THRESHOLD_BITS`](crate::evidence::DETECTION_THRESHOLD_BITS).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The null hypothesis is rejected: the suspect derives from the marked copy.
    Found,
    /// The test is inconclusive. The suspect may still derive from the marked copy.
    NotFound,
}

/// One carrier's evidence, under the hypothesis that the whole module is marked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct CarrierEvidence {
    /// The estimated number of signature sites that the mark selects.
    pub sites: usize,
    /// log2 of the e-value of those sites.
    pub evidence_bits: f64,
}

/// The outcomes of the selected signature sites in one function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FunctionAgreement {
    /// The number of observations that equal their target bit.
    pub agreeing: u32,
    /// The number of observations that differ from their target bit.
    pub disagreeing: u32,
}

/// The result of testing a module for a mark.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Detection {
    /// Whether the mark was found.
    pub verdict: Verdict,
    /// log2 of the e-value, rounded down to one decimal and clamped at zero. An unrelated module reaches `b` bits with
    /// probability at most 2^-b.
    pub evidence_bits: f64,
    /// The mark's message, if the mark was found.
    pub message: Option<Message>,
    /// The evidence by carrier.
    pub carriers: BTreeMap<Carrier, CarrierEvidence>,
    /// The outcomes by index among the defined functions, up to the last function with a selected site.
    #[serde(skip)]
    pub function_agreement: Vec<FunctionAgreement>,
    /// The unrounded e-value.
    #[serde(skip)]
    pub log2_e_value: LogEValue,
}

impl Detection {
    /// Whether the mark was found.
    pub fn is_found(&self) -> bool {
        self.verdict == Verdict::Found
    }

    /// The bound on the false-positive probability, as text such as "at most 1 in 4 billion".
    pub fn odds(&self) -> String {
        format_odds(self.evidence_bits)
    }

    /// Applies the Bonferroni correction for selecting the best of `hypothesis_count` hypotheses.
    #[must_use]
    pub fn correct_for(self, hypothesis_count: usize) -> Self {
        let log2_e_value = self.log2_e_value.correct_for(hypothesis_count);
        self.with_e_value(log2_e_value)
    }

    /// Applies a weighted Bonferroni correction. The prior weights of all hypotheses must sum to at most 1.
    #[must_use]
    pub fn weighted_by(self, prior_weight: f64) -> Self {
        let log2_e_value = self.log2_e_value.weighted_by(prior_weight);
        self.with_e_value(log2_e_value)
    }

    /// The result for the code alone, where `verification` tested the mark of `message`.
    #[doc(hidden)]
    pub(crate) fn from_verification(message: &Message, verification: &Verification) -> Self {
        let mut detection = Self { message: Some(message.clone()), ..Self::not_found() };
        for (channel, evidence) in Channel::ALL.into_iter().zip(verification.fit.channels) {
            let carrier = detection.carriers.entry(Carrier::from_channel(channel)).or_default();
            carrier.sites += evidence.observation_count;
            carrier.evidence_bits += evidence.log2_e_value;
        }
        for carrier in detection.carriers.values_mut() {
            carrier.evidence_bits = LogEValue::new(carrier.evidence_bits).rounded_bits();
        }
        for (function_index, agrees) in verification.selected_outcomes() {
            if detection.function_agreement.len() <= function_index as usize {
                detection.function_agreement.resize(function_index as usize + 1, FunctionAgreement::default());
            }
            let outcomes = &mut detection.function_agreement[function_index as usize];
            *(if agrees { &mut outcomes.agreeing } else { &mut outcomes.disagreeing }) += 1;
        }
        detection.with_e_value(LogEValue::new(verification.fit.log2_e_value))
    }

    /// Mixes this result for the code with the data's e-value for the mark of `message`. Data without sites leaves the
    /// result unchanged, which is valid because the number of sites is independent of the signature.
    #[doc(hidden)]
    #[must_use]
    pub fn with_data_evidence(mut self, message: &Message, data_evidence: DataEvidence) -> Self {
        if data_evidence.site_count == 0 {
            return self;
        }
        let [code_prior, joint_prior, data_prior] = CODE_AND_DATA_PRIORS;
        let (code, data) = (self.log2_e_value, LogEValue::new(data_evidence.log2_e_value));
        self.carriers.insert(
            Carrier::Data,
            CarrierEvidence { sites: data_evidence.site_count, evidence_bits: data.rounded_bits() },
        );
        self.message = Some(message.clone());
        self.with_e_value(
            code.weighted_by(code_prior)
                .sum_with(code.product_with(data).weighted_by(joint_prior))
                .sum_with(data.weighted_by(data_prior)),
        )
    }

    /// The result with an e-value of 1.
    pub(super) fn not_found() -> Self {
        let carriers = Carrier::ALL.into_iter().chain([Carrier::Data]);
        Self {
            verdict: Verdict::NotFound,
            evidence_bits: 0.0,
            message: None,
            carriers: carriers.map(|carrier| (carrier, CarrierEvidence::default())).collect(),
            function_agreement: Vec::new(),
            log2_e_value: LogEValue::default(),
        }
    }

    fn with_e_value(self, log2_e_value: LogEValue) -> Self {
        let verdict = if log2_e_value.is_significant() { Verdict::Found } else { Verdict::NotFound };
        Self {
            verdict,
            evidence_bits: log2_e_value.rounded_bits(),
            log2_e_value,
            message: self.message.filter(|_| verdict == Verdict::Found),
            ..self
        }
    }
}

/// Formats the false-positive bound 2^-`evidence_bits` as odds, such as "at most 1 in 4 billion".
pub fn format_odds(evidence_bits: f64) -> String {
    let log10_odds = evidence_bits * std::f64::consts::LOG10_2;
    if evidence_bits < 1.0 {
        return "about even, or better".into();
    }
    let Some(unit) = ["", " thousand", " million", " billion", " trillion"].get(log10_odds as usize / 3) else {
        return format!("less than 1 in 10^{}", log10_odds as u64);
    };
    format!("at most 1 in {}{unit}", libm::exp2(evidence_bits) as u64 / 1000_u64.pow(log10_odds as u32 / 3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_correction_below_the_threshold_withdraws_the_verdict_and_the_message() {
        let message = Some(Message::new("acme").unwrap());
        let detection =
            Detection { message: message.clone(), ..Detection::not_found() }.with_e_value(LogEValue::new(34.0));
        let [significant, insignificant] =
            [4, 8].map(|hypothesis_count| detection.clone().correct_for(hypothesis_count));
        assert_eq!(
            (significant.verdict, significant.evidence_bits, significant.message),
            (Verdict::Found, 32.0, message)
        );
        assert_eq!(
            (insignificant.verdict, insignificant.evidence_bits, insignificant.message),
            (Verdict::NotFound, 31.0, None)
        );
    }
}
