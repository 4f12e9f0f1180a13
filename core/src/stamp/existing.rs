//! Examines what already exists at a copy's path: whether it may be replaced, and what evidence it contains.

use std::fmt;
use std::sync::Mutex;

use wasmtint_engine::format::ModuleHash;

use super::analyzed::{MIN_DATA_MARK_BITS, MIN_MODULE_BYTES};
use super::copy::{CopySummary, IssuedCopy, ModuleSummary};
use super::error::StampError;
use super::release::{ModuleRef, Release, UnpackedRelease, WASM_MAGIC};
use super::secrets::SecretKind;
use super::stamper::Stamper;
use crate::contents::Contents;
use crate::input::{is_text_format, read_plain_module};
use crate::record::{MAX_KEY_BYTES, MAX_RECORD_BYTES, Receipt, is_key_file, is_receipt_file};
use crate::remedy::Remedy;
use crate::{Carrier, PublicKey, PublicKeyFile, Suspect};

/// A kind of file that cannot be regenerated, and that no output may therefore replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecordKind {
    /// A secret key of any algorithm, or a corrupt key.
    SecretKey,
    /// An Ed25519 public key.
    PublicKey,
    /// A receipt or a ledger.
    Receipts,
    /// A seal, or its list of leaf hashes.
    Seal,
    /// An RFC 3161 timestamp token.
    TimestampToken,
    /// A case.
    Case,
    /// An unmarked release that the ledger records.
    Release,
}

impl RecordKind {
    /// Classifies `file` by its contents. Only a zip archive must be passed whole: for other files, the first
    /// [`MAX_RECORD_BYTES`] are enough. The result is never [`RecordKind::Release`], which depends on a ledger.
    pub fn detect(file: &[u8]) -> Option<Self> {
        if file.starts_with(WASM_MAGIC) {
            return None;
        }
        if is_receipt_file(&file[..file.len().min(MAX_RECORD_BYTES)]) {
            return Some(Self::Receipts);
        }
        if file.len() <= MAX_KEY_BYTES && is_key_file(file) {
            return Some(if PublicKey::parse_all(file).is_ok() { Self::PublicKey } else { Self::SecretKey });
        }
        #[cfg(feature = "cases")]
        {
            use crate::classify::FileRole;
            match FileRole::detect(file) {
                FileRole::Receipt | FileRole::Ledger => return Some(Self::Receipts),
                FileRole::Seal | FileRole::LeafList => return Some(Self::Seal),
                FileRole::Token => return Some(Self::TimestampToken),
                FileRole::Case => return Some(Self::Case),
                _ => {}
            }
        }
        None
    }
}

impl fmt::Display for RecordKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::SecretKey => "a key",
            Self::PublicKey => "a public key",
            Self::Receipts => "a receipt or a ledger",
            Self::Seal => "a seal or its leaf hashes",
            Self::TimestampToken => "a timestamp token",
            Self::Case => "a case",
            Self::Release => "an unmarked release that the ledger records",
        })
    }
}

/// The measurements of one copy on disk that a batch reports.
pub(super) struct CopyEvidence {
    /// The label in the copy's receipt, or `None` for a message mark.
    pub label: Option<String>,
    /// The minimum over the marked modules.
    pub min_bits: f64,
    pub code_only: bool,
    pub modules: Vec<ModuleSummary>,
    pub notes: Vec<String>,
    pub remedies: Vec<Remedy>,
}

impl From<CopySummary> for CopyEvidence {
    fn from(CopySummary { release, evidence_bits, code_only, modules, notes, remedies, .. }: CopySummary) -> Self {
        Self { label: release, min_bits: evidence_bits, code_only, modules, notes, remedies }
    }
}

impl CopyEvidence {
    /// Measures the mark of `receipt` in `copy` by verifying each module.
    pub fn read_back(file_name: &str, copy: Contents, receipt: &Receipt) -> Result<Self, StampError> {
        let (copy, mark) = (Release::read(file_name, copy)?.unpack(&|_, _| ())?, receipt.mark());
        let mut code_only = true;
        let measure_module = |module: ModuleRef<'_>| {
            let is_analyzed = module.paths.is_empty() || module.binary.len() >= MIN_MODULE_BYTES;
            let suspect = is_analyzed.then(|| Suspect::read(module.binary).ok()).flatten();
            let detection = suspect.map(|suspect| suspect.verify(&mark)).filter(|detection| detection.is_found());
            let data = detection.as_ref().and_then(|detection| detection.carriers.get(&Carrier::Data));
            code_only &= data.is_none_or(|data| data.evidence_bits < MIN_DATA_MARK_BITS);
            ModuleSummary {
                paths: module.paths.into(),
                evidence_bits: detection.map(|detection| detection.evidence_bits),
            }
        };
        let mut modules: Vec<_> = copy.list_modules().into_iter().map(measure_module).collect();
        let min_bits = modules.iter().filter_map(|module| module.evidence_bits).reduce(f64::min).unwrap_or(0.0);
        if matches!(copy, UnpackedRelease::Module(_)) {
            modules.clear();
        }
        let label = receipt.release().map(Into::into);
        Ok(Self { label, min_bits, code_only, modules, notes: Vec::new(), remedies: Vec::new() })
    }

    pub fn count_unmarked_modules(&self) -> usize {
        self.modules.iter().filter(|module| module.evidence_bits.is_none()).count()
    }

    /// Returns whether both copies have the same evidence in each module. Paths are ignored: they may contain hashes.
    pub fn has_same_marks(&self, other: &Self) -> bool {
        let collect_bits = |copy: &Self| {
            let mut bits: Vec<_> = copy.modules.iter().filter_map(|module| module.evidence_bits).collect();
            bits.sort_by(f64::total_cmp);
            (copy.min_bits, bits)
        };
        collect_bits(self) == collect_bits(other)
    }
}

impl Stamper {
    /// Checks that writing `copy` over `existing` loses nothing but an earlier output.
    ///
    /// # Errors
    ///
    /// Returns an error if `existing` is a release that the ledger records, or a directory with files that `copy` lacks.
    pub fn check_replacement(&self, existing: &Contents, copy: &IssuedCopy) -> Result<(), StampError> {
        match existing.as_file() {
            Some(file) if self.is_recorded_release(file) => {
                Err(StampError::RecordLoss { output_path: copy.name.clone(), kind: RecordKind::Release })
            }
            None if !existing.is_prefix_of(&copy.contents) => {
                Err(StampError::DirectoryNotEmpty { file_name: copy.name.clone() })
            }
            _ => Ok(()),
        }
    }

    /// Checks that `existing`, which has the name `file_name` and the given `hash`, contains no record or release.
    pub(super) fn check_overwrite(
        &self,
        file_name: &str,
        existing: Contents,
        hash: ModuleHash,
    ) -> Result<(), StampError> {
        let reject = |path: &str, kind| {
            let output_path = if path.is_empty() { file_name.into() } else { format!("{file_name}/{path}") };
            Err(StampError::RecordLoss { output_path, kind })
        };
        match &self.ledger_index {
            Some(index) if index.has_original(hash) => return reject("", RecordKind::Release),
            // An unmodified copy contains only files of its release.
            Some(index) if index.has_copy(hash) => return Ok(()),
            _ => {}
        }
        for (path, file) in existing.files() {
            if let Some(kind) = self.find_record(file).or(self.is_recorded_release(file).then_some(RecordKind::Release))
            {
                return reject(path, kind);
            }
        }
        // A backup may be compressed. Unpacking errors are irrelevant, since `existing` need not be a valid package.
        let records = Mutex::new(Vec::new());
        let visit = |path: &str, stream: &[u8]| {
            let record = self.find_record(stream).map(|kind| (path.to_owned(), kind));
            records.lock().expect("no holder panics").extend(record);
        };
        drop(Release::read(file_name, existing).and_then(|release| release.unpack(&visit)));
        let first =
            records.into_inner().expect("no holder panics").into_iter().min_by(|left, right| left.0.cmp(&right.0));
        first.map_or(Ok(()), |(path, kind)| reject(&path, kind))
    }

    /// Packages commonly ship public keys, so those do not count.
    fn find_record(&self, stream: &[u8]) -> Option<RecordKind> {
        let by_syntax = RecordKind::detect(stream).filter(|&kind| kind != RecordKind::PublicKey);
        by_syntax.or_else(|| match self.checker.secrets.find_secret(stream)? {
            SecretKind::Key => Some(RecordKind::SecretKey),
            SecretKind::Receipt => Some(RecordKind::Receipts),
            SecretKind::RecipientList => None,
        })
    }

    fn is_recorded_release(&self, file: &[u8]) -> bool {
        self.ledger_index.as_ref().is_some_and(|index| {
            // The receipt of a release in the text format has the hash of its binary.
            index.has_original(ModuleHash::of(file))
                || is_text_format(file)
                    && read_plain_module(file).is_ok_and(|binary| index.has_original(ModuleHash::of(&binary)))
        })
    }
}
