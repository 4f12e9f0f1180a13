//! Draws an interference graph in a circular layout, with the webs clockwise in code order.

use std::f64::consts::TAU;

use askama::Template;

use super::excerpt::{Endpoints, GraphExcerpt, MarkingStep, WebStyle};
use super::style::{AGREEING_COLOR, DISAGREEING_COLOR, EdgeStyle};
use crate::report::text::render_template;

pub(super) const WIDTH: f64 = 420.0;
pub(super) const HEIGHT: f64 = 440.0;
const CENTER: f64 = WIDTH / 2.0;
const LAYOUT_RADIUS: f64 = 160.0;
const NODE_RADIUS: f64 = 13.0;
const LABEL_RADIUS_Y: f64 = 187.0;
/// Labels are wider than they are high, so they lie on an ellipse.
const LABEL_RADIUS_X: f64 = LABEL_RADIUS_Y * 1.04;

#[derive(Template)]
#[template(path = "diagram/graph.svg")]
pub(super) struct GraphTemplate {
    edges: Vec<EdgeCurve>,
    nodes: Vec<Node>,
    legend: Vec<LegendEntry>,
}

/// A quadratic Bézier curve.
struct EdgeCurve {
    style: EdgeStyle,
    web_indices: [usize; 2],
    start: Point,
    control: Point,
    end: Point,
}

struct Node {
    style: WebStyle,
    center: Point,
    label_anchor: Point,
}

struct LegendEntry {
    style: EdgeStyle,
    x: f64,
}

#[derive(Clone, Copy)]
struct Point {
    x: f64,
    y: f64,
}

impl std::fmt::Display for Point {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:.1} {:.1}", self.x, self.y)
    }
}

impl GraphTemplate {
    pub fn new(excerpt: &GraphExcerpt<'_>, step: MarkingStep) -> Self {
        let get_point = |index: usize, radius: f64| {
            let (sine, cosine) = libm::sincos(TAU * index as f64 / excerpt.webs.len() as f64);
            Point { x: CENTER + radius * sine, y: CENTER - radius * cosine }
        };
        let build_curve = |(style, endpoints): (EdgeStyle, Endpoints)| {
            let [start, end] = endpoints.map(|index| get_point(index, LAYOUT_RADIUS));
            // Bent toward the center, so that an edge between nearby webs is not hidden by the webs between them.
            let control =
                Point { x: 0.3 * (start.x + end.x) + 0.4 * CENTER, y: 0.3 * (start.y + end.y) + 0.4 * CENTER };
            EdgeCurve { style, web_indices: endpoints.map(|index| excerpt.webs[index].index()), start, control, end }
        };
        let edges: Vec<EdgeCurve> = excerpt.style_edges(step).into_iter().map(build_curve).collect();
        let nodes = excerpt.webs.iter().enumerate().map(|(index, &web)| Node {
            style: excerpt.style_web(web, step),
            center: get_point(index, LAYOUT_RADIUS),
            label_anchor: Point { x: get_point(index, LABEL_RADIUS_X).x, y: get_point(index, LABEL_RADIUS_Y).y + 3.5 },
        });
        let (mut legend, mut x) = (Vec::new(), 4.0);
        for style in EdgeStyle::ALL.into_iter().filter(|&style| edges.iter().any(|edge| edge.style == style)) {
            legend.push(LegendEntry { style, x });
            x += 44.0 + 6.0 * style.legend_label().len() as f64;
        }
        Self { edges, nodes: nodes.collect(), legend }
    }
}

impl GraphExcerpt<'_> {
    /// Renders the interference graph. Each web is an element with `data-web`, and each edge one with `data-ends`.
    pub(in crate::report) fn render_graph(&self, step: MarkingStep) -> String {
        render_template(&GraphTemplate::new(self, step))
    }
}
