//! Derives the constraint edges of a mark from a suspect, without the secret key or the original.
//!
//! A receipt determines the target bits of the signature sites only, so the edges of payload sites are omitted.

use petgraph::graph::NodeIndex;
use wasmtint_engine::analysis::{FunctionAnalysis, LocalId, WebId};
use wasmtint_engine::carrier::{TargetPattern, web_predecessors};
use wasmtint_engine::graph::{GraphError, WebEdge, WebGraph};
use wasmtint_engine::graph::{analyze_function, build_web_graph};
use wasmtint_engine::module::Module;

use crate::{FunctionId, Mark, Suspect};

/// The maximum number of locals whose predecessor webs are tested for one web.
const MAX_TESTED_LOCAL_COUNT: u32 = 256;

/// Builds the interference graph of a function of `suspect`, with a constraint edge between each web and each
/// predecessor that `mark` forbids for it. Where the function disagrees with the mark, both endpoints have one color.
///
/// # Errors
///
/// Fails if `suspect` is not a valid module, if it has no such `function`, or if the graph is too large.
pub fn build_constrained_graph(
    suspect: &[u8],
    function: impl Into<FunctionId>,
    mark: &Mark,
) -> Result<WebGraph, GraphError> {
    let (module, function) = (Module::parse(suspect)?, function.into());
    let (_, analysis) = analyze_function(&module, function)?;
    let constrained = add_constraint_edges(&analysis, &Suspect::read(suspect)?.into_signature_targets(mark));
    Ok(constrained.ok_or_else(|| function.too_large_error(&module))?.graph)
}

/// A function's interference graph with a mark's constraint edges.
pub(super) struct ConstrainedGraph {
    pub graph: WebGraph,
    /// The number of webs whose actual predecessor agrees with the mark, minus the number of those that disagree.
    pub net_agreement: isize,
}

/// Returns `None` if the interference graph has too many edges.
pub(super) fn add_constraint_edges(
    analysis: &FunctionAnalysis,
    target_pattern: &impl TargetPattern,
) -> Option<ConstrainedGraph> {
    let (mut graph, mut net_agreement) = (build_web_graph(analysis, None)?, 0);
    let (webs, to_node) = (analysis.webs(), |web: WebId| NodeIndex::new(web.index()));
    let tested_local_count = MAX_TESTED_LOCAL_COUNT.min(analysis.locals().len() as u32);
    web_predecessors::for_each_eligible_web(
        analysis,
        |_| true,
        |web_id, web, predecessors| {
            if web.is_precolored {
                return web.local;
            }
            let is_allowed = |predecessor: WebId| {
                target_pattern(&web_predecessors::build_site(
                    web,
                    web.context_hash(),
                    Some(webs[predecessor.index()].context_hash()),
                ))
            };
            net_agreement += predecessors
                .get_predecessor(web.local)
                .and_then(is_allowed)
                .map_or(0, |agrees| if agrees { 1 } else { -1 });
            let locals = (0..tested_local_count).map(LocalId).chain([web.local]);
            let candidates = locals.filter_map(|local| predecessors.get_predecessor(local));
            for forbidden in candidates.filter(|&predecessor| is_allowed(predecessor) == Some(false)) {
                let (source, target) = (to_node(web_id), to_node(forbidden));
                if graph[source].value_type == graph[target].value_type && !graph.contains_edge(source, target) {
                    graph.add_edge(source, target, WebEdge::Constraint);
                }
            }
            web.local
        },
    );
    Some(ConstrainedGraph { graph, net_agreement })
}
