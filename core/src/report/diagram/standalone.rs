//! Combines the diagrams of an excerpt into a standalone SVG file.

use askama::Template;

use super::excerpt::{GraphExcerpt, MarkingStep};
use super::graph::{self, GraphTemplate};
use super::live_ranges::LiveRangesTemplate;
use crate::report::text::render_template;

const MARGIN: f64 = 20.0;
const FIRST_ROW_Y: f64 = 66.0;

#[derive(Template)]
#[template(path = "diagram/standalone.svg")]
struct StandaloneTemplate<'a> {
    title: &'a str,
    rows: Vec<DiagramRow>,
    row_height: f64,
}

struct DiagramRow {
    heading: &'static str,
    graph: GraphTemplate,
    live_ranges: LiveRangesTemplate,
}

impl GraphExcerpt<'_> {
    /// Renders the interference graph beside the live ranges: before and after marking, if any web was recolored.
    pub fn to_svg(&self, title: &str) -> String {
        let steps: &[_] = match self.count_changes().recolored_web_count {
            0 => &[("", MarkingStep::Recolored)],
            _ => &[("Before marking", MarkingStep::Constrained), ("After marking", MarkingStep::Recolored)],
        };
        let build_row = |&(heading, step)| DiagramRow {
            heading,
            graph: GraphTemplate::new(self, step),
            live_ranges: LiveRangesTemplate::new(self, step),
        };
        let rows: Vec<_> = steps.iter().map(build_row).collect();
        let row_height = graph::HEIGHT.max(rows[0].live_ranges.height) + 2.0 * MARGIN;
        render_template(&StandaloneTemplate { title, rows, row_height }) + "\n"
    }
}
