//! Rejects a build that contains what no copy may ship: a secret, or the mark of another copy.
//!
//! The release is checked once. The output of a finish step is checked after every execution, because a step that
//! keeps earlier outputs or caches would otherwise leak one recipient's mark into the next recipient's copy.

use std::collections::BTreeSet;
use std::sync::{Mutex, RwLock};

use rayon::prelude::*;
use wasmtint_engine::data::{DataSites, MemoryImage};
use wasmtint_engine::format::LayoutKey;

use super::analyzed::{AnalyzedModule, AnalyzedRelease};
use super::error::StampError;
use super::release::{Release, UnpackedRelease, WASM_MAGIC};
use super::secrets::{SecretScanner, search_decodings};
use crate::examine::Tracer;
use crate::record::{Ledger, Receipt};
use crate::{DETECTION_THRESHOLD_BITS, Embedder, Mark, PublicKey, SecretKey};

/// Unmarked data is taken for a data mark with probability about 2^-20 per stream.
const PRESENCE_MARGIN_BITS: f64 = 20.0;
/// A shorter stream cannot contain a data mark.
const MIN_DATA_MARK_BYTES: usize = 256;

/// Returns the receipts whose marks a module contains. It is boxed so that the tracer is linked only with a ledger.
type LedgerSearch = Box<dyn Fn(&Embedder<'_>) -> Vec<Receipt> + Send + Sync>;

pub(super) struct BuildChecker {
    pub secrets: SecretScanner,
    layout_key: LayoutKey,
    search_ledger: Option<LedgerSearch>,
    /// The data marks that the finish step has been passed so far. The ledger that was read has none of the new ones.
    finished_marks: RwLock<Vec<Mark>>,
}

impl BuildChecker {
    pub fn new(key: &SecretKey, secrets: SecretScanner) -> Self {
        Self { secrets, layout_key: key.layout_key(), search_ledger: None, finished_marks: RwLock::default() }
    }

    /// Also rejects the marks of `ledger`, whichever key made them.
    pub fn add_ledger(&mut self, ledger: Ledger) {
        let points: BTreeSet<_> = ledger.lines.iter().map(|line| line.fields.public_key.0).collect();
        let keys: Vec<_> = points.iter().filter_map(PublicKey::from_point).collect();
        // This fails only if the ledger has no mark to test.
        if let Ok(tracer) = Tracer::new(ledger, &keys) {
            self.search_ledger =
                Some(Box::new(move |module| tracer.find_weak_matches(module.site_table(), module.original_bytes())));
        }
    }

    /// Unpacks `release`, and searches every stream for secrets.
    pub fn unpack_release(&self, release: Release) -> Result<UnpackedRelease, StampError> {
        unpack_checked(release, |path, stream| self.check_secrets(path, stream))
    }

    /// Must precede the finish step for `data_mark`.
    pub fn register_data_mark(&self, data_mark: &Mark) {
        self.finished_marks.write().expect("no writer panics").push(data_mark.clone());
    }

    /// Unpacks the output of a finish step, and searches every stream for secrets and for data marks other than
    /// `data_mark`. Files other than modules can contain the data too, such as the output of `wasm2js`.
    pub fn unpack_finished(&self, output: Release, data_mark: Option<&Mark>) -> Result<UnpackedRelease, StampError> {
        unpack_checked(output, |path, stream| {
            self.check_secrets(path, stream)?;
            let find_foreign_mark = |bytes: &[u8]| {
                let memory = if bytes.starts_with(WASM_MAGIC) {
                    MemoryImage::from_module(bytes)
                } else {
                    MemoryImage::from_bytes(bytes)
                };
                (bytes.len() >= MIN_DATA_MARK_BYTES
                    && self.has_foreign_data_mark(&memory.find_sites(&self.layout_key), bytes.len(), data_mark))
                .then(|| StampError::ForeignDataMark { path: path.into() })
            };
            search_decodings(stream, &find_foreign_mark).map_or(Ok(()), Err)
        })
    }

    /// Rejects a build with a module that contains a mark of the ledger, or a data mark other than the build's own.
    pub fn check_modules(&self, build: &AnalyzedRelease) -> Result<(), StampError> {
        let find_error = |module: &AnalyzedModule| {
            let (embedder, path) = (module.embedder.as_ref()?, module.path().to_owned());
            let mut recipients: Vec<_> = (self.search_ledger.iter().flat_map(|search| search(embedder)))
                .filter(|receipt| build.data_mark != Some(receipt.mark()))
                .map(|receipt| receipt.message().clone())
                .collect();
            recipients.sort_by(|left, right| left.as_str().cmp(right.as_str()));
            recipients.dedup();
            if !recipients.is_empty() {
                return Some(StampError::InheritedMarks { path, recipients });
            }
            self.has_foreign_data_mark(embedder.data_sites(), embedder.original_bytes().len(), build.data_mark.as_ref())
                .then_some(StampError::ForeignDataMark { path })
        };
        build.modules.par_iter().find_map_first(find_error).map_or(Ok(()), Err)
    }

    fn check_secrets(&self, path: &str, stream: &[u8]) -> Result<(), StampError> {
        self.secrets.find_secret(stream).map_or(Ok(()), |kind| Err(StampError::Secret { path: path.into(), kind }))
    }

    /// The presence test needs no ledger. Testing the known marks also finds those that are too weak for it.
    fn has_foreign_data_mark(&self, sites: &DataSites, byte_count: usize, own_mark: Option<&Mark>) -> bool {
        let is_present = |mark: &Mark| {
            Some(mark) != own_mark && sites.compute_evidence(mark).log2_e_value >= DETECTION_THRESHOLD_BITS
        };
        !sites.is_empty()
            && (sites.foreign_presence(own_mark) >= libm::log2(byte_count as f64) + PRESENCE_MARGIN_BITS
                || self.finished_marks.read().expect("no writer panics").iter().any(is_present))
    }
}

/// Unpacks `release`, and applies `check` to every stream. Streams are visited in parallel, so the reported error is
/// chosen by path: the innermost, since an archive contains whatever its members do, and then the first.
fn unpack_checked(
    release: Release,
    check: impl Fn(&str, &[u8]) -> Result<(), StampError> + Sync,
) -> Result<UnpackedRelease, StampError> {
    let errors = Mutex::new(Vec::new());
    let unpacked = release.unpack(&|path, stream| {
        if let Err(error) = check(path, stream) {
            errors.lock().expect("no holder panics").push((path.to_owned(), error));
        }
    });
    let errors = errors.into_inner().expect("no holder panics");
    let get_depth = |path: &str| usize::from(!path.is_empty()) + path.matches('!').count();
    let innermost =
        errors.into_iter().min_by(|(left, _), (right, _)| (get_depth(right), left).cmp(&(get_depth(left), right)));
    innermost.map_or(unpacked, |(_, error)| Err(error))
}
