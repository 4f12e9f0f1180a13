//! Builds suspects whose evidence is near the detection threshold, to test the detector's approximations on them.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasmtint_core::record::ModuleHash;
use wasmtint_core::{DETECTION_THRESHOLD_BITS, DebugMode, EmbedOptions, Embedder, Mark, SecretKey};
use wasmtint_engine::evidence::KeyedObservations;
use wasmtint_engine::module::Module;
use wasmtint_engine::scan::ModuleSites;

use crate::{create_message, create_test_key, read_corpus_module, run_wasm_opt};

/// The numbers of marks for which the prefilter is tested.
pub const LEDGER_SIZES: [usize; 3] = [10, 1000, 100_000];
/// The number of marks that no copy has.
const ABSENT_MARK_COUNT: usize = 30;

/// Which functions of the first copy a suspect retains, and where its other functions come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Splicing {
    /// One contiguous range among unmarked functions, as after merging or dead code elimination.
    OneRange,
    /// Five contiguous ranges among unmarked functions.
    SeveralRanges,
    /// Randomly selected functions among unmarked functions.
    RandomFunctions,
    /// Randomly selected functions among those of the second copy.
    RandomFunctionsInOtherCopy,
    /// One contiguous range among the functions of the second copy.
    OneRangeInOtherCopy,
}

impl Splicing {
    /// All variants.
    pub const ALL: [Self; 5] = [
        Self::OneRange,
        Self::SeveralRanges,
        Self::RandomFunctions,
        Self::RandomFunctionsInOtherCopy,
        Self::OneRangeInOtherCopy,
    ];
}

/// A module and two marked copies of it.
pub struct WeakMarkFixture {
    key: SecretKey,
    original: Vec<u8>,
    copies: [Vec<u8>; 2],
    /// The marks of the two copies, followed by the absent marks.
    marks: Vec<Mark>,
    first_copy_bits: f64,
}

/// The results of the detectors for one suspect.
#[derive(Debug)]
pub struct TrialResult {
    /// The exact evidence for the first copy's mark.
    pub evidence_bits: f64,
    /// For each of [`LEDGER_SIZES`], whether that mark passes the prefilter.
    pub passes_prefilter: [bool; 3],
    /// For each of [`LEDGER_SIZES`], the fraction of the absent marks that pass the prefilter.
    pub absent_pass_rates: [f64; 3],
    /// The evidence that any mark of the key is present, which needs no ledger.
    pub presence_bits: f64,
    /// Whether extraction returns the first copy's message.
    pub is_extracted: bool,
}

impl TrialResult {
    /// The evidence above the threshold, after the Bonferroni correction for `LEDGER_SIZES[size_index]` marks.
    pub fn get_margin_bits(&self, size_index: usize) -> f64 {
        self.evidence_bits - DETECTION_THRESHOLD_BITS - (LEDGER_SIZES[size_index] as f64).log2()
    }
}

impl WeakMarkFixture {
    /// Marks the corpus module `name`, with message marks if `has_payload` is set and otherwise with copy marks.
    pub fn new(name: &str, key_index: u8, has_payload: bool, debug: DebugMode) -> Self {
        let (key, original) = (create_test_key(key_index), read_corpus_module(name));
        let sign_mark = |index| {
            let recipient = create_message(&format!("id{index}"));
            if has_payload { key.sign(&recipient) } else { key.sign_copy(&recipient, ModuleHash([0; 32])) }
        };
        let marks: Vec<Mark> = (0..2 + ABSENT_MARK_COUNT).map(sign_mark).collect();
        let options = EmbedOptions { debug, min_evidence: DETECTION_THRESHOLD_BITS, ..EmbedOptions::default() };
        let embedder = Embedder::new(&original, &key, &options).unwrap();
        let [first, second] = [&marks[0], &marks[1]]
            .map(|mark| if has_payload { embedder.embed(mark.message()) } else { embedder.embed_mark(mark) }.unwrap());
        drop(embedder);
        Self {
            key,
            original,
            first_copy_bits: first.detection.evidence_bits,
            copies: [first.module, second.module],
            marks,
        }
    }

    /// Builds a suspect that retains so few functions of the first copy that its evidence is near the threshold.
    pub fn build_suspect(&self, splicing: Splicing, seed: u64, is_optimized: bool) -> Vec<u8> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut draw_uniform = || f64::from(random.next_u32()) / 2_f64.powi(32);
        let (range_count, target_bits) = match splicing {
            Splicing::OneRange | Splicing::OneRangeInOtherCopy => (1, 220.0),
            Splicing::SeveralRanges => (5, 260.0),
            Splicing::RandomFunctions | Splicing::RandomFunctionsInOtherCopy => (0, 420.0),
        };
        let retained_fraction = ((0.25 + draw_uniform()) * target_bits / (self.first_copy_bits + 40.0)).min(1.0);
        let range_length = retained_fraction / f64::from(range_count.max(1));
        let range_starts: Vec<f64> = (0..range_count).map(|_| draw_uniform() * (1.0 - range_length)).collect();
        let is_in_other_copy = matches!(splicing, Splicing::RandomFunctionsInOtherCopy | Splicing::OneRangeInOtherCopy);
        let mut suspect = if is_in_other_copy { self.copies[1].clone() } else { self.original.clone() };
        let module = Module::parse(&self.original).unwrap();
        for function in &module.functions {
            let relative_offset =
                (function.body.start - module.functions[0].body.start) as f64 / module.code_bytes() as f64;
            let is_in_range =
                range_starts.iter().any(|&start| (start..start + range_length).contains(&relative_offset));
            if is_in_range || (range_count == 0 && draw_uniform() < retained_fraction) {
                suspect[function.body.clone()].copy_from_slice(&self.copies[0][function.body.clone()]);
            }
        }
        if is_optimized { run_wasm_opt(&suspect, &["-O3"]) } else { suspect }
    }

    /// The prefilter scores each mark independently, so a few marks represent a ledger of any size.
    pub fn run_detectors(&self, suspect: &[u8]) -> TrialResult {
        let site_table = ModuleSites::new(&Module::parse(suspect).unwrap()).unwrap().build_site_table();
        let observations = KeyedObservations::new(&site_table, &self.key.layout_key());
        let candidates =
            LEDGER_SIZES.map(|size| observations.prefilter(&self.marks, size, DETECTION_THRESHOLD_BITS, || false));
        let count_absent = |indices: Vec<usize>| indices.into_iter().filter(|&index| index >= 2).count();
        TrialResult {
            evidence_bits: observations.verify(&self.marks[0]).fit.log2_e_value,
            passes_prefilter: candidates.each_ref().map(|indices| indices.contains(&0)),
            absent_pass_rates: candidates.map(|indices| count_absent(indices) as f64 / ABSENT_MARK_COUNT as f64),
            presence_bits: observations.test_key_presence(&self.key).rounded_bits(),
            is_extracted: observations
                .extract_message(&self.key)
                .is_some_and(|(message, _)| message == *self.marks[0].message()),
        }
    }
}
