//! Selects the objects to permute. A *window* is a range of adjacent objects that are permuted among themselves, so
//! all other objects keep their addresses.
//!
//! Lengths are counted in *byte deltas*, the nonzero XORs of adjacent bytes, which are the input of the site hash.

use std::ops::Range;

use super::objects::{Object, ObjectTable};

/// The maximum length of a *short object*. In a longer one, the evidence from the site at its start does not make up
/// for the lower site density.
const MAX_SHORT_OBJECT_DELTAS: usize = 56;
/// `wasm-opt` splits a segment at a longer sequence of zeros, and a native compiler may then reorder the pieces.
const MAX_CONSECUTIVE_ZEROS: usize = 7;
/// Each delta is a potential site, so a short object's score is its length, up to this maximum.
const MAX_OBJECT_SCORE: usize = 16;
/// A window with a lower total score cannot form a high-scoring segment.
const MIN_WINDOW_SCORE: usize = 32 * MAX_OBJECT_SCORE;

/// Each moved object adds a few bytes to the compressed module. One object moves per this many bytes of code and data,
/// or one object in four if that is more.
const BYTES_PER_MOVED_OBJECT: usize = 1500;
/// The number of objects that a small module needs.
const MIN_MOVED_OBJECTS: usize = 400;
/// The search time is quadratic in the number of objects in a window.
const MAX_MOVED_OBJECTS: usize = 480;

#[derive(Default)]
pub(super) struct Windows {
    /// Ranges of object indices.
    pub ranges: Vec<Range<usize>>,
    /// By object index.
    pub is_short_object: Vec<bool>,
}

impl Windows {
    /// Greedily selects the highest-scoring windows outside `excluded`. `module_size` counts code and data bytes.
    pub fn select(module: &[u8], table: &ObjectTable, module_size: usize, excluded: &[Range<usize>]) -> Self {
        let objects = &table.objects;
        let (mut is_short_object, mut score_prefix_sums, mut total_score) = (Vec::new(), vec![0], 0);
        for object in objects {
            let delta_count = measure_short_object(&module[object.range.clone()]);
            is_short_object.push(delta_count.is_some());
            total_score += delta_count.map_or(0, |count| count.min(MAX_OBJECT_SCORE));
            score_prefix_sums.push(total_score);
        }
        let get_score = |window: &Range<usize>| score_prefix_sums[window.end] - score_prefix_sums[window.start];

        let mut movable_ranges = find_movable_ranges(objects, excluded);
        let mut remaining_count =
            (module_size / BYTES_PER_MOVED_OBJECT).max(objects.len() / 4).clamp(MIN_MOVED_OBJECTS, MAX_MOVED_OBJECTS);
        let mut ranges = Vec::new();
        loop {
            let candidates = movable_ranges.iter().enumerate().flat_map(|(range_index, range)| {
                let length = remaining_count.min(range.len());
                (range.start..=range.end - length).map(move |start| (range_index, start..start + length))
            });
            // A running program overwrites `.data`, so a mark in `.rodata` is more likely to be in a memory dump.
            let best = candidates
                .filter(|(_, window)| get_score(window) >= MIN_WINDOW_SCORE)
                .max_by_key(|(_, window)| (objects[window.start].is_read_only, get_score(window)));
            let Some((range_index, window)) = best else { return Self { ranges, is_short_object } };
            movable_ranges.remove(range_index);
            remaining_count -= window.len();
            ranges.push(window);
        }
    }
}

/// Returns the number of byte deltas in `contents`, if they qualify as a short object.
fn measure_short_object(contents: &[u8]) -> Option<usize> {
    if contents.len() > 4 * MAX_SHORT_OBJECT_DELTAS
        || contents.array_windows().any(|bytes| *bytes == [0; MAX_CONSECUTIVE_ZEROS + 1])
    {
        return None;
    }
    let delta_count = 1 + contents.array_windows().filter(|[left, right]| left != right).count();
    (delta_count <= MAX_SHORT_OBJECT_DELTAS).then_some(delta_count)
}

/// Returns the maximal ranges of objects within one segment that are neither pinned nor `excluded`.
fn find_movable_ranges(objects: &[Object], excluded: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        match ranges.last_mut() {
            _ if object.is_pinned || excluded.iter().any(|window| window.contains(&index)) => {}
            Some(last) if last.end == index && objects[last.start].segment_index == object.segment_index => {
                last.end += 1
            }
            _ => ranges.push(index..index + 1),
        }
    }
    ranges
}
