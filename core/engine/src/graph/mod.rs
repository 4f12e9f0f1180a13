//! The interference graph of one function, as a petgraph.
//!
//! The nodes are def-use webs, and a web's color is its local. Interference edges are found by a sweep over the live
//! ranges. Constraint edges are the ones that a mark adds, as in Qu and Potkonjak's graph-coloring watermark.

mod function_id;

use std::fmt;
use std::ops::Range;

use petgraph::graph::{NodeIndex, UnGraph};
use wasmparser::ValType;

pub use self::function_id::FunctionId;
use crate::analysis::{FunctionAnalysis, LiveRange, WebId};
use crate::carrier::RewritePlan;
use crate::module::{Module, ModuleError, Swap};

/// The maximum number of interference edges in a graph.
const MAX_EDGES: usize = 4_000_000;

/// The interference graph of one function. The node with index `i` is the web `WebId(i)`.
pub type WebGraph = UnGraph<WebNode, WebEdge>;

/// A def-use web: the definitions of a local that reach a common use, with those uses.
#[derive(Clone, Debug)]
pub struct WebNode {
    /// The index of the web's local.
    pub colour: u32,
    /// The index of the web's local in the marked copy. Without a mark, it equals `colour`.
    pub marked_colour: u32,
    /// The type of the local. Only webs of the same type are connected by edges.
    pub value_type: WebType,
    /// Whether the web has several definitions, or a parameter's entry value.
    pub is_merge: bool,
    /// The definitions and uses, in code order.
    pub accesses: Vec<WebAccess>,
    /// The live ranges, as byte offsets in the function body.
    pub live_ranges: Vec<Range<u32>>,
}

/// The value type of a web. It displays in the syntax of the WebAssembly text format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WebType(ValType);

impl fmt::Display for WebType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A definition or use of a web.
#[derive(Clone, Copy, Debug)]
pub struct WebAccess {
    /// The byte offset of the instruction in the unmarked function body.
    pub offset: u32,
    /// Whether the instruction is a `local.set` or `local.tee`.
    pub is_write: bool,
}

/// The reason why two webs must have different colors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WebEdge {
    /// Their live ranges overlap.
    Interference,
    /// The mark added the edge.
    Constraint,
}

/// The changes that a mark makes to one function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionChanges {
    /// The interference graph, with the original and the marked coloring.
    pub graph: WebGraph,
    /// The swaps of instruction ranges, in order of application.
    pub swaps: Vec<Swap>,
    /// The marked function body.
    pub body: Vec<u8>,
}

/// An error in building an interference graph.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// The input is not a valid module.
    #[error(transparent)]
    Module(#[from] ModuleError),
    /// The function index refers to an import, or is out of range.
    #[error("the module defines no function {0}. Imported functions have the first indices, and no body")]
    UndefinedIndex(u32),
    /// The core module or position does not contain the function.
    #[error("the module defines no function {0}")]
    FunctionNotFound(FunctionId),
    /// Several core modules of a component define the function index.
    #[error(
        "several core modules define a function {index}. Specify one of {}",
        cores.iter().map(|core| format!("{core}:{index}")).collect::<Vec<_>>().join(", ")
    )]
    Ambiguous {
        /// The function index.
        index: u32,
        /// The indices of the core modules that define it.
        cores: Vec<usize>,
    },
    /// The graph of the function with this index exceeds the edge limit.
    #[error("function {0} has more than {MAX_EDGES} interference edges. Select a smaller function")]
    TooLarge(u32),
}

/// Builds the interference graph of `function` in `module`.
///
/// [`Embedder::build_graph`](crate::embed::Embedder::build_graph) also includes a mark's constraint edges and coloring.
///
/// # Errors
///
/// Returns [`GraphError`] if `module` is invalid, if `function` does not identify exactly one defined function, or if
/// the graph has more than four million edges.
pub fn build_function_graph(module: &[u8], function: impl Into<FunctionId>) -> Result<WebGraph, GraphError> {
    let (module, function) = (Module::parse(module)?, function.into());
    let (_, analysis) = analyze_function(&module, function)?;
    build_web_graph(&analysis, None).ok_or_else(|| function.too_large_error(&module))
}

/// Resolves and analyzes `function`. Returns its index in [`Module::functions`], and the analysis.
pub fn analyze_function(
    module: &Module<'_>,
    function: impl Into<FunctionId>,
) -> Result<(usize, FunctionAnalysis), GraphError> {
    let function_index = function.into().resolve(module)?;
    let (function, mut analysis) = (&module.functions[function_index], FunctionAnalysis::default());
    analysis.analyze(function, module.body(function))?;
    Ok((function_index, analysis))
}

/// Builds the graph of an analyzed function, with the coloring and constraint edges of `plan` if there is one. Returns
/// `None` if the graph exceeds the edge limit.
pub fn build_web_graph(analysis: &FunctionAnalysis, plan: Option<&RewritePlan<'_>>) -> Option<WebGraph> {
    let (locals, accesses) = (analysis.locals(), analysis.accesses());
    let node_index = |web: WebId| NodeIndex::new(web.index());
    let mut graph = WebGraph::default();
    for (web, web_index) in analysis.webs().iter().zip(0..) {
        let marked_local = plan.map_or(web.local, |plan| plan.coloring.get_color(WebId(web_index)));
        graph.add_node(WebNode {
            colour: locals[web.local.index()].wasm_index,
            marked_colour: locals[marked_local.index()].wasm_index,
            value_type: WebType(locals[web.local.index()].value_type),
            is_merge: web.is_merge,
            accesses: Vec::new(),
            live_ranges: Vec::new(),
        });
    }
    for access in accesses {
        graph[node_index(access.web)].accesses.push(WebAccess { offset: access.offset, is_write: access.is_write });
    }

    let mut live_ranges = analysis.compute_live_ranges();
    live_ranges.sort_unstable_by_key(|range| (range.start, range.web));
    let mut edges = foldhash::HashSet::default();
    let mut add_edge = |graph: &mut WebGraph, source: NodeIndex, target: NodeIndex, edge: WebEdge| {
        if graph[source].value_type == graph[target].value_type && edges.insert((source, target)) {
            graph.add_edge(source, target, edge);
        }
    };
    let mut active_ranges: Vec<LiveRange> = Vec::new();
    for range in live_ranges {
        let start_offset = if range.start == 0 { 0 } else { accesses[range.start as usize / 2].offset };
        graph[node_index(range.web)].live_ranges.push(start_offset..accesses[(range.end as usize - 1) / 2].offset + 1);
        active_ranges.retain(|active| active.end > range.start);
        for active in &active_ranges {
            let (source, target) = (active.web.min(range.web), active.web.max(range.web));
            add_edge(&mut graph, node_index(source), node_index(target), WebEdge::Interference);
        }
        if graph.edge_count() > MAX_EDGES {
            return None;
        }
        active_ranges.push(range);
    }
    for (source, target) in plan.iter().flat_map(|plan| plan.coloring.collect_constraint_edges()) {
        add_edge(&mut graph, node_index(source), node_index(target), WebEdge::Constraint);
    }
    Some(graph)
}
