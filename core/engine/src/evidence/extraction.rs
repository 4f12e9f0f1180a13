//! Extracts the message by iterative, decision-directed decoding: estimate the channel from the pilots, run the Viterbi
//! decoder, re-estimate the channel from the decoded codeword, and repeat.
//!
//! Pilot and payload bits are independent of the signature stream, so any number of decoding attempts is free. Only the
//! messages whose signature is tested count toward the Bonferroni correction.

use super::model_selection::{MixtureFit, ModelSelector};
use super::site_table::Observation;
use super::trials::{ObservationSubset, Trial, get_width_index};
use super::{KeyedObservations, LogEValue, Verification};
use crate::format::convolutional::{SoftSymbol, decode_payload, encode_bit};
use crate::format::mixture::MAX_EXTRACTION_CANDIDATES;
use crate::format::{Message, PayloadClass, SecretKey, payload};

const MAX_DECODING_ITERATIONS: usize = 3;
/// Decoding is skipped if the sum of squared reliabilities, which approximates the channel capacity, is below this
/// fraction of the payload length.
const MIN_CAPACITY_FRACTION: f64 = 0.75;
/// The minimum evidence of the tied mixture for its channel estimate to be distinguishable from noise.
const MIN_TIED_BITS: f64 = 3.0;

/// A decoded message, and the test of its signature.
struct DecodedMessage {
    message: Message,
    verification: Verification,
}

impl DecodedMessage {
    /// The e-value before the correction for [`MAX_EXTRACTION_CANDIDATES`].
    fn log2_e_value(&self) -> LogEValue {
        LogEValue::new(self.verification.fit.log2_e_value)
    }
}

impl KeyedObservations {
    /// Returns the decoded message with the highest e-value. The caller must correct it for
    /// [`MAX_EXTRACTION_CANDIDATES`] hypotheses.
    pub fn extract_message(&self, key: &SecretKey) -> Option<(Message, Verification)> {
        self.decode_best_message(key).map(|decoded| (decoded.message, decoded.verification))
    }

    fn decode_best_message(&self, key: &SecretKey) -> Option<DecodedMessage> {
        let mut decoded = Vec::new();
        for candidate in self.class_candidates().iter().filter(|candidate| candidate.class.byte_count > 0) {
            self.decode_iteratively(candidate.class, &candidate.fit, key, &mut decoded);
            if !is_search_finished(&decoded) && candidate.tied_fit.log2_e_value.rounded_bits() >= MIN_TIED_BITS {
                self.decode_iteratively(
                    candidate.class,
                    &self.estimate_tied_reliabilities(candidate),
                    key,
                    &mut decoded,
                );
            }
        }
        decoded.into_iter().next()
    }

    /// The e-value for the hypothesis that the module contains any mark of `key`. It mixes the pilots' e-value with
    /// that of an extracted message, which is far larger if decoding succeeds.
    pub fn test_key_presence(&self, key: &SecretKey) -> LogEValue {
        let pilot_term = self.test_pilots().correct_for(2);
        let decoded = (!pilot_term.is_significant()).then(|| self.decode_best_message(key)).flatten();
        decoded.map_or(pilot_term, |decoded| {
            pilot_term.sum_with(decoded.log2_e_value().correct_for(2 * MAX_EXTRACTION_CANDIDATES))
        })
    }

    /// Adds each new message to `decoded`, which stays sorted by descending e-value.
    fn decode_iteratively(
        &self,
        class: PayloadClass,
        initial_fit: &MixtureFit,
        key: &SecretKey,
        decoded: &mut Vec<DecodedMessage>,
    ) {
        let (payload_length, mut refined_fit) = (8 * class.byte_count, None);
        let observations = || self.by_width[usize::from(get_width_index(class.width)) + 1..].iter().flatten();
        for _ in 0..MAX_DECODING_ITERATIONS {
            let fit: &MixtureFit = refined_fit.as_ref().unwrap_or(initial_fit);
            let symbols = || {
                observations().map(|observation| SoftSymbol {
                    keyed_bits: observation.keyed_bits,
                    bit: observation.bit(),
                    reliability: fit.reliability(observation),
                })
            };
            let estimate_capacity = || symbols().map(|symbol| symbol.reliability * symbol.reliability).sum::<f64>();
            if is_search_finished(decoded) || estimate_capacity() < MIN_CAPACITY_FRACTION * payload_length as f64 {
                return;
            }
            let payload_bits = decode_payload(payload_length, symbols());
            if let Some(message) = payload::decrypt_message(key, &payload_bits)
                && decoded.iter().all(|previous| previous.message != message)
            {
                decoded.push(DecodedMessage { verification: self.verify(&key.sign(&message)), message });
                decoded.sort_by(|left, right| {
                    right.log2_e_value().log2_e_value().total_cmp(&left.log2_e_value().log2_e_value())
                });
            }
            if !is_search_finished(decoded) {
                // Most bits of an incorrect codeword are still correct, so it estimates the channel better than the
                // pilots.
                let compare_with_codeword = |observation: &Observation| {
                    Trial::new(observation, 0, encode_bit(&payload_bits, observation.keyed_bits))
                };
                let trials: Vec<Trial> =
                    self.pilot_trials(class).chain(observations().map(compare_with_codeword)).collect();
                refined_fit =
                    Some(ModelSelector::new(&trials, ObservationSubset::SINGLE_WIDTH, self.function_count).fit());
            }
        }
    }
}

/// Whether the best message is significant, or the maximum number of messages has been tested.
fn is_search_finished(decoded: &[DecodedMessage]) -> bool {
    decoded.len() == MAX_EXTRACTION_CANDIDATES
        || decoded
            .first()
            .is_some_and(|best| best.log2_e_value().correct_for(MAX_EXTRACTION_CANDIDATES).is_significant())
}
