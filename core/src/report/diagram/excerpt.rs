//! Splits an interference graph into overlapping induced subgraphs that are small enough to draw.

use std::collections::BTreeSet;

use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use wasmtint_engine::graph::{WebEdge, WebGraph, WebNode};

use super::style::{EdgeStyle, PaletteIndex};

const MAX_WEBS_PER_EXCERPT: usize = 24;
/// The maximum number of earlier webs that are added to an excerpt to show the constraint edges of one web.
const MAX_CONSTRAINT_NEIGHBORS: usize = 3;

/// The steps of marking a function's coloring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::report) enum MarkingStep {
    /// The interference graph with the compiler's coloring.
    Original,
    /// The same, with the mark's constraint edges.
    Constrained,
    /// The same, with the coloring of the marked copy.
    Recolored,
}

impl MarkingStep {
    pub const ALL: [Self; 3] = [Self::Original, Self::Constrained, Self::Recolored];

    fn get_local(self, web: &WebNode) -> u32 {
        if self == Self::Recolored { web.marked_colour } else { web.colour }
    }
}

/// The appearance of one web at one step.
pub(super) struct WebStyle {
    pub web_index: usize,
    pub local: u32,
    pub palette_index: PaletteIndex,
    pub is_recolored: bool,
    pub tooltip: String,
}

/// How much a mark changed in an excerpt, ordered by the number of recolored webs first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::report) struct ChangeCounts {
    pub recolored_web_count: usize,
    constraint_edge_count: usize,
}

/// The indices in [`GraphExcerpt::webs`] of the two webs of an edge.
pub(super) type Endpoints = [usize; 2];

/// The subgraph of some webs that are consecutive in the code, and of earlier webs to which they have constraint edges.
pub struct GraphExcerpt<'a> {
    pub(in crate::report) graph: &'a WebGraph,
    /// In code order.
    pub(in crate::report) webs: Vec<NodeIndex>,
    /// The locals of those webs under either coloring, in ascending order.
    pub(super) locals: Vec<u32>,
    edges: Vec<(WebEdge, Endpoints)>,
}

/// Sorts webs in code order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WebOrderKey {
    first_live_offset: Option<u32>,
    web: NodeIndex,
}

/// An occurrence of a web in an excerpt.
#[derive(Clone, Copy)]
struct Membership {
    excerpt_index: usize,
    index_in_excerpt: usize,
}

impl<'a> GraphExcerpt<'a> {
    /// Returns excerpts that together contain every web, in code order. There is at least one.
    pub fn split_graph(graph: &'a WebGraph) -> Vec<Self> {
        let mut excerpts: Vec<Self> = Vec::new();
        let mut memberships = vec![Vec::new(); graph.node_count()];
        for (excerpt_index, group) in group_webs(graph).into_iter().enumerate() {
            let webs: Vec<NodeIndex> = group.into_iter().map(|key| key.web).collect();
            for (index_in_excerpt, web) in webs.iter().enumerate() {
                memberships[web.index()].push(Membership { excerpt_index, index_in_excerpt });
            }
            let locals: BTreeSet<u32> =
                webs.iter().flat_map(|&web| [graph[web].colour, graph[web].marked_colour]).collect();
            excerpts.push(Self { graph, webs, locals: locals.into_iter().collect(), edges: Vec::new() });
        }
        // One pass over all edges, because a long-lived web is adjacent to nearly every other.
        for edge in graph.edge_references() {
            let mut endpoint_memberships = [edge.source(), edge.target()].map(|web| &memberships[web.index()]);
            endpoint_memberships.sort_by_key(|memberships| memberships.len());
            let [shorter, longer] = endpoint_memberships;
            for first in shorter {
                if let Ok(index) = longer.binary_search_by_key(&first.excerpt_index, |second| second.excerpt_index) {
                    let endpoints = [first.index_in_excerpt, longer[index].index_in_excerpt];
                    excerpts[first.excerpt_index].edges.push((*edge.weight(), endpoints));
                }
            }
        }
        excerpts
    }

    /// Returns the index of the first excerpt with the most changes.
    pub fn find_most_changed(excerpts: &[Self]) -> usize {
        (0..excerpts.len()).rev().max_by_key(|&index| excerpts[index].count_changes()).unwrap_or(0)
    }

    pub(in crate::report) fn count_changes(&self) -> ChangeCounts {
        let nodes = self.webs.iter().map(|&web| &self.graph[web]);
        ChangeCounts {
            recolored_web_count: nodes.filter(|node| node.colour != node.marked_colour).count(),
            constraint_edge_count: self.edges.iter().filter(|(edge, _)| *edge == WebEdge::Constraint).count(),
        }
    }

    /// Returns the edges that are visible at `step`, in drawing order.
    pub(super) fn style_edges(&self, step: MarkingStep) -> Vec<(EdgeStyle, Endpoints)> {
        let style_edge = |&(edge, endpoints): &(WebEdge, Endpoints)| {
            let [first_local, second_local] = endpoints.map(|index| step.get_local(&self.graph[self.webs[index]]));
            let style = match edge {
                WebEdge::Interference => EdgeStyle::Interference,
                WebEdge::Constraint if step == MarkingStep::Original => return None,
                WebEdge::Constraint if first_local == second_local => EdgeStyle::Violated,
                WebEdge::Constraint => EdgeStyle::Satisfied,
            };
            Some((style, endpoints))
        };
        let mut edges: Vec<_> = self.edges.iter().filter_map(style_edge).collect();
        edges.sort_unstable();
        edges
    }

    /// Returns the index of `local` in [`Self::locals`].
    pub(super) fn get_local_rank(&self, local: u32) -> usize {
        self.locals.partition_point(|&other| other < local)
    }

    pub(super) fn style_web(&self, web: NodeIndex, step: MarkingStep) -> WebStyle {
        let (node, web_index) = (&self.graph[web], web.index());
        let (old_local, new_local, local) = (node.colour, node.marked_colour, step.get_local(node));
        let write_count = node.accesses.iter().filter(|access| access.is_write).count();
        let read_count = node.accesses.len() - write_count;
        let change = if old_local == new_local { String::new() } else { format!(", moved to local {new_local}") };
        WebStyle {
            web_index,
            local,
            palette_index: PaletteIndex(self.get_local_rank(local)),
            is_recolored: local != old_local,
            tooltip: format!(
                "Web {web_index}: {} in local {old_local}{change}. Writes: {write_count}. Reads: {read_count}.",
                node.value_type
            ),
        }
    }
}

/// Fills groups greedily in code order. A web joins a group together with its most relevant earlier neighbors.
fn group_webs(graph: &WebGraph) -> Vec<BTreeSet<WebOrderKey>> {
    let to_key = |web: NodeIndex| WebOrderKey {
        first_live_offset: graph[web].live_ranges.iter().map(|range| range.start).min(),
        web,
    };
    let keys: Vec<_> = graph.node_indices().map(to_key).collect();
    let mut sorted_keys = keys.clone();
    sorted_keys.sort_unstable();

    let (mut groups, mut group) = (Vec::new(), BTreeSet::new());
    for key in sorted_keys {
        let constraint_edges = graph.edges(key.web).filter(|edge| *edge.weight() == WebEdge::Constraint);
        let mut additions: Vec<_> = constraint_edges.map(|edge| keys[edge.target().index()]).collect();
        additions.retain(|neighbor| *neighbor < key);
        // The neighbor that forced the recoloring is the most relevant, and then the nearest.
        additions.sort_unstable_by_key(|neighbor| (graph[neighbor.web].colour == graph[key.web].colour, *neighbor));
        additions.drain(..additions.len().saturating_sub(MAX_CONSTRAINT_NEIGHBORS));
        additions.push(key);
        if group.len() + additions.iter().filter(|addition| !group.contains(*addition)).count() > MAX_WEBS_PER_EXCERPT {
            groups.push(std::mem::take(&mut group));
        }
        group.extend(additions);
    }
    groups.push(group);
    groups
}
