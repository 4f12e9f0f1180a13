//! Tests any number of marks with the same layout key against a module's code and data.

use std::borrow::Borrow;

use rayon::prelude::*;

use super::Detection;
use crate::data::{DataSites, MemoryImage};
use crate::evidence::{KeyedObservations, LogEValue, SiteTable, Verification};
use crate::format::mixture::MAX_EXTRACTION_CANDIDATES;
use crate::format::{LayoutKey, Mark, SecretKey};

/// The data evidence from which the prefilter shortlists a mark, regardless of the code.
const MIN_SHORTLIST_DATA_BITS: f64 = 6.0;
/// The Bonferroni factor for the position of a high-scoring segment: roughly the number of positions in a large file.
const SEGMENT_HYPOTHESIS_COUNT: usize = 1 << 24;

/// The observations of a module's code and data under one layout key.
///
/// This is an engine primitive. It does not check whether a mark was inherited, so it must not be used to attribute a
/// leak to a recipient.
pub struct Detector {
    pub code: KeyedObservations,
    pub data: DataSites,
}

impl Detector {
    /// Applies `key` to the code's `site_table`, and scans `memory` for data sites.
    pub fn new(site_table: &SiteTable, memory: &MemoryImage<'_>, key: &LayoutKey) -> Self {
        let (code, data) = rayon::join(|| KeyedObservations::new(site_table, key), || memory.find_sites(key));
        Self { code, data }
    }

    /// Tests `mark`, whose layout key must be the detector's.
    pub fn verify(&self, mark: &Mark) -> Detection {
        self.combine_with_data(mark, &self.code.verify(mark))
    }

    /// Decodes a message from the code, which alone carries a payload, and tests its mark against both code and data.
    pub fn extract(&self, key: &SecretKey) -> Detection {
        self.code.extract_message(key).map_or_else(Detection::not_found, |(message, verification)| {
            self.combine_with_data(&key.sign(&message), &verification).correct_for(MAX_EXTRACTION_CANDIDATES)
        })
    }

    /// The e-value for the hypothesis that the module contains any mark of the layout key.
    pub fn test_presence(&self) -> LogEValue {
        let code = self.code.test_pilots();
        if self.data.is_empty() {
            return code;
        }
        code.correct_for(2)
            .sum_with(LogEValue::new(self.data.presence_bits()).correct_for(2 * SEGMENT_HYPOTHESIS_COUNT))
    }

    /// The indices of the `marks` whose evidence may reach `threshold_bits` after the Bonferroni correction for
    /// `hypothesis_count`. A long search of the code ends once it has found a mark and `can_stop_early` returns true.
    pub fn prefilter(
        &self,
        marks: &[impl Borrow<Mark> + Sync],
        hypothesis_count: usize,
        threshold_bits: f64,
        can_stop_early: impl Fn() -> bool,
    ) -> Vec<usize> {
        let mut shortlist = self.code.prefilter(marks, hypothesis_count, threshold_bits, can_stop_early);
        if !self.data.is_empty() {
            let has_data_evidence = |&index: &usize| {
                self.data.compute_evidence(marks[index].borrow()).log2_e_value >= MIN_SHORTLIST_DATA_BITS
            };
            shortlist.par_extend((0..marks.len()).into_par_iter().filter(has_data_evidence));
            shortlist.sort_unstable();
            shortlist.dedup();
        }
        shortlist
    }

    fn combine_with_data(&self, mark: &Mark, verification: &Verification) -> Detection {
        Detection::from_verification(&mark.message, verification)
            .with_data_evidence(&mark.message, self.data.compute_evidence(mark))
    }
}
