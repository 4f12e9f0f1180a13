//! Builds the detectors for one module or range of raw bytes.
//!
//! Detection is *blind* when site IDs are computed from the suspect alone, and *informed* when the suspect is aligned
//! with an original and takes that original's site IDs. The reported e-value is the maximum over the blind detection and
//! all informed detections, with a Bonferroni correction for their number.

use std::cmp::Reverse;

use wasmtint_engine::align::{Alignment, ConstraintEdge, IndexedSuspect};
use wasmtint_engine::data::MemoryImage;
use wasmtint_engine::detect::Detector;
use wasmtint_engine::evidence::{KeyedObservations, LogEValue, SiteTable};
use wasmtint_engine::format::{Layout, LayoutKey, Site};
use wasmtint_engine::scan::ModuleSites;

use super::file_scan::{ScanError, ScanInput};
use super::original::OriginalRelease;
use super::{ExamineError, ExaminedContent};
use crate::{Detection, Mark};

/// A module or a range of raw bytes whose sites have been collected.
pub(super) struct AnalyzedInput<'a> {
    pub bytes: &'a [u8],
    is_module: bool,
    /// Indexed by layout key.
    pub detectors: Vec<DetectorSet>,
    /// Indexed by original. Empty for raw bytes.
    alignments: Vec<AlignedSites<'a>>,
}

/// The sites of a suspect module under the site IDs of one original.
struct AlignedSites<'a> {
    alignment: Alignment<'a>,
    site_table: SiteTable,
}

/// The detectors of one input under one layout key.
pub(super) struct DetectorSet {
    pub blind: Detector,
    /// Indexed by original. Empty for raw bytes.
    pub informed: Vec<Detector>,
}

impl DetectorSet {
    /// Tests `mark` blind, and with each original whose index satisfies `is_applicable`.
    pub fn verify(&self, mark: &Mark, is_applicable: impl Fn(usize) -> bool) -> CombinedDetection {
        let applicable = self.informed.iter().enumerate().filter(|(index, _)| is_applicable(*index));
        CombinedDetection::new(
            self.blind.verify(mark),
            applicable.map(|(index, detector)| (index, detector.verify(mark))),
        )
    }
}

/// The strongest of a blind detection and any number of informed detections.
pub(super) struct CombinedDetection {
    /// Corrected for the number of detections that were combined.
    pub detection: Detection,
    /// The e-value of the blind detection, if an original was used.
    pub blind_evidence: Option<LogEValue>,
    /// The index of the original that gave the strongest informed detection.
    pub original_index: Option<usize>,
}

impl CombinedDetection {
    /// `informed` pairs the index of each original with its detection.
    pub fn new(blind: Detection, informed: impl Iterator<Item = (usize, Detection)>) -> Self {
        let informed: Vec<_> = informed.collect();
        let (hypothesis_count, blind_evidence) = (1 + informed.len(), blind.log2_e_value);
        let strongest = informed
            .into_iter()
            .reduce(|best, next| if next.1.log2_e_value > best.1.log2_e_value { next } else { best });
        let Some((original_index, informed)) = strongest else {
            return Self { detection: blind, blind_evidence: None, original_index: None };
        };
        let detection = if informed.log2_e_value >= blind.log2_e_value { informed } else { blind };
        Self {
            detection: detection.correct_for(hypothesis_count),
            blind_evidence: Some(blind_evidence),
            original_index: Some(original_index),
        }
    }

    /// Applies a weighted Bonferroni correction. The weights of all hypotheses must sum to at most 1.
    pub fn weighted_by(self, weight: f64) -> Self {
        let blind_evidence = self.blind_evidence.map(|evidence| evidence.weighted_by(weight));
        Self { detection: self.detection.weighted_by(weight), blind_evidence, ..self }
    }

    /// Applies a Bonferroni correction for `hypothesis_count` equally weighted hypotheses.
    pub fn correct_for(self, hypothesis_count: usize) -> Self {
        let blind_evidence = self.blind_evidence.map(|evidence| evidence.correct_for(hypothesis_count));
        Self { detection: self.detection.correct_for(hypothesis_count), blind_evidence, ..self }
    }
}

impl AnalyzedInput<'_> {
    /// Builds the detectors of `input` for each of `layout_keys`, and passes the result to `visit`.
    pub fn analyze<T>(
        input: ScanInput<'_>,
        originals: &[OriginalRelease],
        layout_keys: &[&LayoutKey],
        visit: impl FnOnce(&AnalyzedInput<'_>) -> T,
    ) -> Result<T, ScanError> {
        let (site_table, alignments) = match input {
            ScanInput::RawBytes(_) => (SiteTable::new(&[]), Vec::new()),
            ScanInput::Module(module) if originals.is_empty() => {
                (ModuleSites::new(module)?.build_site_table(), Vec::new())
            }
            ScanInput::Module(module) => {
                let (suspect, site_table) = IndexedSuspect::with_site_table(module)?;
                let alignments = originals.iter().map(|original| AlignedSites::new(original, &suspect));
                (site_table, alignments.collect::<Result<_, _>>()?)
            }
        };
        let (bytes, memory) = match input {
            ScanInput::RawBytes(bytes) => (bytes, MemoryImage::from_bytes(bytes)),
            ScanInput::Module(module) => (module.bytes, MemoryImage::from_module(module.bytes)),
        };
        let build_detectors = |&key: &&LayoutKey| {
            let blind = Detector::new(&site_table, &memory, key);
            let informed = alignments.iter().map(|aligned| Detector {
                code: KeyedObservations::new(&aligned.site_table, key),
                data: blind.data.clone(),
            });
            DetectorSet { informed: informed.collect(), blind }
        };
        let detectors = layout_keys.iter().map(build_detectors).collect();
        Ok(visit(&AnalyzedInput { bytes, is_module: matches!(input, ScanInput::Module(_)), detectors, alignments }))
    }

    /// Whether the input can contain a mark. Raw bytes rarely do. The answer is independent of every mark's signature,
    /// so skipping inputs without sites needs no correction.
    pub fn has_sites(&self) -> bool {
        self.is_module || self.detectors.iter().any(|detectors| !detectors.blind.data.is_empty())
    }

    /// Returns the constraint edges at the sites that `mark` is estimated to use. `mark` must have the first layout key,
    /// and must have been detected with the original at `original_index`.
    pub fn recover_constraint_edges(&self, original_index: usize, mark: &Mark) -> Vec<ConstraintEdge> {
        let AlignedSites { alignment, site_table } = &self.alignments[original_index];
        let layout = Layout::new(&mark.layout_key);
        let verification = self.detectors[0].informed[original_index].code.verify(mark);
        alignment.constraint_edges(|site: &Site| {
            verification.role_if_selected(&layout, site, site_table.occurrence_count(site)).is_some()
        })
    }

    pub fn to_examined_content(&self) -> ExaminedContent {
        let closest =
            self.alignments.iter().enumerate().min_by_key(|(_, aligned)| Reverse(aligned.alignment.matched_bytes()));
        ExaminedContent {
            bytes: if self.has_sites() { self.bytes.into() } else { Vec::new() },
            is_module: self.is_module,
            original_index: closest.map(|(index, _)| index),
            comparison: closest.map(|(_, aligned)| aligned.alignment.to_comparison(&[])),
        }
    }
}

impl<'a> AlignedSites<'a> {
    /// Aligns `suspect` with the module of `release` that matches the most bytes. That selection is independent of every
    /// mark, so it needs no correction.
    fn new(release: &'a OriginalRelease, suspect: &IndexedSuspect<'a>) -> Result<Self, ExamineError> {
        let candidates = release.modules.iter().map(|module| {
            module.original().align(suspect).map(|(alignment, site_table)| Self { alignment, site_table })
        });
        candidates
            .reduce(|best, next| match (best, next) {
                (Ok(best), Ok(next)) if next.alignment.matched_bytes() > best.alignment.matched_bytes() => Ok(next),
                (Err(_), Ok(next)) => Ok(next),
                (best, _) => best,
            })
            .expect("an original release has at least one module")
            .map_err(|error| ExamineError::unreadable(&release.metadata.name, error))
    }
}
