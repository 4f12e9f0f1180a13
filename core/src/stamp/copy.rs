//! An issued copy, and the measurements that every front end reports for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use wasmtint_engine::data::{Placement, may_support_data_mark};

use super::analyzed::{AnalyzedModule, AnalyzedRelease, MIN_DATA_MARK_BITS, ModuleRole};
use super::error::StampError;
use crate::contents::Contents;
use crate::record::Receipt;
use crate::remedy::{Diagnostics, Remedy};
use crate::{Carrier, CarrierEvidence, Detection, Embedder, MarkedModule, Message};

/// A marked copy and its receipt.
pub struct IssuedCopy {
    /// The file or directory to ship.
    pub contents: Contents,
    /// The copy's file name.
    pub name: String,
    /// The receipt. If the ledger already records the same mark and bytes, it is the oldest such receipt.
    pub receipt: Receipt,
    /// Whether the ledger already has the receipt.
    pub is_recorded: bool,
    /// The old and new address of each data object, or empty without `move_data`. As confidential as the release.
    pub objects: Vec<Placement>,
    pub(super) has_ledger: bool,
    pub(super) requested_label: Option<Message>,
    /// `None` for a package.
    pub(super) release_byte_count: Option<usize>,
    pub(super) build: Arc<AnalyzedRelease>,
    /// Parallel to the modules of `build`. The binaries have been moved into `contents`.
    pub(super) marked_modules: Vec<Option<MarkedModule>>,
}

/// The measurements of a copy.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct CopySummary {
    /// The recipient, or the message.
    pub message: Message,
    /// The label in the receipt, or `None` for a message mark.
    pub release: Option<String>,
    /// The evidence in the copy. For a package, the minimum over all marked modules.
    pub evidence_bits: f64,
    /// That evidence, by carrier.
    pub carriers: BTreeMap<Carrier, CarrierEvidence>,
    /// Whether the copy has no data mark, so that marking it again erases the mark.
    pub code_only: bool,
    /// The size of the copy.
    #[serde(rename = "bytes")]
    pub byte_count: usize,
    /// The number of functions in the marked modules.
    #[serde(rename = "functions")]
    pub function_count: usize,
    /// The number of functions that the code mark changed.
    #[serde(rename = "changed_functions")]
    pub changed_function_count: usize,
    /// The estimated number of bytes that the code mark adds after Brotli compression.
    pub estimated_growth_bytes: usize,
    /// Sentences on what limited the mark, and on what ships unmarked.
    pub notes: Vec<String>,
    /// The option changes that would lift those limits.
    pub remedies: Vec<Remedy>,
    /// The modules of a package. Empty for a bare module.
    pub modules: Vec<ModuleSummary>,
}

/// The evidence in one module of a package.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct ModuleSummary {
    /// Every member path at which the module occurs. The empty path denotes the package file itself.
    pub paths: Vec<String>,
    /// The evidence, or `None` if the module is unmarked because it is too small.
    pub evidence_bits: Option<f64>,
}

impl IssuedCopy {
    /// Returns the line to append to the ledger, with its line feed, or `None` if the ledger already has it.
    ///
    /// Also returns `None` for a copy from [`Stamper::new`](super::Stamper::new), which was not checked against a ledger.
    pub fn new_ledger_line(&self) -> Option<String> {
        (self.has_ledger && !self.is_recorded).then(|| self.format_ledger_line())
    }

    /// Formats the receipt with the copy's file name.
    pub(super) fn format_ledger_line(&self) -> String {
        self.receipt.clone().with_file(self.name.clone()).to_json()
    }

    /// Replaces the receipt by `existing`, the one that is already in the receipt file.
    ///
    /// # Errors
    ///
    /// Returns [`StampError::ReceiptConflict`] unless `existing` records the same mark and bytes.
    pub fn reuse_receipt(&mut self, existing: &Receipt) -> Result<(), StampError> {
        if !existing.is_for_same_copy(&self.receipt) {
            return Err(StampError::ReceiptConflict { recipient: existing.message().clone() });
        }
        self.receipt = existing.clone().without_file();
        Ok(())
    }

    /// Iterates over the marked modules and their embedders. The binaries have been moved into [`Self::contents`].
    pub fn modules(&self) -> impl Iterator<Item = (&Embedder<'static>, &MarkedModule)> {
        self.zip_modules().filter_map(|(module, marked)| module.embedder.as_ref().zip(marked))
    }

    /// Returns the result of verifying the marked module with the least evidence.
    pub fn detection(&self) -> &Detection {
        (self.modules().map(|(_, marked)| &marked.detection))
            .min_by(|left, right| left.evidence_bits.total_cmp(&right.evidence_bits))
            .expect("every build has a required module")
    }

    /// Returns the measurements that the command line and the npm package report as JSON.
    pub fn summary(&self) -> CopySummary {
        let sum_modules = |measure: fn(&MarkedModule) -> usize| self.modules().map(|(_, marked)| measure(marked)).sum();
        let summarize_module = |(module, marked): (&AnalyzedModule, Option<&MarkedModule>)| ModuleSummary {
            paths: module.paths.clone(),
            evidence_bits: marked.map(|marked| marked.detection.evidence_bits),
        };
        let mut remedies: Vec<_> = self.modules().flat_map(|(_, marked)| marked.remedies()).collect();
        remedies.dedup();
        CopySummary {
            message: self.receipt.message().clone(),
            release: self.receipt.release().map(Into::into),
            evidence_bits: self.detection().evidence_bits,
            carriers: self.detection().carriers.clone(),
            code_only: self.build.data_mark.is_none(),
            byte_count: self.contents.count_bytes(),
            function_count: sum_modules(|marked| marked.function_count),
            changed_function_count: sum_modules(|marked| marked.changed_function_count),
            estimated_growth_bytes: sum_modules(|marked| marked.estimated_growth_bytes),
            notes: self.collect_notes(),
            remedies,
            modules: self.zip_modules().filter(|_| self.build.package.is_some()).map(summarize_module).collect(),
        }
    }

    pub(super) fn find_min_required_bits(&self) -> f64 {
        (self.zip_modules().filter(|(module, _)| module.role == ModuleRole::Required))
            .filter_map(|(_, marked)| Some(marked?.detection.evidence_bits))
            .fold(f64::INFINITY, f64::min)
    }

    /// Pairs each module with its mark. A debug file has the mark of the module that it describes.
    fn zip_modules(&self) -> impl Iterator<Item = (&AnalyzedModule, Option<&MarkedModule>)> {
        self.build.modules.iter().enumerate().map(|(index, module)| match module.role {
            ModuleRole::DebugFile { module_index } => (module, self.marked_modules[module_index].as_ref()),
            ModuleRole::Required | ModuleRole::Optional => (module, self.marked_modules[index].as_ref()),
        })
    }

    /// Lists each distinct note once, prefixed with the paths that it applies to.
    fn collect_notes(&self) -> Vec<String> {
        let mut paths_by_note: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
        for (module, marked) in self.zip_modules() {
            let lacks_data_mark = self.build.data_mark.is_some() && module.data_bits < MIN_DATA_MARK_BITS;
            let limitation = match (module.role, marked) {
                (ModuleRole::DebugFile { .. }, _) => continue,
                (_, None) => Some("the module is too small to mark, and ships unchanged"),
                (ModuleRole::Optional, _) => Some("the module is marked, but the mark may not survive an optimizer"),
                _ => lacks_data_mark.then_some("the module has a code mark only, which marking it again erases"),
            };
            for note in marked.into_iter().flat_map(MarkedModule::notes).chain(limitation.map(Into::into)) {
                paths_by_note.entry(note).or_default().extend(module.paths.first().map(String::as_str));
            }
        }
        for path in self.build.package.iter().flat_map(|package| package.list_opaque_scripts()) {
            let note = "if the script embeds a module in a custom encoding, that module ships unmarked";
            paths_by_note.entry(note.into()).or_default().insert(path);
        }
        if let Some((recorded, requested)) =
            self.receipt.release().zip(self.requested_label.as_ref().map(Message::as_str))
            && recorded != requested
        {
            let note = format!(
                "the copy already has a receipt with the label \"{recorded}\", so \"{requested}\" is not recorded"
            );
            paths_by_note.entry(note).or_default();
        }
        let format_note = |(note, paths): (String, BTreeSet<&str>)| match Vec::from_iter(paths).join(", ") {
            paths if paths.is_empty() => note,
            paths => format!("{paths}: {note}"),
        };
        paths_by_note.into_iter().map(format_note).collect()
    }
}

impl AnalyzedRelease {
    /// Returns whether a required module may come from a linker that can emit relocations.
    pub fn may_support_data_mark(&self) -> bool {
        (self.modules.iter().filter(|module| module.role == ModuleRole::Required))
            .filter_map(|module| module.embedder.as_ref())
            .any(|embedder| may_support_data_mark(embedder.original_bytes()))
    }
}
