//! Issues one copy: permutes the data, runs the finish step, marks the code, repacks, and signs the receipt.

use std::sync::Arc;

use wasmtint_engine::data::strip_link_metadata;
use wasmtint_engine::evidence::LogEValue;
use wasmtint_engine::format::ModuleHash;

use super::analyzed::AnalyzedRelease;
use super::checker::BuildChecker;
use super::copy::IssuedCopy;
use super::data_mark::{BuildContext, DataMarkBuilder};
use super::error::StampError;
use super::ledger_index::LedgerIndex;
use super::options::{MarkKind, StampOptions};
use super::release::{AssembledCopy, Release, UnpackedRelease};
use super::secrets::SecretScanner;
use crate::record::copy_name::build_file_stem;
use crate::record::{CopyRecord, Ledger, MAX_RECORD_BYTES, Receipt, Recipients, Timestamp};
use crate::redact::redact_linked_module;
use crate::{Mark, MarkedModule, Message, SecretKey};

/// An analyzed release from which copies can be issued to any number of recipients.
pub struct Stamper {
    key: SecretKey,
    pub(super) options: StampOptions,
    pub(super) checker: BuildChecker,
    release_hash: ModuleHash,
    /// `None` for a package.
    release_byte_count: Option<usize>,
    /// The hashes of the release's linked modules in redacted form, which a case may include as originals.
    redacted_hashes: Vec<ModuleHash>,
    default_label: Message,
    data_mark_builder: Option<DataMarkBuilder>,
    /// The build that every copy is made from or, with `move_data`, the one whose capacity was checked for all.
    pub(super) reference: Arc<AnalyzedRelease>,
    pub(super) ledger_index: Option<LedgerIndex>,
}

impl Stamper {
    /// Analyzes `release` for copies that are not recorded in a ledger. Prefer [`Stamper::with_ledger`].
    ///
    /// # Errors
    ///
    /// Returns an error if the release is invalid, is too small to mark, contains the key, or already has a mark of the
    /// key, or if the finish step fails. For copy marks, the capacity check covers every recipient.
    pub fn new(release: Release, key: &SecretKey, options: StampOptions) -> Result<Self, StampError> {
        let checker = BuildChecker::new(key, SecretScanner::new(key, &options, &Ledger::default(), None));
        Self::analyze(release, key, options, checker, |_, _| None)
    }

    /// Analyzes `release` for copies that will be recorded in `ledger`. A copy that the ledger already records keeps its
    /// receipt, and no copy is issued that would be too weak to trace in a ledger of that size.
    ///
    /// # Errors
    ///
    /// Returns the errors of [`Stamper::new`], and an error if the release contains a mark, a receipt or the recipients
    /// of `ledger`.
    pub fn with_ledger(
        release: Release,
        key: &SecretKey,
        options: StampOptions,
        ledger: Ledger,
    ) -> Result<Self, StampError> {
        Self::for_recipients(release, key, options, ledger, None)
    }

    pub(super) fn for_recipients(
        release: Release,
        key: &SecretKey,
        options: StampOptions,
        ledger: Ledger,
        recipients: Option<&Recipients>,
    ) -> Result<Self, StampError> {
        let checker = BuildChecker::new(key, SecretScanner::new(key, &options, &ledger, recipients));
        Self::analyze(release, key, options, checker, |checker, release_hash| {
            let index = LedgerIndex::new(&ledger, &key.public_key(), release_hash);
            checker.add_ledger(ledger);
            Some(index)
        })
    }

    /// `index_ledger` is called with the release's hash, which is known only after unpacking.
    fn analyze(
        release: Release,
        key: &SecretKey,
        mut options: StampOptions,
        mut checker: BuildChecker,
        index_ledger: impl FnOnce(&mut BuildChecker, ModuleHash) -> Option<LedgerIndex>,
    ) -> Result<Self, StampError> {
        options.embed.payload &= options.kind == MarkKind::Message;
        if options.finish.is_some() && !options.embed.excluded_functions.is_empty() {
            return Err(StampError::AmbiguousModule);
        }
        let (file_name, release_byte_count) = (release.file_name().to_owned(), release.as_module().map(<[u8]>::len));
        if release_byte_count.is_none() && (options.move_data || options.finish.is_some()) {
            return Err(StampError::NotLinkerOutput);
        }
        // With a finish step, only its output is shipped.
        let release =
            if options.finish.is_some() { release.unpack(&|_, _| ()) } else { checker.unpack_release(release) }?;
        let release_hash = release.compute_hash();
        let labels = [release.version().unwrap_or_default(), &file_name, &release_hash.to_string()[..12]];
        let default_label =
            labels.into_iter().find_map(|label| Message::from_user_input(label).ok()).expect("a hash is a valid label");
        let redacted_hashes = (release.list_modules().iter())
            .filter_map(|module| Some(ModuleHash::of(&redact_linked_module(module.binary)?)))
            .collect();
        let ledger_index = index_ledger(&mut checker, release_hash);
        let (reference, data_mark_builder) =
            build_reference(release, release_hash, BuildContext { key, options: &options, checker: &checker })?;
        Ok(Self {
            key: key.clone(),
            options,
            checker,
            release_hash,
            release_byte_count,
            redacted_hashes,
            default_label,
            data_mark_builder,
            reference: Arc::new(reference),
            ledger_index,
        })
    }

    /// The `release` field of new receipts.
    pub(super) fn label(&self) -> &Message {
        let recorded_label = self.ledger_index.as_ref().and_then(|index| index.first_label.as_ref());
        self.options.label.as_ref().or(recorded_label).unwrap_or(&self.default_label)
    }

    /// Returns the file name of the copy for `recipient`. It depends only on `recipient` and the release's file type.
    pub fn copy_name(&self, recipient: &Message) -> String {
        build_file_stem(recipient) + &self.reference.extension
    }

    /// Issues the copy for `recipient`, which is the message of a message mark. Only the receipt depends on `time`.
    ///
    /// # Errors
    ///
    /// Returns an error if a message does not fit, if the copy would be too weak to trace, or if the finish step fails
    /// or outputs anything that a copy may not contain.
    pub fn issue(&self, recipient: &Message, time: Timestamp) -> Result<IssuedCopy, StampError> {
        self.issue_as(recipient, self.copy_name(recipient), time)
    }

    /// Like [`Stamper::issue`], with `file_name` as the copy's name.
    ///
    /// # Errors
    ///
    /// Returns the errors of [`Stamper::issue`].
    pub fn issue_as(&self, recipient: &Message, file_name: String, time: Timestamp) -> Result<IssuedCopy, StampError> {
        self.issue_copy(recipient, file_name, time, self.ledger_index.as_ref().map(|index| index.line_count() + 1))
    }

    /// Returns whether `evidence_bits` is significant after the Bonferroni correction for all marks and modules.
    pub(super) fn is_traceable(&self, evidence_bits: f64, mark_count: usize) -> bool {
        LogEValue::new(evidence_bits).correct_for(mark_count).correct_for(self.reference.modules.len()).is_significant()
    }

    /// Returns whether issuing the copy for `recipient` executes the finish step again.
    pub(super) fn needs_finish_step(&self, recipient: &Message) -> bool {
        self.options.finish.is_some()
            && self.reference.data_mark.as_ref().is_some_and(|mark| mark.message() != recipient)
    }

    /// `mark_count` is the size of the ledger once the copy is recorded, or `None` without a ledger.
    pub(super) fn issue_copy(
        &self,
        recipient: &Message,
        file_name: String,
        time: Timestamp,
        mark_count: Option<usize>,
    ) -> Result<IssuedCopy, StampError> {
        let mark = self.options.kind.sign(&self.key, recipient, self.release_hash);
        let build = match &self.data_mark_builder {
            Some(builder) if self.reference.data_mark.as_ref() != Some(&mark) => {
                let context = BuildContext { key: &self.key, options: &self.options, checker: &self.checker };
                Arc::new(builder.build(&mark, context)?.check_capacity_like(&self.reference)?)
            }
            _ => Arc::clone(&self.reference),
        };
        let mut marked_modules = build.embed_mark(&mark)?;
        let assembled = build.assemble_copy(&mut marked_modules)?;
        let new_receipt = self.sign_receipt(&mark, &build, &marked_modules, &assembled, time);
        let recorded_receipt = self.ledger_index.as_ref().and_then(|index| {
            index.find_receipts(recipient, assembled.hash).find(|receipt| receipt.is_for_same_copy(&new_receipt))
        });
        let copy = IssuedCopy {
            contents: assembled.contents,
            name: file_name,
            is_recorded: recorded_receipt.is_some(),
            has_ledger: self.ledger_index.is_some(),
            receipt: recorded_receipt.map_or(new_receipt, Receipt::without_file),
            objects: build.placements.clone(),
            requested_label: self.options.label.clone(),
            release_byte_count: self.release_byte_count,
            build,
            marked_modules,
        };
        let byte_count = copy.format_ledger_line().len();
        if byte_count > MAX_RECORD_BYTES {
            return Err(StampError::ReceiptTooLarge { byte_count });
        }
        let evidence_bits = copy.find_min_required_bits();
        match mark_count {
            Some(mark_count) if !copy.is_recorded && !self.is_traceable(evidence_bits, mark_count) => {
                Err(StampError::Untraceable {
                    recipient: recipient.clone(),
                    evidence_bits: evidence_bits.floor(),
                    mark_count,
                })
            }
            _ => Ok(copy),
        }
    }

    fn sign_receipt(
        &self,
        mark: &Mark,
        build: &AnalyzedRelease,
        marked_modules: &[Option<MarkedModule>],
        copy: &AssembledCopy,
        time: Timestamp,
    ) -> Receipt {
        if !mark.is_copy() {
            return Receipt::issue(&self.key, mark, self.release_hash, copy.hash);
        }
        // The output of a finish step is not retained, so it can never be passed as an original.
        let original_parts: Vec<_> = (build.modules.iter().zip(marked_modules))
            .filter(|(_, marked)| marked.is_some() && self.options.finish.is_none())
            .filter_map(|(module, _)| module.hash)
            .chain(self.redacted_hashes.iter().copied())
            .collect();
        let mut marked_parts: Vec<_> =
            copy.changed_file_hashes.iter().copied().filter(|&hash| hash != copy.hash).collect();
        marked_parts.sort_unstable();
        marked_parts.dedup();
        let record = CopyRecord {
            recipient: mark.message(),
            label: self.label(),
            time,
            release_hash: self.release_hash,
            copy_hash: copy.hash,
            original_parts: &original_parts,
            marked_parts: &marked_parts,
        };
        Receipt::issue_copy(&self.key, &record)
    }
}

fn build_reference(
    release: UnpackedRelease,
    release_hash: ModuleHash,
    context: BuildContext<'_>,
) -> Result<(AnalyzedRelease, Option<DataMarkBuilder>), StampError> {
    let BuildContext { key, options, checker } = context;
    let shipped = match (release, &options.finish) {
        (UnpackedRelease::Module(module), _) if options.move_data => {
            let builder = DataMarkBuilder::new(&module, context)?;
            let reference = builder.build_reference(release_hash, context)?;
            // The builder checks each output of a finish step itself.
            if options.finish.is_none() {
                checker.check_modules(&reference)?;
            }
            return Ok((reference, Some(builder)));
        }
        (UnpackedRelease::Module(module), Some(finish)) => {
            checker.unpack_finished(finish(&strip_link_metadata(&module)).map_err(StampError::Finish)?, None)?
        }
        (release, _) => release,
    };
    let reference = AnalyzedRelease::new(shipped, key, &options.embed, None)?;
    checker.check_modules(&reference)?;
    Ok((reference.check_capacity(options.kind)?, None))
}
