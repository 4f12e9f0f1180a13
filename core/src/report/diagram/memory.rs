//! Draws the permutation of a module's data objects.

use askama::Template;
use serde::Serialize;
use wasmtint_engine::data::Placement;

use super::style::PaletteIndex;
use crate::examine::formatting::{format_count, format_quantity};
use crate::report::text::render_template;

const HEIGHT: f64 = 214.0;
const ROW_HEIGHT: f64 = 30.0;
const OLD_ROW_Y: f64 = 22.0;
const NEW_ROW_Y: f64 = HEIGHT - 22.0 - ROW_HEIGHT;

/// The memory layout of a module before and after the data mark.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct MemoryView {
    /// Both layouts, with a curve from each block's old address to its new one.
    #[serde(rename = "picture")]
    pub svg: String,
    /// The number of data objects.
    #[serde(rename = "objects")]
    pub object_count: usize,
    /// The number of objects whose address changed.
    #[serde(rename = "moved")]
    pub moved_object_count: usize,
    /// The explanation of the diagram.
    pub caption: String,
}

#[derive(Template)]
#[template(path = "diagram/memory.svg")]
struct MemoryTemplate {
    width: f64,
    blocks: Vec<Block>,
}

/// A maximal sequence of adjacent objects that moved by the same displacement.
struct Block {
    old_address: u64,
    new_address: u64,
    size: u64,
    object_count: usize,
    palette_index: PaletteIndex,
    width: f64,
    old_x: f64,
    new_x: f64,
}

impl MemoryView {
    /// Renders `placements` as an SVG of `width` units.
    pub fn new(placements: &[Placement], width: u32) -> Self {
        let (mut blocks, width) = (group_into_blocks(placements), f64::from(width));
        // Most moved objects have a few bytes, and would be invisible beside a large table on a linear scale.
        let get_weight = |block: &Block| libm::sqrt(block.size.max(1) as f64);
        let x_scale = width / blocks.iter().map(get_weight).sum::<f64>();
        let (mut old_x, mut new_x) = (0.0, 0.0);
        for block in &mut blocks {
            (block.old_x, block.width) = (old_x, x_scale * get_weight(block));
            old_x += block.width;
        }
        blocks.sort_by_key(|block| block.new_address);
        for block in &mut blocks {
            block.new_x = new_x;
            new_x += block.width;
        }
        let moved_object_count = placements.iter().filter(|placement| placement.from != placement.to).count();
        let caption = format!(
            "An object is one text, table or variable in memory. Of {}, {} moved. Each block is some objects that \
             stayed together, and the mark is in which block follows which.",
            format_quantity(placements.len(), "object"),
            format_count(moved_object_count)
        );
        let svg = render_template(&MemoryTemplate { width, blocks });
        Self { svg, object_count: placements.len(), moved_object_count, caption }
    }
}

/// Returns the blocks in the order of their old addresses, without coordinates.
fn group_into_blocks(placements: &[Placement]) -> Vec<Block> {
    let mut placements: Vec<&Placement> = placements.iter().collect();
    placements.sort_by_key(|placement| placement.from);
    let get_displacement = |placement: &Placement| placement.to.wrapping_sub(placement.from);
    let build_block = |(index, group): (usize, &[&Placement])| Block {
        old_address: group[0].from,
        new_address: group[0].to,
        size: group.iter().fold(0, |size, placement| placement.size.saturating_add(size)),
        object_count: group.len(),
        palette_index: PaletteIndex(index),
        width: 0.0,
        old_x: 0.0,
        new_x: 0.0,
    };
    let groups = placements.chunk_by(|left, right| get_displacement(left) == get_displacement(right));
    groups.enumerate().map(build_block).collect()
}
