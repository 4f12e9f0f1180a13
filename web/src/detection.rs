//! The exports that examine suspects and audit cases.

use serde::Serialize;
#[cfg(target_arch = "wasm32")]
use wasm_bindgen::prelude::wasm_bindgen;
use wasmtint_core::case::{LeafList, RootCertificates, Seal, SealedLedger, Token, audit};
use wasmtint_core::classify::{self, ExaminationTask, FileRole, merge_ledgers};
use wasmtint_core::examine::{Claim, Examiner, Finding, InputFile, Match, Summary, Trace, Tracer, compare};
use wasmtint_core::record::{Ledger, Receipt};
use wasmtint_core::report::{Check, CommandArguments, Report, ReportMetadata};
use wasmtint_core::{Message, PublicKey, PublicKeyFile, SecretKey, SecretKeyFile};

use crate::{Result, to_json};

struct TaggedFile {
    role: FileRole,
    name: String,
    contents: Vec<u8>,
}

/// The input files of one examination.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
#[derive(Default)]
pub struct FileSet(Vec<TaggedFile>);

#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
impl FileSet {
    /// Creates an empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file. `role` is the JSON name of a [`FileRole`].
    pub fn add_file(&mut self, role: &str, name: String, contents: Vec<u8>) -> Result<()> {
        self.0.push(TaggedFile { role: serde_json::from_value(role.into())?, name, contents });
        Ok(())
    }

    /// Infers the role of each file from its contents.
    pub fn infer_roles(&self) -> Result<String> {
        to_json(&classify::detect_roles(&self.0.iter().map(|file| &file.contents[..]).collect::<Vec<_>>()))
    }

    /// Runs the task that the roles imply on the first suspect or case, and returns the command line's JSON for it.
    /// With `report_metadata`, which is JSON, the result includes a report.
    pub fn examine(&self, message: Option<String>, report_metadata: Option<String>) -> Result<String> {
        let metadata: Option<ReportMetadata> = report_metadata.as_deref().map(serde_json::from_str).transpose()?;
        let task = ExaminationTask::select(&self.0.iter().map(|file| file.role).collect::<Vec<_>>())?;
        let sources = self.build_report_sources(task);
        let finding = match task {
            ExaminationTask::Audit => return self.audit_case(&sources, metadata),
            ExaminationTask::Compare => return self.compare_modules(metadata),
            ExaminationTask::Trace => return self.trace_suspect(&sources, metadata),
            ExaminationTask::VerifyReceipt => self.verify_receipt(metadata.is_some())?,
            ExaminationTask::DetectWithSecretKey => {
                self.detect_with_secret_key(message.as_deref(), metadata.is_some())?
            }
        };
        let report = metadata.map(|metadata| Report::of_finding(&finding, &sources, metadata)).transpose()?;
        serialize_result(&finding, Some(finding.summary()), report)
    }
}

impl FileSet {
    fn audit_case(&self, sources: &CommandArguments, metadata: Option<ReportMetadata>) -> Result<String> {
        let verification = audit(self.get_contents(FileRole::Case), &self.parse_public_keys()?, self.parse_roots()?)?;
        serialize_result(
            &verification.summarize(),
            None,
            metadata.map(|metadata| verification.build_report(sources, metadata)),
        )
    }

    fn compare_modules(&self, metadata: Option<ReportMetadata>) -> Result<String> {
        let comparison = compare(self.get_input(FileRole::Original), self.get_input(FileRole::Suspect), Vec::new())?;
        let report = metadata.map(|metadata| Report::of_comparison(&comparison, metadata));
        serialize_result(&comparison, Some(comparison.summary()), report)
    }

    fn verify_receipt(&self, needs_report: bool) -> Result<Finding> {
        let (receipt, keys) = (Receipt::parse(self.get_contents(FileRole::Receipt))?, self.parse_public_keys()?);
        let expected = &receipt.select_key(&keys)?;
        let claim = Claim::from_receipt(receipt, expected)?;
        Ok(self.create_examiner(needs_report)?.verify(self.get_input(FileRole::Suspect), &claim)?)
    }

    /// Verifies `message`, or extracts the message if none is given.
    fn detect_with_secret_key(&self, message: Option<&str>, needs_report: bool) -> Result<Finding> {
        let key = SecretKey::parse(self.get_contents(FileRole::SecretKey), None)?;
        let message = message.map(Message::new).transpose()?;
        let (examiner, suspect) = (self.create_examiner(needs_report)?, self.get_input(FileRole::Suspect));
        Ok(match message {
            Some(message) => examiner.verify(suspect, &Claim::from_message(&key, &message))?,
            None => examiner.extract(suspect, &key)?,
        })
    }

    fn trace_suspect(&self, sources: &CommandArguments, metadata: Option<ReportMetadata>) -> Result<String> {
        let records = self.filter_files(FileRole::Ledger).chain(self.filter_files(FileRole::Receipt));
        let mut ledger = Ledger::read(&merge_ledgers(records.map(|file| &file.contents[..]))[..])?;
        let sealed_ledger = self.open_seal(&mut ledger)?;
        let tracer = Tracer::new(ledger, &self.parse_public_keys()?)?;
        let traces = [self.create_examiner(metadata.is_some())?.trace(self.get_input(FileRole::Suspect), &tracer)?];
        let mut report = metadata.map(|metadata| Report::of_traces(&traces, sources, metadata)).transpose()?;
        if let Some((sealed_ledger, report)) = sealed_ledger.zip(report.as_mut()) {
            sealed_ledger.date_report(report, self.parse_roots()?.as_ref());
        }
        let [trace] = &traces;
        let result = TraceResult {
            trace,
            matches: trace.matches().map(|(_, found)| found).collect(),
            skipped: trace.untried.iter().map(ToString::to_string).collect(),
        };
        serialize_result(&result, Some(trace.summary()), report)
    }

    fn open_seal(&self, ledger: &mut Ledger) -> Result<Option<SealedLedger>> {
        let Some(seal) = self.find_contents(FileRole::Seal) else { return Ok(None) };
        let leaf_list = self.find_contents(FileRole::LeafList).map(LeafList::parse).transpose()?;
        let sealed_ledger = SealedLedger::open(Seal::parse(seal)?, leaf_list, ledger)?;
        Ok(Some(match self.find_contents(FileRole::Token) {
            Some(token) => sealed_ledger.with_token(Token::parse(token)?)?,
            None => sealed_ledger,
        }))
    }

    fn filter_files(&self, role: FileRole) -> impl Iterator<Item = &TaggedFile> {
        self.0.iter().filter(move |file| file.role == role)
    }

    fn find_contents(&self, role: FileRole) -> Option<&[u8]> {
        self.filter_files(role).next().map(|file| &file.contents[..])
    }

    /// Returns the first file in a `role` that the task requires.
    fn get_file(&self, role: FileRole) -> &TaggedFile {
        self.filter_files(role).next().expect("a task is chosen only if its files are present")
    }

    fn get_contents(&self, role: FileRole) -> &[u8] {
        &self.get_file(role).contents
    }

    fn get_input(&self, role: FileRole) -> InputFile<'_> {
        let file = self.get_file(role);
        InputFile::new(&file.name[..], &file.contents[..])
    }

    fn create_examiner(&self, needs_report: bool) -> Result<Examiner> {
        let examiner = if needs_report { Examiner::default().with_report_data() } else { Examiner::default() };
        self.filter_files(FileRole::Original)
            .try_fold(examiner, |examiner, file| Ok(examiner.with_original(&file.name[..], file.contents.clone())?))
    }

    /// Returns the given public keys, followed by those of the given secret keys.
    fn parse_public_keys(&self) -> Result<Vec<PublicKey>> {
        let mut keys = Vec::new();
        for file in self.filter_files(FileRole::PublicKey) {
            keys.extend(PublicKey::parse_all(&file.contents)?);
        }
        for file in self.filter_files(FileRole::SecretKey) {
            keys.push(SecretKey::parse(&file.contents, None)?.public_key());
        }
        Ok(keys)
    }

    fn parse_roots(&self) -> Result<Option<RootCertificates>> {
        Ok(self.find_contents(FileRole::Roots).map(RootCertificates::parse).transpose()?)
    }

    /// The ledger is omitted, so that the command in the report needs only the receipts of the matched recipients.
    fn build_report_sources(&self, task: ExaminationTask) -> CommandArguments {
        let file_names = |role| self.filter_files(role).map(|file| file.name.clone());
        let mut sources = CommandArguments::default();
        sources.keys = match task {
            ExaminationTask::DetectWithSecretKey => file_names(FileRole::SecretKey).collect(),
            _ => file_names(FileRole::PublicKey)
                .chain(file_names(FileRole::SecretKey).map(|name| name + ".pub"))
                .collect(),
        };
        sources.record = file_names(FileRole::Case)
            .chain(file_names(FileRole::Receipt).filter(|_| task == ExaminationTask::VerifyReceipt))
            .next();
        sources.seal = file_names(FileRole::Seal).next();
        sources.roots = file_names(FileRole::Roots).next();
        sources
    }
}

/// The package's `Traced`.
#[derive(Serialize)]
struct TraceResult<'a> {
    #[serde(flatten)]
    trace: &'a Trace,
    matches: Vec<&'a Match>,
    skipped: Vec<String>,
}

/// The package's `Reported<T>`, if a report was requested.
#[derive(Serialize)]
struct ReportedResult<'a, T> {
    #[serde(flatten)]
    result: &'a T,
    #[serde(rename = "report")]
    html: String,
    #[serde(rename = "with_report")]
    details: ReportDetails,
}

#[derive(Serialize)]
struct ReportDetails {
    #[serde(rename = "name")]
    file_name: String,
    summary: Option<Summary>,
    checks: Vec<Check>,
    date_warning: Option<&'static str>,
    /// The file name and JSON text of each receipt that the report relies on.
    receipts: Vec<(String, String)>,
}

fn serialize_result(result: &impl Serialize, summary: Option<Summary>, report: Option<Report<'_>>) -> Result<String> {
    let Some(report) = report else { return to_json(result) };
    let details = ReportDetails {
        file_name: report.suggest_file_name(),
        summary,
        checks: report.evaluate_checks(),
        date_warning: report.get_date_warning(),
        receipts: report.export_receipts(),
    };
    to_json(&ReportedResult { result, html: report.to_html(), details })
}
