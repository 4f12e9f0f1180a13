//! The HTML report for a third party, and diagrams of a mark.

mod checks;
mod collector;
mod constraint_edges;
mod dating;
mod diagram;
pub(crate) mod entry;
mod example_function;
mod facts;
pub(crate) mod file_names;
mod glossary;
mod html;
mod listing;
pub(crate) mod model;
pub(crate) mod shell_command;
#[cfg(test)]
mod tests;
pub(crate) mod text;
mod verdict;
mod visualization;

pub use checks::{Answer, Check};
pub use collector::TraceCollector;
pub use constraint_edges::build_constrained_graph;
pub use dating::{Dating, TimeStamp};
pub use diagram::{GraphExcerpt, MemoryView, render_graph_dot};
pub use entry::MissingReportData;
pub use facts::Fact;
pub use listing::{ListedSwap, Listing, ListingLine};
pub use model::{CommandArguments, Report, ReportMetadata};
pub use visualization::{FunctionEntry, FunctionView, MarkVisualizer, StepView};
