//! Computes the live ranges of webs over the linear code order. Two webs interfere exactly if their ranges overlap.

use super::control_flow::ControlFlowGraph;
use super::index::{LocalId, WebId, to_index_range};
use super::liveness::{Liveness, for_each_set_bit};
use super::locals::LocalTable;
use super::webs::WebBuilder;

/// A half-open interval of program points at which a web is live. The access with index `i` reads at point `2i` and
/// writes at point `2i + 1`, so a dead write still occupies one point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LiveRange {
    /// The first program point.
    pub start: u32,
    /// The program point after the last.
    pub end: u32,
    /// The web that is live.
    pub web: WebId,
}

impl LiveRange {
    /// An empty range of a web that does not exist.
    const EMPTY: Self = Self { start: 0, end: 0, web: WebId(u32::MAX) };
}

struct RangeBuilder {
    closed_ranges: Vec<LiveRange>,
    /// The most recent range of each local, which may still be extended.
    open_ranges: Vec<LiveRange>,
}

impl RangeBuilder {
    /// Opens a range in `local`, or extends its open range if that is contiguous and belongs to the same web.
    fn open_range(&mut self, local: LocalId, web: WebId, start: u32, end: u32) {
        let open_range = &mut self.open_ranges[local.index()];
        if open_range.web == web && open_range.end == start {
            open_range.end = end;
            return;
        }
        let previous = std::mem::replace(open_range, LiveRange { start, end, web });
        if previous.start < previous.end {
            self.closed_ranges.push(previous);
        }
    }
}

/// If liveness is unsolved, every web is conservatively live throughout the function.
pub(super) fn compute_live_ranges(
    cfg: &ControlFlowGraph,
    liveness: &Liveness,
    locals: &LocalTable,
    webs: &WebBuilder,
) -> Vec<LiveRange> {
    let web_ids = (0..webs.webs.len() as u32).map(WebId);
    if !liveness.is_solved {
        return web_ids.map(|web| LiveRange { start: 0, end: 2 * locals.access_count(), web }).collect();
    }
    let mut builder = RangeBuilder {
        closed_ranges: Vec::with_capacity(2 * web_ids.len()),
        open_ranges: vec![LiveRange::EMPTY; locals.used.len()],
    };
    // The webs that are live at function entry have the lowest IDs.
    let entry_web_count = liveness.live_in(0).iter().map(|word| word.count_ones() as usize).sum();
    for web in web_ids.take(entry_web_count) {
        builder.open_range(webs.webs[web.index()].local, web, 0, 0);
    }
    let mut has_fallthrough_predecessor = true;
    for (block_index, block) in cfg.blocks.iter().enumerate() {
        if !has_fallthrough_predecessor {
            let start = 2 * block.first_access;
            webs.for_each_live_in_web(liveness, block_index, |web| {
                builder.open_range(webs.webs[web.index()].local, web, start, start)
            });
        }
        let accesses = &locals.accesses[to_index_range(block.first_access, block.end_access)];
        for (access, point) in accesses.iter().zip((2 * block.first_access..).step_by(2)) {
            if access.is_write {
                builder.open_range(access.local, access.web, point + 1, point + 2);
            } else {
                builder.open_ranges[access.local.index()].end = point + 1;
            }
        }
        // Extend the live-out ranges to the end of the block, except those that the fallthrough successor will extend.
        for (word_index, &next_live_in) in liveness.live_in(block_index + 1).iter().enumerate() {
            let live_out = liveness.compute_live_out(cfg, block_index, word_index);
            let ending = live_out & if block.falls_through { !next_live_in } else { !0 };
            for_each_set_bit(word_index, ending, |bit_index| {
                builder.open_ranges[locals.cross_block_locals[bit_index].index()].end = 2 * block.end_access;
            });
        }
        has_fallthrough_predecessor = block.falls_through;
    }
    builder.closed_ranges.extend(builder.open_ranges.iter().filter(|range| range.start < range.end));
    builder.closed_ranges
}
