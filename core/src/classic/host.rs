//! The `classic` workflows, on either a DIMACS graph or a module. Each result serializes to the command line's JSON, and
//! displays as its text.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::graph::Graph;
use super::scheme::{Edge, MAX_COLLISION_BITS, find_qp_collision};
use super::{ClassicError, DimacsError, Scheme, dimacs, register_allocation};
use crate::examine::formatting::format_quantity;
use crate::input::{find_modules, find_single_module};

/// The smallest graph on which QP is ambiguous has this many vertices and no edges.
const MIN_AMBIGUOUS_VERTICES: usize = 3;

/// A non-empty message, parsed from binary digits. Whitespace between the digits is ignored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BitString(Vec<bool>);

impl FromStr for BitString {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text.chars().filter(|character| !character.is_whitespace());
        let bits: Option<Vec<bool>> = digits.map(|digit| digit.to_digit(2).map(|value| value == 1)).collect();
        bits.filter(|bits| !bits.is_empty()).map(Self).ok_or("expected only the digits 0 and 1")
    }
}

/// The unmarked input of a scheme: a DIMACS graph or a module.
pub struct Host(HostFormat);

enum HostFormat {
    Graph(Graph),
    Module(Vec<u8>),
}

/// The result of [`Host::embed`].
#[derive(Serialize)]
#[non_exhaustive]
pub struct EmbedResult {
    /// The DIMACS coloring or the marked module.
    #[serde(skip)]
    pub output: Vec<u8>,
    #[serde(skip)]
    scheme: Scheme,
    #[serde(rename = "bits")]
    bit_count: usize,
    #[serde(flatten)]
    overhead: Overhead,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Overhead {
    Graph {
        #[serde(rename = "colours")]
        color_count: usize,
        #[serde(rename = "colours_before")]
        original_color_count: usize,
        /// The constraint edges, with 1-based vertices.
        edges: Vec<Edge>,
    },
    Module {
        added_bytes: isize,
    },
}

/// The result of [`Host::extract`].
#[derive(Serialize)]
#[non_exhaustive]
pub struct ExtractResult {
    /// One character for each bit: `0`, `1`, or `?` for an erasure.
    pub bits: String,
    /// The number of erasures.
    #[serde(rename = "undecided")]
    pub erasure_count: usize,
}

/// The result of [`find_qp_ambiguity`].
#[derive(Serialize)]
#[non_exhaustive]
pub struct AmbiguityResult {
    /// Two messages for which QP adds the same edges, if there are any.
    pub messages: Option<[String; 2]>,
    /// Those edges, with 1-based vertices.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    edges: Vec<Edge>,
    #[serde(skip)]
    vertex_count: usize,
}

impl Host {
    /// Parses a DIMACS graph or, if `file` has no DIMACS header, takes its first module.
    ///
    /// # Errors
    ///
    /// Fails if `file` is a malformed graph, or is neither a graph nor contains a module.
    pub fn parse(file: &[u8]) -> Result<Self, ClassicError> {
        match dimacs::parse_graph(file) {
            Ok(graph) => Ok(Self(HostFormat::Graph(graph))),
            Err(graph_error @ (DimacsError::MissingHeader | DimacsError::Text(_))) => match find_modules(file) {
                Ok(mut modules) => Ok(Self(HostFormat::Module(modules.swap_remove(0).bytes.into_owned()))),
                Err(module_error) => Err(ClassicError::UnknownFormat { graph_error, module_error }),
            },
            Err(error) => Err(error.into()),
        }
    }

    /// Whether the host is a module. The output of [`Host::embed`] is then binary.
    pub fn is_module(&self) -> bool {
        matches!(self.0, HostFormat::Module(_))
    }

    /// Embeds all of `message`.
    ///
    /// # Errors
    ///
    /// [`ClassicError::InsufficientCapacity`] if `message` is too long. For a module, also as for [`embed`](super::embed).
    pub fn embed(&self, scheme: Scheme, message: &BitString) -> Result<EmbedResult, ClassicError> {
        let (mut bits, bit_count) = (message.0.iter().copied(), message.0.len());
        match &self.0 {
            HostFormat::Graph(graph) => {
                let coloring = scheme.embed_bits(graph, &mut bits);
                check_capacity(scheme, coloring.encoded_bits.len(), bit_count)?;
                let overhead = Overhead::Graph {
                    color_count: dimacs::count_colors(&coloring.colors),
                    original_color_count: dimacs::count_colors(&graph.compute_coloring()),
                    edges: to_one_based(&coloring.constraint_edges()),
                };
                Ok(EmbedResult {
                    output: dimacs::format_coloring(&coloring.colors).into(),
                    scheme,
                    bit_count,
                    overhead,
                })
            }
            HostFormat::Module(module) => {
                let marked = register_allocation::embed(module, scheme, bits)?;
                check_capacity(scheme, marked.bit_count, bit_count)?;
                let overhead = Overhead::Module { added_bytes: marked.added_bytes };
                Ok(EmbedResult { output: marked.module, scheme, bit_count, overhead })
            }
        }
    }

    /// Decodes `bit_count` bits, or by default the host's full capacity, from `suspect`. That is a DIMACS coloring if the
    /// host is a graph, and otherwise a file with one module.
    ///
    /// # Errors
    ///
    /// Fails if `suspect` or the host is malformed, or if `bit_count` exceeds the capacity.
    pub fn extract(
        &self,
        suspect: &[u8],
        scheme: Scheme,
        bit_count: Option<usize>,
    ) -> Result<ExtractResult, ClassicError> {
        let mut bits = match &self.0 {
            HostFormat::Graph(graph) => {
                scheme.extract_bits(graph, &dimacs::parse_coloring(suspect, graph.vertex_count())?)
            }
            HostFormat::Module(module) => register_allocation::extract(&find_single_module(suspect)?, module, scheme)?,
        };
        if let Some(bit_count) = bit_count {
            check_capacity(scheme, bits.len(), bit_count)?;
            bits.truncate(bit_count);
        }
        Ok(ExtractResult { erasure_count: bits.iter().filter(|bit| bit.is_none()).count(), bits: format_bits(bits) })
    }
}

impl ExtractResult {
    /// Whether at least one bit was decoded.
    pub fn has_decoded_bit(&self) -> bool {
        self.erasure_count < self.bits.len()
    }
}

/// Searches for two messages of up to 16 bits that QP maps to the same graph. Without `dimacs_graph`, it uses the
/// smallest graph that has such messages.
///
/// # Errors
///
/// Fails if `dimacs_graph` is malformed.
pub fn find_qp_ambiguity(dimacs_graph: Option<&[u8]>) -> Result<AmbiguityResult, DimacsError> {
    let graph = dimacs_graph.map_or_else(|| Ok(Graph::new(MIN_AMBIGUOUS_VERTICES)), dimacs::parse_graph)?;
    let collision = find_qp_collision(&graph);
    Ok(AmbiguityResult {
        edges: collision.as_ref().map(|collision| to_one_based(&collision.edges)).unwrap_or_default(),
        messages: collision.map(|collision| collision.messages.map(|bits| format_bits(bits.into_iter().map(Some)))),
        vertex_count: graph.vertex_count(),
    })
}

impl fmt::Display for EmbedResult {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Embedded {} with {}. ", format_quantity(self.bit_count, "bit"), self.scheme)?;
        match &self.overhead {
            Overhead::Graph { color_count, original_color_count, edges } => {
                let edges = format_edges(edges);
                write!(formatter, "Colors: {color_count}, from {original_color_count}. Constraint edges: {edges}")
            }
            Overhead::Module { added_bytes } => {
                write!(formatter, "Code bytes: {added_bytes:+}. Debug information, if any, was removed")
            }
        }
    }
}

impl fmt::Display for ExtractResult {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.bits)
    }
}

impl fmt::Display for AmbiguityResult {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some([first, second]) = &self.messages else {
            return write!(formatter, "No two messages of up to {MAX_COLLISION_BITS} bits produce the same graph.");
        };
        write!(
            formatter,
            "On this graph of {} vertices, QP adds the edges {} for both {first} and {second}. No decoder can distinguish \
             them.",
            self.vertex_count,
            format_edges(&self.edges)
        )
    }
}

fn check_capacity(scheme: Scheme, capacity: usize, bit_count: usize) -> Result<(), ClassicError> {
    if capacity < bit_count { Err(ClassicError::InsufficientCapacity { scheme, capacity, bit_count }) } else { Ok(()) }
}

fn format_bits(bits: impl IntoIterator<Item = Option<bool>>) -> String {
    bits.into_iter().map(|bit| bit.map_or('?', |bit| if bit { '1' } else { '0' })).collect()
}

fn to_one_based(edges: &[Edge]) -> Vec<Edge> {
    edges.iter().map(|(u, v)| (u + 1, v + 1)).collect()
}

fn format_edges(edges: &[Edge]) -> String {
    Vec::from_iter(edges.iter().map(|(u, v)| format!("{u}-{v}"))).join(" ")
}
