//! Estimates the false-positive rate: verifies absent marks, and counts how often the evidence reaches each threshold.

use rayon::prelude::*;
use wasmtint_core::{EmbedOptions, SecretKey, embed};
use wasmtint_engine::evidence::KeyedObservations;
use wasmtint_engine::module::Module;
use wasmtint_engine::scan::ModuleSites;

use crate::{create_message, create_test_key, embed_message, read_corpus_module, read_sample};

/// The highest threshold that is counted.
pub const MAX_THRESHOLD_BITS: usize = 16;
const MESSAGES_PER_KEY: usize = 50;

/// The relation of the suspect to the absent mark.
#[derive(Clone, Copy, Debug)]
pub enum NullHypothesis {
    /// The suspect has no mark.
    Unmarked,
    /// The suspect has the same message under another key.
    OtherKey,
    /// The suspect has a mark of the same key, for a message that differs in its last digits.
    SimilarMessage,
}

impl NullHypothesis {
    /// All variants.
    pub const ALL: [Self; 3] = [Self::Unmarked, Self::OtherKey, Self::SimilarMessage];
}

/// Runs at least `min_trials` trials. Returns their number, and for each threshold the number that reach it.
pub fn count_false_positives(
    hypothesis: NullHypothesis,
    min_trials: usize,
) -> (usize, [usize; MAX_THRESHOLD_BITS + 1]) {
    let originals = [read_corpus_module("mappings"), read_corpus_module("png"), read_sample()];
    let other_key_copies = originals.each_ref().map(|original| embed_message(original, 1, "customer-0").module);
    let run_trials_for_key = |key_index: usize| {
        let mut seed = [hypothesis as u8; 32];
        seed[..8].copy_from_slice(&(key_index as u64).to_le_bytes());
        let (key, module_index) = (SecretKey::from_seed(&seed), key_index % originals.len());
        assert_ne!(key.public_key(), create_test_key(1).public_key());
        let options = EmbedOptions { payload: !key_index.is_multiple_of(4), ..EmbedOptions::default() };
        let (suspect, first_recipient) = match hypothesis {
            NullHypothesis::Unmarked => (originals[module_index].clone(), 0),
            NullHypothesis::OtherKey => (other_key_copies[module_index].clone(), 0),
            NullHypothesis::SimilarMessage => {
                (embed(&originals[module_index], &key, &create_message("copy-00"), &options).unwrap().module, 1)
            }
        };
        let observations = KeyedObservations::new(
            &ModuleSites::new(&Module::parse(&suspect).unwrap()).unwrap().build_site_table(),
            &key.layout_key(),
        );
        let prefix = if first_recipient == 0 { "customer-" } else { "copy-0" };
        let verify_recipient =
            |customer| observations.verify(&key.sign(&create_message(&format!("{prefix}{customer}")))).fit.log2_e_value;
        (first_recipient..first_recipient + MESSAGES_PER_KEY).map(verify_recipient).collect::<Vec<f64>>()
    };
    let bits: Vec<f64> =
        (0..min_trials.div_ceil(MESSAGES_PER_KEY)).into_par_iter().flat_map_iter(run_trials_for_key).collect();
    (bits.len(), std::array::from_fn(|threshold| bits.iter().filter(|&&bits| bits >= threshold as f64).count()))
}

/// Whether `count` out of `trial_count` is at most the fraction 2^-`bits`, within three standard errors.
pub fn is_within_bound(bits: usize, count: usize, trial_count: usize) -> bool {
    let expected = trial_count as f64 / f64::from(1 << bits);
    count as f64 <= expected + 3.0 * expected.sqrt() + 1.0
}
