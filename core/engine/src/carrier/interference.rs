//! Answers interference queries without building the graph. Each local has a sorted list of the live ranges assigned to
//! it, like the live interval unions of a register allocator.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;

use crate::analysis::{FunctionAnalysis, LiveRange, LocalId, WebId, to_index_range};

/// The maximum number of locals that are tried for one web, which bounds the cost of a recoloring in large functions.
const MAX_CANDIDATES: usize = 64;

pub(super) struct InterferenceMap {
    /// The disjoint live ranges that are assigned to each local, in ascending order.
    ranges_by_local: Vec<Vec<LiveRange>>,
    /// All live ranges, grouped by web. Those of web `i` are at `first_range_indices[i]..first_range_indices[i + 1]`.
    ranges_by_web: Vec<LiveRange>,
    first_range_indices: Vec<u32>,
    /// The register classes: locals with the same type and the same LEB128 index width, most used first.
    classes: Vec<Vec<LocalId>>,
    /// Indexed by local.
    memberships: Vec<ClassMembership>,
}

/// Locates a local in [`InterferenceMap::classes`].
#[derive(Clone, Copy, Default)]
struct ClassMembership {
    class_index: usize,
    rank: usize,
}

impl InterferenceMap {
    pub fn new(analysis: &FunctionAnalysis) -> Self {
        let (locals, webs) = (analysis.locals(), analysis.webs());
        // A counting sort groups the ranges by web.
        let live_ranges = analysis.compute_live_ranges();
        let mut first_range_indices = vec![0; webs.len() + 1];
        let mut range_counts = vec![0; locals.len()];
        for range in &live_ranges {
            first_range_indices[range.web.index()] += 1;
            range_counts[webs[range.web.index()].local.index()] += 1;
        }
        for web_index in 0..webs.len() {
            first_range_indices[web_index + 1] += first_range_indices[web_index];
        }
        let mut ranges_by_local: Vec<Vec<LiveRange>> =
            range_counts.iter().map(|&count| Vec::with_capacity(count + 4)).collect();
        let mut ranges_by_web = live_ranges.clone();
        for range in live_ranges {
            first_range_indices[range.web.index()] -= 1;
            ranges_by_web[first_range_indices[range.web.index()] as usize] = range;
            ranges_by_local[webs[range.web.index()].local.index()].push(range);
        }

        // The indices of frequently used locals compress best, so recoloring to them adds the least compressed size.
        let mut most_used_first: Vec<usize> = (0..locals.len()).collect();
        most_used_first.sort_unstable_by_key(|&id| (Reverse(range_counts[id]), locals[id].wasm_index));
        let mut class_indices = HashMap::default();
        let mut classes: Vec<Vec<LocalId>> = Vec::new();
        let mut memberships = vec![ClassMembership::default(); locals.len()];
        for id in most_used_first {
            let type_and_width = (locals[id].value_type, locals[id].wasm_index.max(1).ilog2() / 7);
            let class_index = *class_indices.entry(type_and_width).or_insert(classes.len());
            classes.resize_with(class_indices.len(), Vec::new);
            memberships[id] = ClassMembership { class_index, rank: classes[class_index].len() };
            classes[class_index].push(LocalId(id as u32));
        }
        Self { ranges_by_local, ranges_by_web, first_range_indices, classes, memberships }
    }

    /// Up to [`MAX_CANDIDATES`] locals of the register class of `local`, including `local`, most used first.
    pub(crate) fn compatible_locals(&self, local: LocalId) -> &[LocalId] {
        let ClassMembership { class_index, rank } = self.memberships[local.index()];
        let (class, first_rank) = (&self.classes[class_index], rank.saturating_sub(MAX_CANDIDATES - 1));
        &class[first_rank..class.len().min(first_rank + MAX_CANDIDATES)]
    }

    /// Returns the webs in `local` whose live ranges overlap those of `web`, once per overlap.
    pub(crate) fn find_interfering_webs(&self, web: WebId, local: LocalId) -> impl Iterator<Item = WebId> {
        let assigned_ranges = &self.ranges_by_local[local.index()];
        self.ranges_by_web[self.get_range_indices(web)].iter().flat_map(move |range| {
            let later_ranges =
                &assigned_ranges[assigned_ranges.partition_point(|assigned| assigned.end <= range.start)..];
            later_ranges.iter().take_while(|assigned| assigned.start < range.end).map(|assigned| assigned.web)
        })
    }

    pub(crate) fn remove_web(&mut self, web: WebId, local: LocalId) {
        for range in &self.ranges_by_web[self.get_range_indices(web)] {
            let assigned_ranges = &mut self.ranges_by_local[local.index()];
            assigned_ranges.remove(assigned_ranges.partition_point(|assigned| assigned.start < range.start));
        }
    }

    pub(crate) fn insert_web(&mut self, web: WebId, local: LocalId) {
        for range in &self.ranges_by_web[self.get_range_indices(web)] {
            let assigned_ranges = &mut self.ranges_by_local[local.index()];
            assigned_ranges.insert(assigned_ranges.partition_point(|assigned| assigned.start < range.start), *range);
        }
    }

    fn get_range_indices(&self, web: WebId) -> Range<usize> {
        to_index_range(self.first_range_indices[web.index()], self.first_range_indices[web.index() + 1])
    }
}
