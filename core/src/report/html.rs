//! Renders a report as one self-contained HTML page.

use askama::Template;
use wasmtint_engine::align::{Comparison, FunctionLabel, FunctionMatch};
use wasmtint_engine::module::Module;

use super::checks::{Answer, Check};
use super::diagram::render_evidence_map;
use super::example_function::ExampleFunction;
use super::file_names::get_base_name;
use super::glossary;
use super::model::{ExaminationKind, Report};
use super::text::render_template;
use super::verdict::ClaimSpan;
use crate::Detection;
use crate::demangle::demangle_symbol;
use crate::examine::formatting::{format_count, format_percent};

const EVIDENCE_MAP_WIDTH: u32 = 760;
const MAX_LISTED_FUNCTIONS: usize = 10;

#[derive(Template)]
#[template(path = "report.html")]
struct ReportTemplate<'a> {
    report: &'a Report<'a>,
    suspect_name: &'a str,
    checks: Vec<Check>,
    date_warning: Option<&'static str>,
    evidence_map: Option<EvidenceMap>,
    evidence_rows: Vec<EvidenceRow>,
    shared_code: Option<SharedCode>,
    example_function: Option<ExampleFunction>,
}

struct EvidenceMap {
    svg: String,
    /// The number of sites in the evidence table that the map does not show, if there are any.
    omitted_sites: Option<String>,
}

struct EvidenceRow {
    label: String,
    sites: String,
    bits: String,
}

/// A comparison with the original, formatted.
struct SharedCode {
    compared_bytes: String,
    shared_bytes: String,
    shared_percent: String,
    /// The size of the functions that `--exclude` removed, if there are any.
    excluded_bytes: Option<String>,
    largest_functions: Vec<SharedFunctionRow>,
}

struct SharedFunctionRow {
    original_label: String,
    suspect_label: String,
    bytes: String,
    similarity: String,
}

impl Report<'_> {
    /// Renders a page that loads no other file, runs no script, and contains no secret key and no signature.
    pub fn to_html(&self) -> String {
        let entry = self.primary_entry();
        let detection = entry.detection.filter(|detection| detection.is_found());
        let module = detection.and_then(|_| entry.parse_module());
        let code_evidence =
            module.as_ref().zip(detection).filter(|(_, detection)| !detection.function_agreement.is_empty());
        render_template(&ReportTemplate {
            report: self,
            suspect_name: get_base_name(&entry.suspect.name),
            checks: self.evaluate_checks(),
            date_warning: self.get_date_warning(),
            evidence_map: code_evidence.map(|(module, detection)| EvidenceMap::new(module, detection)),
            evidence_rows: detection.map(build_evidence_rows).unwrap_or_default(),
            shared_code: entry.comparison.map(SharedCode::new),
            example_function: code_evidence.and_then(|(module, detection)| {
                ExampleFunction::select(module, entry.mark.as_ref()?, &detection.function_agreement)
            }),
        })
    }
}

impl EvidenceMap {
    fn new(module: &Module<'_>, detection: &Detection) -> Self {
        let agreements = detection.function_agreement.iter().take(module.functions.len());
        let drawn_count: usize =
            agreements.map(|agreement| (agreement.agreeing + agreement.disagreeing) as usize).sum();
        let site_count: usize = detection.carriers.values().map(|evidence| evidence.sites).sum();
        Self {
            svg: render_evidence_map(module, &detection.function_agreement, EVIDENCE_MAP_WIDTH),
            omitted_sites: (site_count > drawn_count).then(|| format_count(site_count - drawn_count)),
        }
    }
}

/// Returns one row for each carrier, a row for the difference from the total, if any, and the total.
fn build_evidence_rows(detection: &Detection) -> Vec<EvidenceRow> {
    let (mut rows, mut total_site_count, mut carrier_bits_sum) = (Vec::new(), 0, 0);
    for (carrier, evidence) in &detection.carriers {
        let (site_count, carrier_bits) = (evidence.sites, evidence.evidence_bits as usize);
        if site_count > 0 || carrier_bits > 0 {
            let label = format!("{} ({carrier})", carrier.description());
            rows.push(EvidenceRow { label, sites: format_count(site_count), bits: format_count(carrier_bits) });
            total_site_count += site_count;
            carrier_bits_sum += carrier_bits;
        }
    }
    let total_bits = detection.evidence_bits as usize;
    if total_bits != carrier_bits_sum {
        let (label, sign) = if total_bits < carrier_bits_sum {
            ("Correction for all that was tried", "\u{2212}")
        } else {
            ("Gain from weighting parts of the code separately", "")
        };
        let bits = format!("{sign}{}", format_count(total_bits.abs_diff(carrier_bits_sum)));
        rows.push(EvidenceRow { label: label.into(), sites: String::new(), bits });
    }
    rows.push(EvidenceRow {
        label: "Total".into(),
        sites: format_count(total_site_count),
        bits: format_count(total_bits),
    });
    rows
}

impl SharedCode {
    fn new(comparison: &Comparison) -> Self {
        let format_row = |pair: &FunctionMatch| SharedFunctionRow {
            original_label: format_function_label(&pair.original),
            suspect_label: format_function_label(&pair.suspect),
            bytes: format_count(pair.original.bytes),
            similarity: format_percent(pair.similarity),
        };
        Self {
            compared_bytes: format_count(comparison.compared_bytes),
            shared_bytes: format_count(comparison.shared_bytes),
            shared_percent: format_percent(comparison.shared),
            excluded_bytes: (comparison.excluded_functions > 0).then(|| format_count(comparison.excluded_bytes)),
            largest_functions: comparison.functions.iter().take(MAX_LISTED_FUNCTIONS).map(format_row).collect(),
        }
    }
}

fn format_function_label(function: &FunctionLabel) -> String {
    let index = function.index;
    function.name.as_ref().map_or_else(|| index.to_string(), |symbol| format!("{index} ({})", demangle_symbol(symbol)))
}
