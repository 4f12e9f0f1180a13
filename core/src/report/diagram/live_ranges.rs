//! Draws live ranges: one row for each local, with code offsets increasing from left to right.

use std::collections::BTreeSet;
use std::ops::Range;

use askama::Template;
use wasmtint_engine::graph::WebNode;

use super::excerpt::{GraphExcerpt, MarkingStep, WebStyle};
use super::graph::WIDTH;
use crate::report::text::render_template;

const ROW_HEIGHT: f64 = 20.0;
const BAR_HEIGHT: f64 = 13.0;
const PLOT_LEFT: f64 = 62.0;
const PLOT_RIGHT: f64 = WIDTH - 4.0;
const PLOT_TOP: f64 = 8.0;
const LABEL_CHARACTER_WIDTH: f64 = 6.0;
/// The minimum width of a bar, and the maximum gap across which two bars are merged.
const MIN_VISIBLE_WIDTH: f64 = 2.0;

#[derive(Template)]
#[template(path = "diagram/live-ranges.svg")]
pub(super) struct LiveRangesTemplate {
    pub height: f64,
    rows: Vec<LocalRow>,
    webs: Vec<WebBars>,
}

struct LocalRow {
    local: u32,
    center_y: f64,
}

struct WebBars {
    style: WebStyle,
    center_y: f64,
    x_ranges: Vec<Range<f64>>,
    /// The center of the first bar that is wide enough for the web's label.
    label_x: Option<f64>,
}

/// A piecewise linear axis. Its ticks, the offsets at which a web starts or ends, are spaced evenly, so that short webs
/// remain visible beside long ones.
struct OffsetAxis {
    ticks: Vec<u32>,
}

impl OffsetAxis {
    fn new(excerpt: &GraphExcerpt<'_>) -> Self {
        let mut ticks = BTreeSet::new();
        for &web in &excerpt.webs {
            let bounds = excerpt.graph[web].live_ranges.iter().flat_map(|range| [range.start, range.end]);
            ticks.extend(bounds.clone().min().into_iter().chain(bounds.max()));
        }
        Self { ticks: ticks.into_iter().collect() }
    }

    fn to_x(&self, offset: u32) -> f64 {
        let tick_index = self.ticks.partition_point(|&tick| tick <= offset).saturating_sub(1);
        let fraction = match self.ticks[tick_index..] {
            [start, end, ..] => f64::from(offset.saturating_sub(start)) / f64::from(end - start),
            _ => 0.0,
        };
        let interval_count = (self.ticks.len() - 1).max(1);
        (PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * (tick_index as f64 + fraction) / interval_count as f64).round()
    }

    /// Returns the horizontal extents of the live ranges of `web`, merged where the gap would be invisible.
    fn project_live_ranges(&self, web: &WebNode) -> Vec<Range<f64>> {
        let mut x_ranges: Vec<Range<f64>> = Vec::new();
        for (start, end) in web.live_ranges.iter().map(|range| (self.to_x(range.start), self.to_x(range.end))) {
            match x_ranges.last_mut() {
                Some(last) if start <= last.end + MIN_VISIBLE_WIDTH => last.end = last.end.max(end),
                _ => x_ranges.push(start..end.max(start + MIN_VISIBLE_WIDTH)),
            }
        }
        x_ranges
    }
}

impl LiveRangesTemplate {
    pub fn new(excerpt: &GraphExcerpt<'_>, step: MarkingStep) -> Self {
        let axis = OffsetAxis::new(excerpt);
        let get_center_y = |local: u32| PLOT_TOP + ROW_HEIGHT * (excerpt.get_local_rank(local) as f64 + 0.5);
        let webs = excerpt.webs.iter().map(|&web| {
            let (style, x_ranges) = (excerpt.style_web(web, step), axis.project_live_ranges(&excerpt.graph[web]));
            let label_width = LABEL_CHARACTER_WIDTH * format!("w{}", style.web_index).len() as f64 + 4.0;
            let labeled_bar = x_ranges.iter().find(|bar| bar.end - bar.start >= label_width);
            let label_x = labeled_bar.map(|bar| bar.start.midpoint(bar.end));
            WebBars { center_y: get_center_y(style.local), style, x_ranges, label_x }
        });
        Self {
            height: PLOT_TOP + ROW_HEIGHT * excerpt.locals.len() as f64 + 24.0,
            rows: excerpt.locals.iter().map(|&local| LocalRow { local, center_y: get_center_y(local) }).collect(),
            webs: webs.collect(),
        }
    }
}

impl GraphExcerpt<'_> {
    /// Renders the live ranges. Each web is an element with `data-web`.
    pub(in crate::report) fn render_live_ranges(&self, step: MarkingStep) -> String {
        render_template(&LiveRangesTemplate::new(self, step))
    }
}
