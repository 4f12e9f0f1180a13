//! The `inspect` workflows: the marking capacity of each module in a file, and the interference graph of one function.

use std::str::FromStr;

use serde::Serialize;
use wasmtint_engine::embed::Acceptance;
use wasmtint_engine::graph::{GraphError, WebEdge, WebGraph, build_function_graph};

use crate::examine::Summary;
use crate::examine::formatting::{self, format_bits, format_count, format_quantity};
use crate::report::{GraphExcerpt, build_constrained_graph, render_graph_dot};
use crate::{
    Capacity, EmbedError, EmbedOptions, Embedder, FunctionId, Mark, Message, SecretKey, measure_capacity_with,
};

/// An error in inspecting a module.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InspectError {
    /// The module cannot be analyzed or marked.
    #[error("{display_name}")]
    Embed {
        /// The file name, with the module number if the file has several modules.
        display_name: String,
        /// The cause.
        source: EmbedError,
    },
    /// The function does not exist, or its graph is too large.
    #[error("{display_name}")]
    Graph {
        /// The file name.
        display_name: String,
        /// The cause.
        source: GraphError,
    },
    /// The requested SVG excerpt does not exist.
    #[error("the graph has no part {excerpt_number}. Give a number from 1 to {excerpt_count}")]
    ExcerptOutOfRange {
        /// The requested 1-based number.
        excerpt_number: usize,
        /// The number of excerpts.
        excerpt_count: usize,
    },
    /// An excerpt was requested in DOT format.
    #[error("part {0} was requested, but DOT output always has the whole graph. Omit the part, or use the format svg")]
    ExcerptOfDot(usize),
}

/// The result of inspecting one module of a file.
pub enum ModuleInspection {
    /// The module was analyzed.
    Analyzed {
        /// The capacity, which serializes to the JSON of `inspect`.
        capacity: Box<Capacity>,
        /// The capacity as human-readable text.
        summary: Summary,
    },
    /// The module is invalid and was skipped. Scripts embed invalid modules for feature detection.
    Skipped {
        /// The warning to show.
        warning: String,
    },
}

/// Computes the capacity of each of the `modules` of the file `file_name`, under the options with which it would be
/// marked. With `key`, the result is exact instead of an estimate.
///
/// # Errors
///
/// [`InspectError::Embed`] if every module is invalid, or if a valid module cannot be analyzed with its options.
pub fn inspect_modules(
    file_name: &str,
    modules: &[(&[u8], EmbedOptions)],
    key: Option<&SecretKey>,
) -> Result<Vec<ModuleInspection>, InspectError> {
    let (file_name, mut skipped_count) = (formatting::display_file_name(file_name), 0);
    let inspect_module = |((module, options), number): (&(&[u8], EmbedOptions), usize)| {
        let display_name = match modules.len() {
            1 => file_name.into(),
            module_count => format!("{file_name} (module {number} of {module_count})"),
        };
        match measure_capacity_with(module, options, key) {
            Ok(capacity) => {
                let summary = summarize_capacity(display_name, module.len(), &capacity);
                Ok(ModuleInspection::Analyzed { capacity: Box::new(capacity), summary })
            }
            Err(EmbedError::Module(error)) if skipped_count + 1 < modules.len() => {
                skipped_count += 1;
                Ok(ModuleInspection::Skipped { warning: format!("{display_name} was skipped: {error}") })
            }
            Err(source) => Err(InspectError::Embed { display_name, source }),
        }
    };
    modules.iter().zip(1..).map(inspect_module).collect()
}

fn summarize_capacity(display_name: String, module_size: usize, capacity: &Capacity) -> Summary {
    let describe_mark = |evidence_bits, fit| {
        let decision = match fit {
            Acceptance::Yes => "accepted",
            Acceptance::Borderline => "so near the minimum that the key decides",
            Acceptance::No => "rejected",
        };
        format!("about {}, {decision}", format_bits(evidence_bits))
    };
    let site_counts =
        capacity.sites.iter().map(|(carrier, site_count)| format!("{carrier} {}", format_count(*site_count)));
    let largest_functions = capacity.largest.iter().enumerate().map(|(rank, &(index, web_count))| {
        let function = capacity.largest_in.get(rank).map_or(index.into(), |&core| FunctionId::InCore { core, index });
        format!("function {function} ({})", format_quantity(web_count, "web"))
    });
    let max_message = match capacity.message_bytes {
        0 => "no length is guaranteed to fit".into(),
        byte_count => format!("up to {byte_count} bytes"),
    };
    let (code_size, functions) = (format_count(capacity.code_bytes), format_quantity(capacity.functions, "function"));

    let mut summary = Summary::new(display_name);
    summary.add_row("Size", format!("{} bytes, {code_size} of them in {functions}", format_count(module_size)));
    summary.add_row("Sites", site_counts.collect::<Vec<_>>().join(", "));
    summary.add_row("Copy mark", describe_mark(capacity.copy_evidence_bits, capacity.takes_copies));
    summary.add_row("Message mark", describe_mark(capacity.evidence_bits, capacity.takes_message));
    summary.add_row("Message", max_message);
    summary.add_row("Largest", largest_functions.collect::<Vec<_>>().join(", "));
    summary.notes.clone_from(&capacity.notes);
    summary.remedies.clone_from(&capacity.remedies);
    summary
}

/// The output format of a graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GraphFormat {
    /// Graphviz source of the whole graph.
    #[default]
    Dot,
    /// An image of one excerpt of the graph.
    Svg,
}

impl FromStr for GraphFormat {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "dot" => Ok(Self::Dot),
            "svg" => Ok(Self::Svg),
            _ => Err("expected dot or svg"),
        }
    }
}

/// The mark whose constraint edges a graph shows.
pub enum GraphMark {
    /// The mark that would be embedded in an unmarked module.
    Planned {
        /// The owner's key.
        key: Box<SecretKey>,
        /// The message to embed.
        message: Message,
        /// The options to embed with.
        options: Box<EmbedOptions>,
    },
    /// The mark that the module already contains.
    Embedded(Mark),
}

/// Specifies the graph that [`render_graph`] draws.
pub struct GraphRequest {
    /// The function whose interference graph to draw.
    pub function: FunctionId,
    /// The mark whose constraint edges to add.
    pub mark: Option<GraphMark>,
    /// The output format.
    pub format: GraphFormat,
    /// The 1-based SVG excerpt. The default is the one in which the mark changes the most.
    pub excerpt_number: Option<usize>,
}

/// A rendered interference graph. It serializes to the JSON of `inspect --function`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RenderedGraph {
    #[serde(skip)]
    function: FunctionId,
    #[serde(rename = "function")]
    function_index: Option<u32>,
    #[serde(rename = "core")]
    core_module_index: Option<usize>,
    #[serde(rename = "webs")]
    web_count: usize,
    #[serde(rename = "interference_edges")]
    interference_edge_count: usize,
    #[serde(rename = "constraint_edges")]
    constraint_edge_count: usize,
    /// The DOT or SVG source. A front end that writes it to a file takes it out, and the JSON field is then null.
    #[serde(rename = "graph")]
    pub source: Option<String>,
    /// States which excerpt is shown, if there are several and none was requested.
    #[serde(skip)]
    pub excerpt_note: Option<String>,
}

impl RenderedGraph {
    /// Summarizes a graph that was written to `output_name`.
    pub fn summary(&self, output_name: &str) -> Summary {
        let mut summary = Summary::new(format!("Drew function {} in {output_name}", self.function));
        summary.add_row("Webs", format_count(self.web_count));
        summary.add_row("Interference edges", format_count(self.interference_edge_count));
        summary.add_row("Constraint edges", format_count(self.constraint_edge_count));
        summary
    }
}

/// Renders the interference graph of one function of `module`, whose file is `file_name`.
///
/// # Errors
///
/// Fails if `module` is invalid or cannot take the planned mark, or if the function or the excerpt does not exist.
pub fn render_graph(file_name: &str, module: &[u8], request: &GraphRequest) -> Result<RenderedGraph, InspectError> {
    let (graph, function) = (build_graph(formatting::display_file_name(file_name), module, request)?, request.function);
    let (source, excerpt_note) = match (request.format, request.excerpt_number) {
        (GraphFormat::Dot, None) => (render_graph_dot(&graph), None),
        (GraphFormat::Dot, Some(excerpt_number)) => return Err(InspectError::ExcerptOfDot(excerpt_number)),
        (GraphFormat::Svg, requested_number) => {
            let excerpts = GraphExcerpt::split_graph(&graph);
            let excerpt_number = requested_number.unwrap_or_else(|| GraphExcerpt::find_most_changed(&excerpts) + 1);
            let excerpt_count = excerpts.len();
            let excerpt = (excerpt_number.checked_sub(1).and_then(|index| excerpts.get(index)))
                .ok_or(InspectError::ExcerptOutOfRange { excerpt_number, excerpt_count })?;
            let caption = format!("part {excerpt_number} of {excerpt_count}");
            let note = (excerpt_count > 1 && requested_number.is_none()).then(|| format!("the image shows {caption}"));
            (excerpt.to_svg(&format!("function {function}, {caption}")), note)
        }
    };
    let (core_module_index, function_index) = match function {
        FunctionId::InCore { core, index } => (Some(core), Some(index)),
        FunctionId::Index(index) => (None, Some(index)),
        FunctionId::Position(_) => (None, None),
    };
    let constraint_edge_count = graph.edge_weights().filter(|&&edge| edge == WebEdge::Constraint).count();
    Ok(RenderedGraph {
        function,
        function_index,
        core_module_index,
        web_count: graph.node_count(),
        interference_edge_count: graph.edge_count() - constraint_edge_count,
        constraint_edge_count,
        source: Some(source),
        excerpt_note,
    })
}

fn build_graph(display_name: &str, module: &[u8], request: &GraphRequest) -> Result<WebGraph, InspectError> {
    let graph = match &request.mark {
        None => build_function_graph(module, request.function),
        Some(GraphMark::Embedded(mark)) => build_constrained_graph(module, request.function, mark),
        Some(GraphMark::Planned { key, message, options }) => {
            let add_context = |source| InspectError::Embed { display_name: display_name.into(), source };
            let embedder = Embedder::new(module, key, options).map_err(add_context)?;
            embedder.build_graph(request.function, &embedder.embed(message).map_err(add_context)?)
        }
    };
    graph.map_err(|source| InspectError::Graph { display_name: display_name.into(), source })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_invalid_module_is_skipped_unless_all_are_invalid() {
        let [valid, invalid] =
            ["(module (func))", "(module (func (result i32)))"].map(|text| wat::parse_str(text).unwrap());
        let inspect = |modules: [&[u8]; 2]| {
            inspect_modules("app.js", &modules.map(|module| (module, EmbedOptions::default())), None)
        };
        let results = inspect([&invalid, &valid]).unwrap();
        assert!(matches!(results[..], [ModuleInspection::Skipped { .. }, ModuleInspection::Analyzed { .. }]));
        assert!(matches!(inspect([&invalid, &invalid]), Err(InspectError::Embed { .. })));
    }

    #[test]
    fn a_graph_counts_its_webs_and_edges_and_rejects_a_missing_excerpt() {
        let text = "(module (func (param i32 i32) (result i32) (i32.sub (local.get 0) (local.get 1))))";
        let render = |format, excerpt_number| {
            let request = GraphRequest { function: FunctionId::Index(0), mark: None, format, excerpt_number };
            render_graph("app.wasm", &wat::parse_str(text).unwrap(), &request)
        };
        let graph = RenderedGraph { source: None, ..render(GraphFormat::Dot, None).unwrap() };
        let expected = json!({ "function": 0, "core": null, "webs": 2, "interference_edges": 1, "constraint_edges": 0, "graph": null });
        assert_eq!(json!(graph), expected);
        assert!(matches!(render(GraphFormat::Dot, Some(1)), Err(InspectError::ExcerptOfDot(1))));
        for number in [0, 2] {
            let result = render(GraphFormat::Svg, Some(number));
            assert!(matches!(result, Err(InspectError::ExcerptOutOfRange { excerpt_count: 1, .. })));
        }
    }
}
