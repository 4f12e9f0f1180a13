//! Draws a histogram of the agreeing and disagreeing sites along a module's code.

use askama::Template;
use wasmtint_engine::debug_info::FunctionNames;
use wasmtint_engine::detect::FunctionAgreement;
use wasmtint_engine::module::Module;

use super::style::{AGREEING_COLOR, DISAGREEING_COLOR};
use crate::demangle::format_function_label;
use crate::examine::formatting::format_count;
use crate::report::text::render_template;

const HEIGHT: f64 = 170.0;
const PLOT_TOP: f64 = 26.0;
const PLOT_BOTTOM: f64 = HEIGHT - 24.0;
/// Consecutive functions are merged into one bin until its bar has this width.
const MIN_BAR_WIDTH: f64 = 6.0;

/// The totals of some consecutive functions.
#[derive(Default)]
struct Bin {
    code_bytes: usize,
    function_count: usize,
    agreeing_count: usize,
    disagreeing_count: usize,
    /// The last function that has the bin's maximum number of agreeing sites, and that number.
    top_function_index: usize,
    top_agreeing_count: u32,
}

struct Bar {
    bin: Bin,
    label: String,
    x: f64,
    width: f64,
    height_above: f64,
    height_below: f64,
}

#[derive(Template)]
#[template(path = "diagram/evidence-map.svg")]
struct EvidenceMapTemplate {
    width: f64,
    axis_y: f64,
    bars: Vec<Bar>,
    agreeing_total: String,
    disagreeing_total: String,
    code_bytes: String,
}

fn build_bins(module: &Module<'_>, agreements: &[FunctionAgreement], width: f64) -> Vec<Bin> {
    let min_bin_bytes = (module.code_bytes() as f64 * MIN_BAR_WIDTH / width) as usize;
    let (mut bins, mut bin, mut remaining_bytes) = (Vec::new(), Bin::default(), module.code_bytes());
    for (function_index, function) in module.functions.iter().enumerate() {
        let agreement = agreements.get(function_index).copied().unwrap_or_default();
        bin.code_bytes += function.body.len();
        bin.function_count += 1;
        bin.agreeing_count += agreement.agreeing as usize;
        bin.disagreeing_count += agreement.disagreeing as usize;
        if agreement.agreeing >= bin.top_agreeing_count {
            (bin.top_function_index, bin.top_agreeing_count) = (function_index, agreement.agreeing);
        }
        remaining_bytes -= function.body.len();
        if remaining_bytes == 0 || (bin.code_bytes >= min_bin_bytes && remaining_bytes >= min_bin_bytes) {
            bins.push(std::mem::take(&mut bin));
        }
    }
    bins
}

/// Renders the per-function `agreements` as an SVG of `width` units. The area of a bar is proportional to its site
/// count, and its `data-function` is the index of its function with the most agreeing sites.
pub(in crate::report) fn render_evidence_map(
    module: &Module<'_>,
    agreements: &[FunctionAgreement],
    width: u32,
) -> String {
    let (names, width) = (FunctionNames::parse(module), f64::from(width));
    let bins = build_bins(module, agreements, width);
    let counters: [fn(&Bin) -> usize; 2] = [|bin| bin.agreeing_count, |bin| bin.disagreeing_count];
    let [max_density_above, max_density_below] = counters
        .map(|count_sites| bins.iter().map(|bin| count_sites(bin) as f64 / bin.code_bytes as f64).fold(0.0, f64::max));
    let [agreeing_total, disagreeing_total] =
        counters.map(|count_sites| format_count(bins.iter().map(count_sites).sum()));
    let density_range = max_density_above + max_density_below;
    let y_scale = if density_range > 0.0 { (PLOT_BOTTOM - PLOT_TOP) / density_range } else { 0.0 };

    let (mut bars, mut x) = (Vec::new(), 0.0);
    for bin in bins {
        let bin_width = width * bin.code_bytes as f64 / module.code_bytes() as f64;
        let [height_above, height_below] =
            counters.map(|count_sites| y_scale * count_sites(&bin) as f64 / bin.code_bytes as f64);
        let label = format_function_label(&names, &module.functions[bin.top_function_index]);
        bars.push(Bar { bin, label, x, width: (bin_width - 1.0).max(0.0), height_above, height_below });
        x += bin_width;
    }
    let (axis_y, code_bytes) = (PLOT_BOTTOM - max_density_below * y_scale, format_count(module.code_bytes()));
    render_template(&EvidenceMapTemplate { width, axis_y, bars, agreeing_total, disagreeing_total, code_bytes })
}
