//! The options with which `trace` dates its report and writes a case.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use wasmtint_core::case::{Case, RootCertificates, SealedLedger};
use wasmtint_core::examine::{SkippedLines, Trace, UnreadInput};
use wasmtint_core::record::Ledger;
use wasmtint_core::report::{Report, TraceCollector};

use super::report::{DOCUMENT_GROUP, ReportArgs, build_command_arguments, path_to_string};
use crate::io::save::{Output, OutputKind};
use crate::io::seal_files::{SealFiles, load_roots, prepare_output};
use crate::io::{is_stdio, load, show};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new(DOCUMENT_GROUP).multiple(true)))]
pub struct CaseArgs {
    #[command(flatten)]
    report: ReportArgs,
    /// Also write an archive from which anyone can repeat the finding. It discloses no other recipient
    #[arg(long, value_name = "FILE.zip", group = DOCUMENT_GROUP)]
    case: Option<PathBuf>,
    /// Include the original in the case, without relocations or symbols. Otherwise the case has the evidence that
    /// needs no original
    #[arg(long, requires_all = ["case", "original"])]
    with_original: bool,
    /// A seal of the ledger, which dates the report and the case. FILE.tsr and FILE.leaves are read with it
    #[arg(long, value_name = "FILE")]
    seal: Option<PathBuf>,
    /// The root certificates of the time-stamping authority, without which the report trusts no date
    #[arg(long, value_name = "FILE.pem", requires = "seal")]
    tsa_root: Option<PathBuf>,
}

/// The report and the case, which `trace` writes after it has traced every file.
pub struct TraceOutputs<'a> {
    args: &'a CaseArgs,
    report_output: Option<Output>,
    case_output: Option<Output>,
    sealed_ledger: Option<SealedLedger>,
    roots: Option<RootCertificates>,
    traces: TraceCollector,
}

impl CaseArgs {
    /// Whether a report or a case is requested.
    pub fn is_requested(&self) -> bool {
        self.report.is_requested() || self.case.is_some()
    }

    /// Validates the seal and the output paths before tracing starts. `inputs` are all files that `trace` reads.
    pub fn prepare_outputs(&self, ledger: &mut Ledger, inputs: &[&Path]) -> Result<TraceOutputs<'_>> {
        let seal_files = self.seal.as_deref().map(SealFiles::new);
        let seal_paths = seal_files.iter().flat_map(|files| [&files.seal, &files.token, &files.leaf_list]);
        let inputs: Vec<&Path> = seal_paths.chain(&self.tsa_root).map(AsRef::as_ref).chain(inputs.to_vec()).collect();
        Ok(TraceOutputs {
            args: self,
            case_output: self
                .case
                .as_deref()
                .map(|path| prepare_output(path, OutputKind::Receipt, &inputs))
                .transpose()?,
            report_output: self.report.prepare_output(&[&inputs[..], self.case.as_deref().as_slice()].concat())?,
            sealed_ledger: seal_files.as_ref().map(|files| open_sealed_ledger(files, ledger)).transpose()?,
            roots: load_roots(self.tsa_root.as_deref())?,
            traces: TraceCollector::default(),
        })
    }

    fn build_case_archive(&self, case: Case<'_>, keys: &[PathBuf]) -> Result<Vec<u8>> {
        let case = if self.with_original { case.with_originals() } else { case };
        let load_input = |path: &str| {
            ensure!(!is_stdio(path.as_ref()), "a case cannot contain standard input. Save it, and give the file");
            load::read_contents(path.as_ref())
        };
        let inputs = case.list_input_paths().into_iter().map(load_input).collect::<Result<Vec<_>>>()?;
        let archive = case.to_zip(&inputs, &build_command_arguments(keys, self.case.as_deref()))?;
        archive.notes.iter().for_each(show::print_note);
        Ok(archive.zip)
    }
}

fn open_sealed_ledger(files: &SealFiles, ledger: &mut Ledger) -> Result<SealedLedger> {
    let (seal, leaf_list) = (files.load_seal()?, files.load_leaf_list()?);
    let is_leaf_list_missing = leaf_list.is_none() && files.seal.is_file();
    let sealed_ledger =
        SealedLedger::open(seal, leaf_list, ledger).with_context(|| show::format_input_path(&files.seal))?;
    if is_leaf_list_missing {
        // The list can be recovered only while the ledger is in its sealed order. A read-only directory is no error.
        let json = sealed_ledger.leaf_list().to_json();
        match files.prepare_leaf_list(&[]).and_then(|output| output.write(json.as_bytes())) {
            Ok(()) => show::print_note(format_args!("saved the seal's leaf list as {}", files.leaf_list.display())),
            Err(error) => show::print_warning(show::format_error(&error)),
        }
    }
    let Some(token) = files.load_token()? else {
        show::print_warning(format_args!(
            "the token {} does not exist, so the seal has no date",
            files.token.display()
        ));
        return Ok(sealed_ledger);
    };
    sealed_ledger.with_token(token).with_context(|| show::format_input_path(&files.token))
}

impl TraceOutputs<'_> {
    /// Adds the result of one file.
    pub fn add_result(&mut self, result: Result<Trace, UnreadInput>) {
        if self.args.is_requested() {
            self.traces.add_result(result);
        }
    }

    /// Writes both the report and the case, or neither.
    pub fn write_files(self, keys: &[PathBuf], ledger: &Path, untried: Vec<SkippedLines>) -> Result<()> {
        let args = self.args;
        if !args.is_requested() {
            if self.sealed_ledger.is_some() {
                show::print_note("the seal matches the ledger, but only --report and --case use its date");
            }
            return Ok(());
        }
        let mut input_paths = build_command_arguments(keys, Some(ledger));
        input_paths.seal = args.seal.as_deref().map(path_to_string);
        input_paths.roots = args.tsa_root.as_deref().map(path_to_string);
        let traces = self.traces.finish(untried);
        let mut report = Report::of_traces(&traces, &input_paths, args.report.build_metadata()?)?;
        if let Some(sealed_ledger) = &self.sealed_ledger {
            sealed_ledger.date_report(&mut report, self.roots.as_ref());
        }

        let mut files = Vec::new();
        match &self.case_output {
            Some(_) if report.export_receipts().is_empty() => {
                show::print_note("no recipient is named, so no case was written")
            }
            Some(output) => {
                files.push((output, args.build_case_archive(Case::new(&report, self.sealed_ledger.as_ref()), keys)?));
            }
            None => {}
        }
        files.extend(self.report_output.iter().map(|output| (output, report.to_html().into_bytes())));
        let staged_files = files.iter().map(|(output, bytes)| output.stage(bytes)).collect::<Result<Vec<_>>>()?;
        staged_files.into_iter().try_for_each(|staged| staged.commit())?;
        report.describe_undated_marks().into_iter().for_each(show::print_note);
        Ok(())
    }
}
