//! Detects a data mark: finds high-scoring segments of sites, and computes their e-value for a mark.
//!
//! A *high-scoring segment* is a range of the input in which sites are much denser than under the null hypothesis. The
//! search is a running log-likelihood ratio with an X-drop cutoff, as in BLAST. It depends only on the bytes and the
//! layout key. Under the null hypothesis a mark's target symbols are independent of both, so selecting the segments
//! needs no multiple-testing correction, and the time to test a mark does not depend on the input's size.

use std::cmp::Reverse;

use libm::{exp2, log2};

use crate::format::Mark;
use crate::format::data::{
    COMPONENT_COUNT, DataSite, GearTable, LIKELIHOOD_RATIOS, MAX_SEGMENT_SITES, MAX_SEGMENTS, MIN_SEGMENT_SCORE,
    RollingHasher, SCORE_PER_BIT, SEGMENT_X_DROP, SITE_SCORE, TargetSymbols,
};

/// A likelihood ratio is between 2^-5 and 2^8, so a product of this many is within the range of `f64`.
const MAX_PRODUCT_LENGTH: usize = 120;

/// The evidence for one mark in a memory image.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct DataEvidence {
    /// log2 of an e-value that is independent of the code's e-value. It is 0 if there are no sites, and far below 0
    /// if the data was permuted for another mark.
    pub log2_e_value: f64,
    /// The number of sites that were tested.
    pub site_count: usize,
}

/// The sites of one layout key in a memory image. Any number of marks can be tested against them.
#[derive(Clone, Default)]
pub struct DataSites {
    /// The sorted sites of each high-scoring segment, followed by their union if there are several.
    site_sets: Vec<Vec<DataSite>>,
    /// The score of each high-scoring segment, in descending order.
    scores: Vec<i64>,
}

impl DataSites {
    pub(super) fn find<'a>(gear_table: &GearTable, chunks: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut finder = SegmentFinder::default();
        // A periodic table would repeat one site and appear dense, so a direct-mapped cache filters repetitions.
        let (mut recent_sites, mut hasher) = ([None; 64], RollingHasher::default());
        for chunk in chunks {
            hasher.update(gear_table, chunk, |site, delta_count| {
                if recent_sites[site.slot() % recent_sites.len()].replace(site) != Some(site) {
                    finder.add_site(site, delta_count);
                }
            });
        }
        finder.close_segment();

        let scores = finder.segments.iter().map(|segment| segment.score).collect();
        let mut site_sets: Vec<_> = finder.segments.into_iter().map(|segment| segment.sites).collect();
        if site_sets.len() > 1 {
            site_sets.push(sort_and_deduplicate(site_sets.concat()));
        }
        Self { site_sets, scores }
    }

    /// Whether there is no high-scoring segment, as in nearly all data that was not permuted with this key.
    pub fn is_empty(&self) -> bool {
        self.site_sets.is_empty()
    }

    /// The log2 likelihood ratio of the best segment, which suggests a mark of this key for any recipient. It is not
    /// corrected for the input's size, so it is not an e-value.
    pub fn presence_bits(&self) -> f64 {
        self.foreign_presence(None)
    }

    /// Like [`DataSites::presence_bits`], but ignores the segments whose e-value for `mark` is at least 1.
    pub fn foreign_presence(&self, mark: Option<&Mark>) -> f64 {
        let targets = mark.map(TargetSymbols::new);
        let is_foreign = |sites| targets.as_ref().is_none_or(|targets| compute_log2_e_value(sites, targets) < 0.0);
        let best = self.site_sets.iter().zip(&self.scores).find(|(sites, _)| is_foreign(sites));
        best.map_or(0.0, |(_, &score)| score as f64 / SCORE_PER_BIT as f64)
    }

    /// Computes the evidence for `mark`, whose layout key must be that of the sites. It takes a few microseconds.
    pub fn compute_evidence(&self, mark: &Mark) -> DataEvidence {
        let Some((union, segments)) = self.site_sets.split_last() else { return DataEvidence::default() };
        let targets = &TargetSymbols::new(mark);
        let union_bits = compute_log2_e_value(union, targets);
        let log2_e_value = if segments.is_empty() {
            union_bits
        } else {
            // A segment may belong to another copy, so half of the mixture weight is on the individual segments.
            let segment_bits: Vec<f64> = segments.iter().map(|sites| compute_log2_e_value(sites, targets)).collect();
            log2_mean_exp2(&[union_bits, log2_mean_exp2(&segment_bits)])
        };
        DataEvidence { log2_e_value, site_count: union.len() }
    }
}

/// Returns log2 of the mean likelihood ratio of the mixture components. Sites of one slot are compared with the same
/// target symbol and are not independent, so their ratios are averaged. The slots are multiplied.
fn compute_log2_e_value(sites: &[DataSite], targets: &TargetSymbols) -> f64 {
    let (mut log2_products, mut products) = ([0.0; COMPONENT_COUNT], [1.0; COMPONENT_COUNT]);
    for (slot_count, slot_sites) in (1..).zip(sites.chunk_by(|left, right| left.slot() == right.slot())) {
        let mut sums = [0.0; COMPONENT_COUNT];
        for site in slot_sites {
            let ratios = LIKELIHOOD_RATIOS[site.matching_prefix_length(targets)];
            sums = std::array::from_fn(|component| sums[component] + ratios[component]);
        }
        let weight = 1.0 / slot_sites.len() as f64;
        products = std::array::from_fn(|component| products[component] * (sums[component] * weight));
        if slot_count % MAX_PRODUCT_LENGTH == 0 {
            log2_products = std::array::from_fn(|component| log2_products[component] + log2(products[component]));
            products = [1.0; COMPONENT_COUNT];
        }
    }
    log2_mean_exp2(&std::array::from_fn::<_, COMPONENT_COUNT, _>(|component| {
        log2_products[component] + log2(products[component])
    }))
}

/// Returns `log2(mean(2^term))` without overflow.
fn log2_mean_exp2(terms: &[f64]) -> f64 {
    let max_term = terms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    max_term + log2(terms.iter().map(|term| exp2(term - max_term)).sum::<f64>() / terms.len() as f64)
}

fn sort_and_deduplicate(mut sites: Vec<DataSite>) -> Vec<DataSite> {
    sites.sort_unstable();
    sites.dedup();
    sites
}

struct HighScoringSegment {
    score: i64,
    sites: Vec<DataSite>,
}

#[derive(Default)]
struct SegmentFinder {
    /// The best closed segments, by descending score.
    segments: Vec<HighScoringSegment>,
    open_sites: Vec<DataSite>,
    score: i64,
    max_score: i64,
    /// The length of the prefix of `open_sites` that has `max_score`.
    best_prefix_length: usize,
    /// The number of byte deltas up to the previous site.
    delta_count: i64,
}

impl SegmentFinder {
    fn add_site(&mut self, site: DataSite, delta_count: i64) {
        self.score -= delta_count - self.delta_count;
        self.delta_count = delta_count;
        if self.score <= 0 || self.score < self.max_score - SEGMENT_X_DROP || self.open_sites.len() == MAX_SEGMENT_SITES
        {
            self.close_segment();
        }
        self.open_sites.push(site);
        self.score += SITE_SCORE;
        if self.score > self.max_score {
            (self.max_score, self.best_prefix_length) = (self.score, self.open_sites.len());
        }
    }

    fn close_segment(&mut self) {
        if self.max_score >= MIN_SEGMENT_SCORE {
            let sites = sort_and_deduplicate(self.open_sites[..self.best_prefix_length].to_vec());
            // A memory dump may contain the same data twice.
            if self.segments.iter().all(|segment| segment.sites != sites) {
                self.segments.push(HighScoringSegment { score: self.max_score, sites });
                self.segments.sort_by_key(|segment| Reverse(segment.score));
                self.segments.truncate(MAX_SEGMENTS);
            }
        }
        self.open_sites.clear();
        (self.score, self.max_score) = (0, 0);
    }
}
