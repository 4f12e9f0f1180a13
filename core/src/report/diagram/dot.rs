//! Exports an interference graph for Graphviz.

use petgraph::visit::EdgeRef;
use wasmtint_engine::graph::{WebEdge, WebGraph};

use super::style::{AGREEING_COLOR, DISAGREEING_COLOR, PaletteIndex};

/// Returns the whole graph in the DOT language. Each web is filled with the color of its local.
pub fn render_graph_dot(graph: &WebGraph) -> String {
    let mut dot =
        String::from("graph webs {\n  layout=sfdp; overlap=false;\n  node [style=filled];\n  edge [color=gray];\n");
    for (index, web) in graph.node_weights().enumerate() {
        let (old_local, new_local) = (web.colour, web.marked_colour);
        let local = if old_local == new_local { new_local.to_string() } else { format!("{old_local} to {new_local}") };
        let palette_index = PaletteIndex(new_local as usize);
        dot += &format!(
            "  w{index} [label=\"w{index}: {}\\nlocal {local}\", fillcolor=\"{}\", fontcolor={}];\n",
            web.value_type,
            palette_index.fill_color(),
            palette_index.text_color()
        );
    }
    for edge in graph.edge_references() {
        let is_satisfied = graph[edge.source()].marked_colour != graph[edge.target()].marked_colour;
        let attributes = match edge.weight() {
            WebEdge::Interference => String::new(),
            WebEdge::Constraint if is_satisfied => format!(" [color=\"{AGREEING_COLOR}\", penwidth=3]"),
            WebEdge::Constraint => format!(" [color=\"{DISAGREEING_COLOR}\", penwidth=3, style=dashed]"),
        };
        dot += &format!("  w{} -- w{}{attributes};\n", edge.source().index(), edge.target().index());
    }
    dot + "}\n"
}
