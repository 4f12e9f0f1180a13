//! QP, QPS and QPI. Each visits the vertices in order, and encodes a bit by adding a constraint edge from the vertex to
//! one of two candidates.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::graph::Graph;

/// The maximum message length that [`find_qp_collision`] enumerates.
pub(super) const MAX_COLLISION_BITS: usize = 16;

/// A published graph-coloring watermark scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Qu and Potkonjak. The candidates are the next two non-neighbors, cyclically. The whole graph is then recolored.
    Qp,
    /// Myles and Collberg. The triples are monochromatic and disjoint. The selected candidate gets another color.
    Qps,
    /// Zhu and Thomborson. The candidates are the next two vertices of the same color. The selected one gets a new color.
    Qpi,
}

pub(super) type Edge = (usize, usize);

/// A vertex, and its candidates for the bit values 0 and 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Triple {
    vertex: usize,
    candidates: [usize; 2],
}

impl Triple {
    fn constraint_edge(self, bit: bool) -> Edge {
        (self.vertex, self.candidates[usize::from(bit)])
    }

    /// An edge is observable only as two different colors. So the bit is an erasure unless exactly one candidate differs
    /// in color from the vertex.
    pub fn decode_bit(self, colors: &[u32]) -> Option<bool> {
        let vertex_color = colors.get(self.vertex)?;
        let [zero_differs, one_differs] =
            self.candidates.map(|candidate| colors.get(candidate).map(|color| color != vertex_color));
        (zero_differs? != one_differs?).then_some(one_differs?)
    }
}

/// A coloring that encodes bits.
pub(super) struct MarkedColoring {
    /// The 0-based color of each vertex.
    pub colors: Vec<u32>,
    pub encoded_bits: Vec<(Triple, bool)>,
}

impl MarkedColoring {
    pub fn constraint_edges(&self) -> Vec<Edge> {
        self.encoded_bits.iter().map(|&(triple, bit)| triple.constraint_edge(bit)).collect()
    }
}

impl Scheme {
    /// Every scheme, in order of publication.
    pub const ALL: [Self; 3] = [Self::Qp, Self::Qps, Self::Qpi];

    /// Colors `graph`, and consumes as many of `bits` as it has capacity for.
    pub(super) fn embed_bits(self, graph: &Graph, bits: &mut impl Iterator<Item = bool>) -> MarkedColoring {
        let mut colors = graph.compute_coloring();
        let encoded_bits = self.select_triples(graph, &colors, |_| bits.next());
        let mut constrained = graph.clone();
        let mut next_unused_color = colors.iter().max().map_or(0, |max_color| max_color + 1);
        for (vertex, selected) in encoded_bits.iter().map(|&(triple, bit)| triple.constraint_edge(bit)) {
            constrained.add_edge(vertex, selected);
            match self {
                Self::Qp => {}
                Self::Qps => colors[selected] = constrained.find_free_color(selected, &colors, 0),
                Self::Qpi => {
                    colors[selected] = constrained.find_free_color(selected, &colors, next_unused_color);
                    next_unused_color = colors[selected] + 1;
                }
            }
        }
        MarkedColoring { colors: if self == Self::Qp { constrained.compute_coloring() } else { colors }, encoded_bits }
    }

    /// Decodes from `suspect_colors` every bit that the original `graph` has capacity for. `None` is an erasure.
    pub(super) fn extract_bits(self, graph: &Graph, suspect_colors: &[u32]) -> Vec<Option<bool>> {
        let decode_or_zero = |triple: Triple| Some(triple.decode_bit(suspect_colors).unwrap_or(false));
        let triples = self.select_triples(graph, &graph.compute_coloring(), decode_or_zero);
        triples.into_iter().map(|(triple, _)| triple.decode_bit(suspect_colors)).collect()
    }

    /// Assigns a bit to each triple until `next_bit` returns `None`. In QPI, later triples depend on earlier bits.
    fn select_triples(
        self,
        graph: &Graph,
        colors: &[u32],
        mut next_bit: impl FnMut(Triple) -> Option<bool>,
    ) -> Vec<(Triple, bool)> {
        // The available vertices of each color, in descending order.
        let mut color_classes: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        for (vertex, &color) in colors.iter().enumerate().rev() {
            color_classes.entry(color).or_default().push(vertex);
        }
        let mut encoded_bits = Vec::new();
        for (vertex, &color) in colors.iter().enumerate() {
            let class = color_classes.entry(color).or_default();
            let candidates = if self == Self::Qp {
                let successors = (vertex + 1..graph.vertex_count()).chain(0..vertex);
                take_two(successors.filter(|&other| !graph.has_edge(vertex, other)))
            } else {
                class.pop_if(|next| *next == vertex).and_then(|_| take_two(class.iter().rev().copied()))
            };
            let Some(triple) = candidates.map(|candidates| Triple { vertex, candidates }) else { continue };
            let Some(bit) = next_bit(triple) else { break };
            match self {
                Self::Qp => {}
                Self::Qps => class.truncate(class.len() - 2),
                Self::Qpi => _ = class.remove(class.len() - 1 - usize::from(bit)),
            }
            encoded_bits.push((triple, bit));
        }
        encoded_bits
    }
}

fn take_two(mut vertices: impl Iterator<Item = usize>) -> Option<[usize; 2]> {
    Some([vertices.next()?, vertices.next()?])
}

impl fmt::Display for Scheme {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Qp => "QP",
            Self::Qps => "QPS",
            Self::Qpi => "QPI",
        })
    }
}

impl FromStr for Scheme {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let has_name = |scheme: &Self| scheme.to_string().eq_ignore_ascii_case(name.trim());
        Self::ALL.into_iter().find(has_name).ok_or("expected qp, qps or qpi")
    }
}

/// Two messages of equal length for which QP adds the same edge set.
pub(super) struct Collision {
    pub messages: [Vec<bool>; 2],
    pub edges: Vec<Edge>,
}

/// Finds the shortest collision on `graph` by exhaustive search, up to [`MAX_COLLISION_BITS`].
pub(super) fn find_qp_collision(graph: &Graph) -> Option<Collision> {
    let triples = Scheme::Qp.select_triples(graph, &graph.compute_coloring(), |_| Some(false));
    (1..=triples.len().min(MAX_COLLISION_BITS)).find_map(|bit_count| {
        let mut messages_by_edges = BTreeMap::new();
        (0..1u32 << bit_count).find_map(|value| {
            let message: Vec<bool> = (0..bit_count).rev().map(|shift| value >> shift & 1 == 1).collect();
            let edges = triples.iter().zip(&message).map(|((triple, _), &bit)| triple.constraint_edge(bit));
            let mut edges: Vec<_> = edges.map(|(u, v)| (u.min(v), u.max(v))).collect();
            edges.sort_unstable();
            edges.dedup();
            let previous = messages_by_edges.insert(edges.clone(), message.clone())?;
            Some(Collision { messages: [previous, message], edges })
        })
    })
}
