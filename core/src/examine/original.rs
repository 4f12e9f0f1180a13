//! An unmarked release that the user supplies as an original: a module, or a file or directory that contains modules.

use self_cell::self_cell;
use wasmtint_engine::align::Original;
use wasmtint_engine::data::MemoryImage;
use wasmtint_engine::detect::Detector;
use wasmtint_engine::module::ModuleError;

use super::{ExamineError, FileMetadata};
use crate::input::find_modules;
use crate::package::{Entry, EntryKind, Package};
use crate::record::ledger::LedgerLine;
use crate::record::{ModuleHash, Receipt, ReceiptError};
use crate::{Mark, Suspect};

self_cell!(
    struct ParsedModule {
        owner: Vec<u8>,
        #[covariant]
        dependent: Original,
    }
);

/// One module of an [`OriginalRelease`].
pub(super) struct OriginalModule {
    parsed: ParsedModule,
    pub hash: ModuleHash,
}

impl OriginalModule {
    pub fn original(&self) -> &Original<'_> {
        self.parsed.borrow_dependent()
    }

    /// Returns the evidence for `mark` in this supposedly unmarked module.
    pub fn measure_evidence_bits(&self, mark: &Mark) -> f64 {
        let bytes = self.parsed.borrow_owner();
        match self.original().site_table() {
            Some(site_table) => {
                Detector::new(site_table, &MemoryImage::from_module(bytes), &mark.layout_key).verify(mark).evidence_bits
            }
            // Alignment builds the site table, and a suspect of raw bytes is never aligned.
            None => Suspect::read(bytes).map_or(0.0, |module| module.verify(mark).evidence_bits),
        }
    }
}

/// The input from which the owner made copies.
pub(super) struct OriginalRelease {
    pub metadata: FileMetadata,
    /// The distinct valid modules. There is at least one.
    pub modules: Vec<OriginalModule>,
}

impl OriginalRelease {
    pub fn from_file(file_name: &str, bytes: Vec<u8>) -> Result<Self, ExamineError> {
        let metadata =
            FileMetadata { name: file_name.into(), size: bytes.len() as u64, sha256: ModuleHash::of(&bytes) };
        let modules = find_modules(bytes).map_err(|error| ExamineError::unreadable(file_name, error))?;
        let is_plain_module = matches!(
            &modules[..],
            [module] if module.containers.is_empty() && module.bytes.len() as u64 == metadata.size
        );
        let module_hash = is_plain_module.then_some(metadata.sha256);
        Self::new(metadata, modules.into_iter().map(|module| module.bytes.into_owned()), module_hash)
    }

    pub fn from_directory(directory_name: &str, entries: Vec<Entry>) -> Result<Self, ExamineError> {
        let file_size = |entry: &Entry| if let EntryKind::File(bytes) = &entry.kind { bytes.len() as u64 } else { 0 };
        let size = entries.iter().map(file_size).sum();
        let package =
            Package::from_directory(entries).map_err(|error| ExamineError::unreadable(directory_name, error))?;
        let metadata = FileMetadata { name: directory_name.into(), size, sha256: ModuleHash(package.sha256()) };
        Self::new(metadata, package.modules().iter().map(|module| module.bytes.clone()), None)
    }

    /// `module_hash` avoids hashing a release twice when it is a single plain module.
    fn new(
        metadata: FileMetadata,
        binaries: impl Iterator<Item = Vec<u8>>,
        module_hash: Option<ModuleHash>,
    ) -> Result<Self, ExamineError> {
        let (mut modules, mut first_error) = (Vec::<OriginalModule>::new(), None);
        for binary in binaries {
            let hash = module_hash.unwrap_or_else(|| ModuleHash::of(&binary));
            if modules.iter().all(|module| module.hash != hash) {
                // Invalid modules are skipped, because scripts embed them for feature detection.
                match ParsedModule::try_new(binary, |bytes| Original::parse(bytes)) {
                    Ok(parsed) => modules.push(OriginalModule { parsed, hash }),
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
        }
        if modules.is_empty() {
            return Err(ExamineError::unreadable(&metadata.name, first_error.unwrap_or(ModuleError::NotWasm)));
        }
        Ok(Self { metadata, modules })
    }

    /// The hashes that a copy mark of this release may have signed: that of the file, and that of its only module.
    pub fn signable_hashes(&self) -> Vec<ModuleHash> {
        match &self.modules[..] {
            [module] if module.hash != self.metadata.sha256 => vec![self.metadata.sha256, module.hash],
            _ => vec![self.metadata.sha256],
        }
    }

    /// Whether `line` authenticates every module of this release, so that the release may be used to detect its mark.
    pub fn is_recorded_by(&self, line: &LedgerLine) -> bool {
        self.is_authenticated(|hash| line.fields.has_original_hash(hash))
    }

    /// Whether this release includes every module that was marked for `line`. One module of a package does not.
    pub fn is_complete_for(&self, line: &LedgerLine) -> bool {
        let has_module = |hash: [u8; 32]| self.modules.iter().any(|module| module.hash.0 == hash);
        let (release_hash, module_hashes) = (line.fields.original_sha256.0, &line.fields.original_parts);
        self.metadata.sha256.0 == release_hash
            || has_module(release_hash)
            || (!module_hashes.is_empty() && module_hashes.iter().all(|hash| has_module(hash.0)))
    }

    /// Rejects a release that `receipt` does not authenticate. A forged original could assign arbitrary site IDs.
    pub fn check_receipt(&self, receipt: &Receipt) -> Result<(), ExamineError> {
        if self.is_authenticated(|hash| receipt.has_original_hash(hash)) {
            return Ok(());
        }
        let cause = ReceiptError::OtherOriginal { given: self.metadata.sha256, recorded: receipt.original_hash() };
        Err(ExamineError::OtherOriginal { path: self.metadata.name.clone(), cause })
    }

    fn is_authenticated(&self, is_recorded: impl Fn(ModuleHash) -> bool) -> bool {
        is_recorded(self.metadata.sha256) || self.modules.iter().all(|module| is_recorded(module.hash))
    }
}
