//! Parses graphs and colorings in the DIMACS text formats, which number vertices and colors from 1.

use std::collections::BTreeSet;

use super::graph::Graph;
use crate::input::{TextError, decode_utf8};

/// The largest DIMACS benchmark has 10,000 vertices.
const MAX_VERTICES: usize = 1_000_000;

/// An error in parsing a DIMACS graph or coloring.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DimacsError {
    /// The file is not UTF-8 text.
    #[error(transparent)]
    Text(#[from] TextError),
    /// A line does not have the required syntax.
    #[error("line {line_number} should be {expected}")]
    InvalidLine {
        /// The 1-based line number.
        line_number: usize,
        /// A description of the required syntax.
        expected: &'static str,
    },
    /// The problem line is missing.
    #[error("the file does not start with a DIMACS line `p edge VERTICES EDGES`")]
    MissingHeader,
    /// The graph has this many vertices, which exceeds the limit.
    #[error("the graph has {0} vertices, and the limit is {MAX_VERTICES}. Give a smaller graph")]
    TooManyVertices(usize),
    /// The file appears to be truncated.
    #[error(
        "the `p` line declares {declared_count} edges, but {actual_count} follow. Copy the file again, or correct that line"
    )]
    MissingEdges {
        /// The number of edges in the problem line.
        declared_count: usize,
        /// The number of edge lines.
        actual_count: usize,
    },
    /// The coloring omits the vertex with this 1-based number.
    #[error("vertex {0} has no color. Give a coloring of the original graph")]
    UncoloredVertex(usize),
}

/// Returns the line number and the lowercase tokens of each line that is neither blank nor a comment.
fn tokenize_lines(file: &[u8]) -> Result<impl Iterator<Item = (usize, Vec<String>)>, TextError> {
    let lines = decode_utf8(file)?
        .lines()
        .flat_map(|line| line.split('\r'))
        .map(|line| Vec::from_iter(line.split_whitespace().map(str::to_lowercase)));
    Ok((1..).zip(lines).filter(|(_, tokens)| tokens.first().is_some_and(|first| !first.starts_with('c'))))
}

fn parse_number_pair(tokens: &[String]) -> Option<(usize, usize)> {
    let [first, second] = tokens else { return None };
    first.parse().ok().zip(second.parse().ok())
}

/// Parses `p edge VERTICES EDGES`, followed by `e A B` for each edge.
pub(super) fn parse_graph(file: &[u8]) -> Result<Graph, DimacsError> {
    let mut lines = tokenize_lines(file)?;
    let (line_number, header) =
        lines.next().filter(|(_, tokens)| tokens[0] == "p").ok_or(DimacsError::MissingHeader)?;
    let (vertex_count, declared_count) = (header.get(2..).and_then(parse_number_pair))
        .ok_or(DimacsError::InvalidLine { line_number, expected: "`p edge VERTICES EDGES`" })?;
    if vertex_count > MAX_VERTICES {
        return Err(DimacsError::TooManyVertices(vertex_count));
    }
    let (mut graph, mut actual_count) = (Graph::new(vertex_count), 0);
    // `n` lines are vertex weights, which do not affect a coloring.
    for (line_number, tokens) in lines.filter(|(_, tokens)| tokens[0] != "n") {
        let is_vertex = |number| (1..=vertex_count).contains(&number);
        let edge = parse_number_pair(&tokens[1..]).filter(|&(u, v)| tokens[0] == "e" && is_vertex(u) && is_vertex(v));
        let expected = "`e A B`, with vertices from 1 to the number in the `p` line";
        let (u, v) = edge.ok_or(DimacsError::InvalidLine { line_number, expected })?;
        // Some coloring benchmarks contain self-loops, which solvers ignore.
        if u != v {
            graph.add_edge(u - 1, v - 1);
        }
        actual_count += 1;
    }
    // Some files count each edge in both directions but list it once.
    if actual_count < declared_count && 2 * actual_count != declared_count {
        return Err(DimacsError::MissingEdges { declared_count, actual_count });
    }
    Ok(graph)
}

/// Parses one line `l VERTEX COLOR` for each of `vertex_count` vertices.
pub(super) fn parse_coloring(file: &[u8], vertex_count: usize) -> Result<Vec<u32>, DimacsError> {
    let mut colors = vec![None; vertex_count];
    for (line_number, tokens) in tokenize_lines(file)?.filter(|(_, tokens)| tokens[0] != "s") {
        let mut assign_color = || {
            let (vertex, color) = parse_number_pair(&tokens[1..]).filter(|_| tokens[0] == "l")?;
            let previous = colors.get_mut(vertex.checked_sub(1)?)?.replace(u32::try_from(color).ok()?);
            previous.is_none().then_some(())
        };
        let expected = "`l VERTEX COLOR`, once for each vertex of the original";
        assign_color().ok_or(DimacsError::InvalidLine { line_number, expected })?;
    }
    (1..).zip(colors).map(|(vertex, color)| color.ok_or(DimacsError::UncoloredVertex(vertex))).collect()
}

pub(super) fn format_coloring(colors: &[u32]) -> String {
    let labels = (1..).zip(colors).map(|(vertex, color)| format!("l {vertex} {}\n", color + 1));
    format!("s col {}\n", count_colors(colors)) + &labels.collect::<String>()
}

pub(super) fn count_colors(colors: &[u32]) -> usize {
    BTreeSet::from_iter(colors).len()
}
