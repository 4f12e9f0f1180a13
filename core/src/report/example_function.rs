//! Selects the function of a suspect whose coloring best illustrates the mark.

use std::cmp::Reverse;

use wasmtint_engine::analysis::FunctionAnalysis;
use wasmtint_engine::debug_info::FunctionNames;
use wasmtint_engine::detect::FunctionAgreement;
use wasmtint_engine::module::Module;

use super::constraint_edges::{ConstrainedGraph, add_constraint_edges};
use super::diagram::{GraphExcerpt, MarkingStep};
use crate::demangle::format_function_label;
use crate::examine::formatting::format_count;
use crate::{Mark, Suspect};

/// The number of functions, in descending order of agreeing sites, whose graphs are built and compared.
const MAX_CANDIDATE_COUNT: usize = 16;
/// Larger functions are skipped, because their interference graphs take long to build.
const MAX_FUNCTION_BYTES: usize = 20_000;

/// The diagrams of one excerpt of a function's interference graph, with the mark's constraint edges.
pub(super) struct ExampleFunction {
    pub label: String,
    pub shown_web_count: usize,
    /// Formatted.
    pub total_web_count: String,
    pub graph_svg: String,
    pub live_ranges_svg: String,
}

impl ExampleFunction {
    /// Returns `None` if no candidate's coloring has more agreeing than disagreeing sites.
    pub fn select(module: &Module<'_>, mark: &Mark, agreements: &[FunctionAgreement]) -> Option<Self> {
        let mut candidates: Vec<_> = module.functions.iter().zip(agreements).collect();
        candidates.retain(|(function, agreement)| function.body.len() < MAX_FUNCTION_BYTES && agreement.agreeing > 0);
        candidates.sort_by_key(|(function, agreement)| Reverse((agreement.agreeing, function.body.len())));
        let target_pattern = Suspect::read(module.bytes).ok()?.into_signature_targets(mark);
        let mut analysis = FunctionAnalysis::default();
        let graphs = candidates.into_iter().take(MAX_CANDIDATE_COUNT).filter_map(|(function, _)| {
            analysis.analyze_prevalidated(function, module.body(function)).ok()?;
            let constrained = add_constraint_edges(&analysis, &target_pattern)?;
            (constrained.net_agreement > 0).then_some((function, constrained))
        });
        let (function, ConstrainedGraph { graph, .. }) =
            graphs.min_by_key(|(_, constrained)| Reverse(constrained.net_agreement))?;
        let excerpts = GraphExcerpt::split_graph(&graph);
        let excerpt = &excerpts[GraphExcerpt::find_most_changed(&excerpts)];
        Some(Self {
            label: format_function_label(&FunctionNames::parse(module), function),
            shown_web_count: excerpt.webs.len(),
            total_web_count: format_count(graph.node_count()),
            graph_svg: excerpt.render_graph(MarkingStep::Recolored),
            live_ranges_svg: excerpt.render_live_ranges(MarkingStep::Recolored),
        })
    }
}
