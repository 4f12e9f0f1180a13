//! Diagrams of a mark, as SVG without a style sheet or script. They draw text in `currentColor`, to suit any theme.

mod dot;
mod evidence_map;
mod excerpt;
mod graph;
mod live_ranges;
mod memory;
mod standalone;
mod style;

pub use dot::render_graph_dot;
pub(super) use evidence_map::render_evidence_map;
pub use excerpt::GraphExcerpt;
pub(super) use excerpt::MarkingStep;
pub use memory::MemoryView;
