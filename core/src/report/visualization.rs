//! Visualizes the marking of a module: the distribution of the evidence, and the recoloring of one function.

use std::cmp::Reverse;

use serde::Serialize;
use wasmtint_engine::debug_info::FunctionNames;
use wasmtint_engine::graph::{FunctionChanges, GraphError};

use super::diagram::{GraphExcerpt, MarkingStep, render_evidence_map};
use super::listing::Listing;
use crate::demangle::format_function_label;
use crate::examine::formatting::{format_count, format_quantity};
use crate::{Embedder, FunctionId, MarkedModule};

/// The number of functions, in descending order of agreeing sites, from which the example is selected.
const MAX_EXAMPLE_CANDIDATE_COUNT: usize = 100;
const MAX_EXAMPLE_FUNCTION_BYTES: usize = 6000;

/// The diagrams of one marked copy.
pub struct MarkVisualizer<'a, 'm> {
    embedder: &'a Embedder<'m>,
    marked: &'a MarkedModule,
}

/// A function that can be visualized.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct FunctionEntry {
    /// The index among all functions that have a body. Unlike the Wasm function index, it is unique in a component.
    #[serde(rename = "position")]
    pub function_index: usize,
    /// The Wasm function index and the name. The name comes from the module, so escape it.
    pub label: String,
    /// The number of sites that agree with the mark.
    #[serde(rename = "sites")]
    pub agreeing_site_count: u32,
}

/// One excerpt of a function's interference graph, at each step of marking.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct FunctionView {
    /// The function.
    #[serde(flatten)]
    pub function: FunctionEntry,
    /// The number of webs in the whole function.
    #[serde(rename = "webs")]
    pub web_count: usize,
    /// The number of webs that were assigned to another local.
    #[serde(rename = "moved")]
    pub recolored_web_count: usize,
    /// The number of swapped pairs of instruction sequences.
    #[serde(rename = "swapped")]
    pub swap_count: usize,
    /// Those three counts as a sentence.
    pub summary: String,
    /// The index of this excerpt.
    #[serde(rename = "part")]
    pub excerpt_index: usize,
    /// The number of excerpts of the function.
    #[serde(rename = "parts")]
    pub excerpt_count: usize,
    /// The interference graph, the constraint edges, and the new coloring.
    pub steps: [StepView; 3],
}

/// The diagrams of one step of marking a function.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct StepView {
    /// The step's title.
    pub title: &'static str,
    /// The explanation of the diagrams.
    pub caption: &'static str,
    /// The interference graph, as SVG.
    pub graph: String,
    /// The live ranges, as SVG.
    pub ranges: String,
}

impl StepView {
    fn new(excerpt: &GraphExcerpt<'_>, step: MarkingStep) -> Self {
        let (title, caption) = match step {
            MarkingStep::Original => (
                "The graph",
                "Each shape is a web: a value that the function keeps in a local, a numbered slot. Its colour and \
                 number are that local's. A grey edge joins two webs that are needed at the same time, and so cannot \
                 share a local.",
            ),
            MarkingStep::Constrained => (
                "The added edges",
                "The key adds edges between webs that could share a local, but that the mark keeps apart. \
                 An edge is dashed while its two ends still have one colour.",
            ),
            MarkingStep::Recolored => (
                "The new colours",
                "Webs with a ring have moved to another local, so that the added edges join different colours. \
                 The function does the same as before, in as many bytes.",
            ),
        };
        Self { title, caption, graph: excerpt.render_graph(step), ranges: excerpt.render_live_ranges(step) }
    }
}

impl<'a, 'm> MarkVisualizer<'a, 'm> {
    /// `marked` must be a copy that `embedder` produced.
    pub fn new(embedder: &'a Embedder<'m>, marked: &'a MarkedModule) -> Self {
        Self { embedder, marked }
    }

    /// Renders the distribution of the evidence as an SVG of `width` units. Each bar has a function index in
    /// `data-function`.
    pub fn render_evidence_map(&self, width: u32) -> String {
        render_evidence_map(self.embedder.module(), &self.marked.detection.function_agreement, width)
    }

    /// Returns up to `max_count` functions, in descending order of agreeing sites.
    pub fn list_functions(&self, max_count: usize) -> Vec<FunctionEntry> {
        let names = FunctionNames::parse(self.embedder.module());
        self.rank_functions().into_iter().take(max_count).map(|index| self.build_entry(&names, index)).collect()
    }

    /// Returns the index of a small function with many changes, or `None` if the module has no function.
    pub fn select_example_function(&self) -> Option<usize> {
        let (ranked_indices, functions) = (self.rank_functions(), &self.embedder.module().functions);
        let score_function = |&function_index: &usize| {
            let FunctionChanges { graph, swaps, .. } = self.get_changes(function_index).ok()?;
            let best_changes = GraphExcerpt::split_graph(&graph).iter().map(GraphExcerpt::count_changes).max()?;
            Some((best_changes.recolored_web_count > 0 && !swaps.is_empty(), best_changes))
        };
        (ranked_indices.iter().copied())
            .filter(|&index| functions[index].body.len() < MAX_EXAMPLE_FUNCTION_BYTES)
            .take(MAX_EXAMPLE_CANDIDATE_COUNT)
            .max_by_key(score_function)
            .or(ranked_indices.first().copied())
    }

    /// Renders one excerpt of a function. `excerpt_index` is clamped, and defaults to the excerpt with most changes.
    ///
    /// # Errors
    ///
    /// Fails if `function_index` is out of range, or if the function's graph is too large.
    pub fn render_function(
        &self,
        function_index: usize,
        excerpt_index: Option<usize>,
    ) -> Result<FunctionView, GraphError> {
        let FunctionChanges { graph, swaps, .. } = self.get_changes(function_index)?;
        let excerpts = GraphExcerpt::split_graph(&graph);
        let excerpt_index = resolve_excerpt_index(&excerpts, excerpt_index);
        let recolored_web_count = graph.node_weights().filter(|node| node.colour != node.marked_colour).count();
        Ok(FunctionView {
            function: self.build_entry(&FunctionNames::parse(self.embedder.module()), function_index),
            web_count: graph.node_count(),
            recolored_web_count,
            swap_count: swaps.len(),
            summary: format!(
                "In this function, {} of {} moved, and {} of statements or operands changed places.",
                format_count(recolored_web_count),
                format_quantity(graph.node_count(), "web"),
                format_quantity(swaps.len(), "pair")
            ),
            excerpt_index,
            excerpt_count: excerpts.len(),
            steps: MarkingStep::ALL.map(|step| StepView::new(&excerpts[excerpt_index], step)),
        })
    }

    /// Disassembles the same excerpt. It is a separate method so that only its callers link `wasmprinter`.
    ///
    /// # Errors
    ///
    /// Fails if `function_index` is out of range, or if the function's graph is too large.
    pub fn disassemble_function(
        &self,
        function_index: usize,
        excerpt_index: Option<usize>,
    ) -> Result<Listing, GraphError> {
        let FunctionChanges { graph, swaps, .. } = self.get_changes(function_index)?;
        let (module, excerpts) = (self.embedder.module(), GraphExcerpt::split_graph(&graph));
        let excerpt = &excerpts[resolve_excerpt_index(&excerpts, excerpt_index)];
        Ok(Listing::new(module.body(&module.functions[function_index]), excerpt, &swaps))
    }

    fn get_changes(&self, function_index: usize) -> Result<FunctionChanges, GraphError> {
        self.embedder.compute_changes(FunctionId::Position(function_index), self.marked)
    }

    fn count_agreeing_sites(&self, function_index: usize) -> u32 {
        self.marked.detection.function_agreement.get(function_index).map_or(0, |agreement| agreement.agreeing)
    }

    /// Returns all function indices, in descending order of agreeing sites.
    fn rank_functions(&self) -> Vec<usize> {
        let mut indices: Vec<usize> = (0..self.embedder.module().functions.len()).collect();
        indices.sort_by_key(|&index| Reverse(self.count_agreeing_sites(index)));
        indices
    }

    fn build_entry(&self, names: &FunctionNames<'_>, function_index: usize) -> FunctionEntry {
        let label = format_function_label(names, &self.embedder.module().functions[function_index]);
        FunctionEntry { function_index, label, agreeing_site_count: self.count_agreeing_sites(function_index) }
    }
}

fn resolve_excerpt_index(excerpts: &[GraphExcerpt<'_>], requested_index: Option<usize>) -> usize {
    requested_index.unwrap_or_else(|| GraphExcerpt::find_most_changed(excerpts)).min(excerpts.len() - 1)
}
