//! Stamps a recipient list idempotently, with the ledger as a write-ahead log.
//!
//! A planning pass finds every conflict before the first write. Each ledger line is durable before the first byte of
//! its copy is written. Marking is deterministic, so repeating an interrupted batch adds only what is missing.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Mutex;

use rayon::prelude::*;
use serde::Serialize;
use wasmtint_engine::format::ModuleHash;

use super::copy::{IssuedCopy, ModuleSummary};
use super::error::StampError;
use super::existing::CopyEvidence;
use super::ledger_index::LedgerIndex;
use super::options::StampOptions;
use super::release::Release;
use super::stamper::Stamper;
use crate::contents::Contents;
use crate::record::{DuplicateRecipient, Ledger, Receipt, Recipients, Timestamp};
use crate::remedy::Remedy;
use crate::{Message, SecretKey};

/// Copies are issued in chunks that share one ledger sync (group commit). These constants bound a chunk's memory.
const MAX_CHUNK_COPIES_PER_THREAD: usize = 4;
const MAX_CHUNK_BYTES: usize = 8 << 20;

/// If the expected evidence is below this multiple of what tracing needs, every copy is built in a dry run first, so
/// that the batch fails before it writes anything. Such a release is small.
const DRY_RUN_SAFETY_FACTOR: f64 = 1.5;

/// The storage of a batch: an output directory and its ledger. Copies are read and written from several threads.
#[allow(clippy::missing_errors_doc, reason = "the implementer defines the errors")]
pub trait Destination: Sync {
    /// A storage error or a [`StampError`].
    type Error: From<StampError> + Send;

    /// Reads the ledger that [`Self::append_to_ledger`] appends to. It is called once, before every other method.
    fn read_ledger(&self) -> Result<Ledger, Self::Error>;
    /// Reads the file or directory called `file_name`, if there is one.
    fn read_copy(&self, file_name: &str) -> Result<Option<Contents>, Self::Error>;
    /// Prepares the output directory. It is called once, after planning and before the first write.
    fn prepare_directory(&self) -> Result<(), Self::Error>;
    /// Appends complete lines to the ledger, and returns once they are durable.
    fn append_to_ledger(&self, lines: &str) -> Result<(), Self::Error>;
    /// Writes a copy atomically. It must fail if `file_name` exists, unless `may_replace` is set.
    fn write_copy(&self, file_name: &str, contents: &Contents, may_replace: bool) -> Result<(), Self::Error>;
    /// Returns the time for a new receipt.
    fn get_time(&self) -> Timestamp;
    /// Reports that one more recipient is complete.
    fn report_progress(&self);
}

/// The result of a batch. Its measurements cover every recipient's copy, whether it was written or already existed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BatchSummary {
    /// The label in the copies' receipts. If they have several, the one that new receipts get, or else the first.
    pub release: String,
    /// The number of recipients, each of whom has a copy.
    #[serde(rename = "recipients")]
    pub recipient_count: usize,
    /// The number of copies that this batch wrote.
    #[serde(rename = "written")]
    pub written_count: usize,
    /// The number of copies that already existed.
    #[serde(rename = "already_written")]
    pub existing_count: usize,
    /// The number of lines appended to the ledger.
    #[serde(rename = "new_ledger_lines")]
    pub new_line_count: usize,
    /// The minimum evidence over all marked modules of all copies.
    pub weakest_evidence_bits: f64,
    /// Whether any copy has no data mark, so that marking it again erases the mark.
    pub code_only: bool,
    /// The lines of the list that repeat a recipient.
    pub duplicates: Vec<DuplicateRecipient>,
    /// Sentences on what limited the marks, and on what ships unmarked.
    pub notes: Vec<String>,
    /// The option changes that would lift those limits.
    pub remedies: Vec<Remedy>,
    /// For a package, the modules of the weakest copy.
    pub modules: Vec<ModuleSummary>,
    #[serde(skip)]
    pub(super) labels: BTreeSet<String>,
    #[serde(skip)]
    pub(super) may_support_data_mark: bool,
}

/// Gives each recipient a copy of `release` and a ledger line, after checking the release against that ledger.
///
/// An existing copy is kept if it is the copy that `options` produce. With `overwrite`, anything else under a copy's
/// name is replaced, unless it contains a key, a record or a recorded release.
///
/// # Errors
///
/// Returns the errors of [`Stamper::with_ledger`], [`Stamper::issue`] and `destination`. Before writing anything, it also
/// returns an error if the release contains the recipient list, or if an existing file or receipt conflicts with a copy.
pub fn stamp_recipients<D: Destination>(
    release: Release,
    key: &SecretKey,
    mut options: StampOptions,
    recipients: &Recipients,
    overwrite: bool,
    destination: &D,
) -> Result<BatchSummary, D::Error> {
    let ids = recipients.ids();
    options.first_recipient = ids.first().cloned();
    let stamper = Stamper::for_recipients(release, key, options, destination.read_ledger()?, Some(recipients))?;
    let ledger = stamper.ledger_index.as_ref().expect("the stamper was given a ledger");
    let mark_count = ledger.line_count() + ids.iter().filter(|id| !ledger.has_recipient(id)).count();
    let batch = Batch { stamper: &stamper, ledger, destination, overwrite, mark_count, totals: Mutex::default() };

    let tasks: Vec<_> = ids.par_iter().map(|recipient| batch.plan_task(recipient)).collect();
    let (mut missing_lines, mut writes) = (Vec::new(), Vec::new());
    for task in tasks {
        match task? {
            Task::Keep { missing_line } => missing_lines.extend(missing_line),
            Task::Write(write) => writes.push(write),
        }
    }
    destination.prepare_directory()?;
    batch.append_lines(&missing_lines)?;
    batch.write_copies(&writes)?;
    Ok(batch.into_summary(recipients))
}

enum Task<'a> {
    /// The copy exists. The ledger may have lost its line.
    Keep {
        missing_line: Option<String>,
    },
    Write(PendingWrite<'a>),
}

struct PendingWrite<'a> {
    recipient: &'a Message,
    /// The hash of what the copy replaces.
    existing_hash: Option<ModuleHash>,
}

#[derive(Default)]
struct Totals {
    written_count: usize,
    new_line_count: usize,
    labels: BTreeSet<String>,
    min_bits: Option<f64>,
    code_only: bool,
    /// The copy with the most unmarked modules, then the least evidence, then the first file name.
    weakest: Option<(CopyEvidence, String)>,
}

struct Batch<'a, D> {
    stamper: &'a Stamper,
    ledger: &'a LedgerIndex,
    destination: &'a D,
    overwrite: bool,
    /// The size of the ledger after the batch.
    mark_count: usize,
    totals: Mutex<Totals>,
}

impl<D: Destination> Batch<'_, D> {
    fn issue_copy(&self, recipient: &Message) -> Result<IssuedCopy, StampError> {
        let file_name = self.stamper.copy_name(recipient);
        self.stamper.issue_copy(recipient, file_name, self.destination.get_time(), Some(self.mark_count))
    }

    fn plan_task<'r>(&self, recipient: &'r Message) -> Result<Task<'r>, D::Error> {
        let Stamper { options, reference, .. } = self.stamper;
        if let Some(requested) = &options.label
            && let Some(recorded) = self.ledger.find_conflicting_label(recipient, requested)
        {
            let (recorded, requested) = (recorded.as_str().into(), requested.as_str().into());
            return Err(StampError::LabelConflict { recipient: recipient.clone(), recorded, requested }.into());
        }
        let file_name = self.stamper.copy_name(recipient);
        let task = match self.destination.read_copy(&file_name)? {
            Some(existing) => self.plan_for_existing(recipient, file_name, existing)?,
            None => Task::Write(PendingWrite { recipient, existing_hash: None }),
        };
        let is_marginal = !self.stamper.is_traceable(reference.expected_bits / DRY_RUN_SAFETY_FACTOR, self.mark_count);
        match task {
            Task::Keep { .. } => self.destination.report_progress(),
            Task::Write(_) if is_marginal && options.finish.is_none() => drop(self.issue_copy(recipient)?),
            Task::Write(_) => {}
        }
        Ok(task)
    }

    fn plan_for_existing<'r>(
        &self,
        recipient: &'r Message,
        file_name: String,
        existing: Contents,
    ) -> Result<Task<'r>, StampError> {
        let hash = existing.compute_hash();
        let replace = Task::Write(PendingWrite { recipient, existing_hash: Some(hash) });
        let receipt = self.ledger.find_receipts(recipient, hash).next();
        // A message mark is never what a batch produces, and a finish step need not be reproducible.
        let needs_read_back = |receipt: &&Receipt| {
            receipt.release().is_none() || self.stamper.options.finish.is_some() && !self.overwrite
        };
        if let Some(receipt) = receipt.as_ref().filter(needs_read_back) {
            return match self.verify_existing(&file_name, existing, receipt)? {
                Some(evidence) => {
                    self.add_evidence(file_name, evidence);
                    Ok(Task::Keep { missing_line: None })
                }
                None if self.overwrite => Ok(replace),
                None => Err(StampError::CopyConflict { file_name }),
            };
        }
        if self.overwrite {
            self.stamper.check_overwrite(&file_name, existing, hash)?;
            return Ok(replace);
        }
        let copy = self.issue_copy(recipient)?;
        if copy.receipt.marked_hash() == hash {
            self.add_evidence(file_name, copy.summary().into());
            Ok(Task::Keep { missing_line: copy.new_ledger_line() })
        } else if receipt.is_some() {
            Err(StampError::CopyConflict { file_name })
        } else if existing.is_prefix_of(&copy.contents) {
            Ok(replace)
        } else {
            Err(StampError::NameConflict { file_name })
        }
    }

    /// Measures a recorded copy that cannot be compared by hash. Returns `None` if it lacks the requested marks.
    fn verify_existing(
        &self,
        file_name: &str,
        existing: Contents,
        receipt: &Receipt,
    ) -> Result<Option<CopyEvidence>, StampError> {
        let can_rebuild = receipt.release().is_some() && !self.stamper.needs_finish_step(receipt.message());
        let rebuilt = can_rebuild.then(|| self.issue_copy(receipt.message())).transpose()?;
        let expected = rebuilt.as_ref().map(|copy| CopyEvidence::from(copy.summary()));
        if rebuilt.is_some_and(|copy| copy.receipt.marked_hash() == receipt.marked_hash()) {
            return Ok(expected);
        }
        let evidence = CopyEvidence::read_back(file_name, existing, receipt)?;
        let lacks_data_mark = self.stamper.options.move_data && evidence.code_only;
        let matches_options = !lacks_data_mark && expected.is_none_or(|expected| expected.has_same_marks(&evidence));
        Ok(matches_options.then_some(evidence))
    }

    fn write_copies(&self, mut remaining: &[PendingWrite<'_>]) -> Result<(), D::Error> {
        let thread_count = rayon::current_num_threads();
        // The first chunk reveals the size of a copy.
        let mut chunk_size = thread_count;
        while let Some(chunk) = remaining.split_off(..chunk_size.min(remaining.len())).filter(|chunk| !chunk.is_empty())
        {
            let copies: Vec<_> =
                chunk.par_iter().map(|write| self.issue_copy(write.recipient)).collect::<Result<_, _>>()?;
            self.append_lines(&copies.iter().filter_map(IssuedCopy::new_ledger_line).collect::<Vec<_>>())?;
            copies.par_iter().zip(chunk).try_for_each(|(copy, write)| self.write_copy(copy, write.existing_hash))?;
            chunk_size = (MAX_CHUNK_BYTES / copies[0].contents.count_bytes().max(1))
                .clamp(thread_count, MAX_CHUNK_COPIES_PER_THREAD * thread_count);
        }
        Ok(())
    }

    fn write_copy(&self, copy: &IssuedCopy, existing_hash: Option<ModuleHash>) -> Result<(), D::Error> {
        if existing_hash != Some(copy.receipt.marked_hash()) {
            self.destination.write_copy(&copy.name, &copy.contents, existing_hash.is_some())?;
            self.totals.lock().expect("no holder panics").written_count += 1;
        }
        self.add_evidence(copy.name.clone(), copy.summary().into());
        self.destination.report_progress();
        Ok(())
    }

    fn append_lines(&self, lines: &[String]) -> Result<(), D::Error> {
        self.totals.lock().expect("no holder panics").new_line_count += lines.len();
        if lines.is_empty() { Ok(()) } else { self.destination.append_to_ledger(&lines.concat()) }
    }

    fn add_evidence(&self, file_name: String, evidence: CopyEvidence) {
        let mut totals = self.totals.lock().expect("no holder panics");
        totals.labels.extend(evidence.label.clone());
        totals.min_bits = Some(totals.min_bits.map_or(evidence.min_bits, |bits| bits.min(evidence.min_bits)));
        totals.code_only |= evidence.code_only;
        let is_weaker = |(weakest, weakest_name): &(CopyEvidence, String)| {
            (weakest.count_unmarked_modules().cmp(&evidence.count_unmarked_modules()))
                .then(evidence.min_bits.total_cmp(&weakest.min_bits))
                .then(file_name.cmp(weakest_name))
                == Ordering::Less
        };
        if totals.weakest.as_ref().is_none_or(is_weaker) {
            totals.weakest = Some((evidence, file_name));
        }
    }

    fn into_summary(self, recipients: &Recipients) -> BatchSummary {
        let totals = self.totals.into_inner().expect("no holder panics");
        let ((weakest, _), min_bits) = totals.weakest.zip(totals.min_bits).expect("a recipient list is not empty");
        let new_label = self.stamper.label().as_str();
        BatchSummary {
            release: totals.labels.get(new_label).or(totals.labels.first()).map_or(new_label, String::as_str).into(),
            recipient_count: recipients.ids().len(),
            written_count: totals.written_count,
            existing_count: recipients.ids().len() - totals.written_count,
            new_line_count: totals.new_line_count,
            weakest_evidence_bits: min_bits,
            code_only: totals.code_only,
            duplicates: recipients.duplicates().into(),
            notes: weakest.notes,
            remedies: weakest.remedies,
            modules: weakest.modules,
            labels: totals.labels,
            may_support_data_mark: totals.code_only && self.stamper.reference.may_support_data_mark(),
        }
    }
}
