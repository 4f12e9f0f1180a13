//! The constraints on rewriting one function: which instructions may be swapped, and which writes may be recolored.
//!
//! All offsets are relative to the start of the original function body.

use std::ops::Range;

/// The typical length of a swap. The estimates treat each fixed range as blocking this many additional bytes.
const TYPICAL_SWAP_BYTES: usize = 12;

/// An upper bound on the side effects of the instructions in a swap. Each level includes the previous ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EffectLevel {
    /// Straight-line code that computes, reads globals and accesses locals.
    LocalsOnly,
    /// Stores that cannot trap.
    Stores,
    /// Instructions that can trap, branch or write a global.
    Traps,
    /// Calls.
    Calls,
}

/// A copyable view of the constraints on one function.
#[derive(Clone, Copy, Debug)]
pub struct FunctionConstraints<'a> {
    /// Whether any web may be assigned to a different local.
    pub allows_recoloring: bool,
    set: &'a ConstraintSet,
}

impl FunctionConstraints<'_> {
    /// Forbids every change.
    pub(crate) const FROZEN: Self = Self { allows_recoloring: false, set: &FROZEN_SET };

    /// Whether the instructions in `byte_range`, whose effects are at most `effects`, may be swapped or replaced.
    #[inline]
    pub(crate) fn allows_swap(&self, byte_range: Range<u32>, effects: EffectLevel) -> bool {
        let fixed_ranges = &self.set.fixed_ranges;
        let next_fixed = fixed_ranges.get(fixed_ranges.partition_point(|fixed| fixed.end <= byte_range.start));
        Some(effects) <= self.set.max_swap_effects && next_fixed.is_none_or(|fixed| fixed.start >= byte_range.end)
    }

    /// Whether the write at `offset` may be redirected to or from `local`, or be moved while it writes `local`.
    #[inline]
    pub(crate) fn allows_write_change(&self, local: u32, offset: u32) -> bool {
        let pins = &self.set.pins;
        let next_pin = pins.get(pins.partition_point(|pin| (pin.local, pin.offsets.end) <= (local, offset)));
        next_pin.is_none_or(|pin| pin.local != local || pin.offsets.start > offset)
    }

    /// Whether [`Self::allows_write_change`] can return `false`.
    #[inline]
    pub(crate) fn has_pins(&self) -> bool {
        !self.set.pins.is_empty()
    }

    /// Estimates the fraction of swaps with `effects` that [`Self::allows_swap`] accepts.
    pub(crate) fn estimate_swappable_fraction(&self, effects: EffectLevel) -> f64 {
        f64::from(Some(effects) <= self.set.max_swap_effects) * (1.0 - self.set.blocked_swap_fraction)
    }

    /// Estimates the fraction of webs that may be recolored.
    pub(crate) fn estimate_recolorable_fraction(&self) -> f64 {
        f64::from(self.allows_recoloring) * (1.0 - self.set.pinned_write_fraction)
    }
}

/// Forbids adding, removing or moving a write to `local` that starts within `offsets`.
#[derive(Clone, Debug)]
pub(super) struct WritePin {
    pub local: u32,
    pub offsets: Range<u32>,
}

impl WritePin {
    /// Pins `local` throughout the function.
    pub(crate) fn for_whole_body(local: u32) -> Self {
        Self { local, offsets: 0..u32::MAX }
    }
}

/// The constraints on one function. [`ConstraintSet::normalize`] must be called after the last one is added.
#[derive(Clone, Debug)]
pub(super) struct ConstraintSet {
    pub allows_recoloring: bool,
    /// The highest effect level that a swap may have. `None` forbids all swaps.
    pub max_swap_effects: Option<EffectLevel>,
    pub pins: Vec<WritePin>,
    /// The byte ranges that no swap may overlap.
    pub fixed_ranges: Vec<Range<u32>>,
    /// The fraction of the function's writes that `pins` cover.
    pub pinned_write_fraction: f64,
    /// The estimated fraction of swaps that overlap `fixed_ranges`.
    blocked_swap_fraction: f64,
}

static FROZEN_SET: ConstraintSet = ConstraintSet::new(false, None);

impl ConstraintSet {
    pub const fn new(allows_recoloring: bool, max_swap_effects: Option<EffectLevel>) -> Self {
        Self {
            allows_recoloring,
            max_swap_effects,
            pins: Vec::new(),
            fixed_ranges: Vec::new(),
            pinned_write_fraction: 0.0,
            blocked_swap_fraction: 0.0,
        }
    }

    /// Lowers `max_swap_effects` to at most `effects`.
    pub(crate) fn restrict_swaps(&mut self, effects: EffectLevel) {
        self.max_swap_effects = self.max_swap_effects.min(Some(effects));
    }

    pub(crate) fn forbid_swaps(&mut self) {
        self.max_swap_effects = None;
    }

    pub(crate) fn forbid_all_changes(&mut self) {
        (self.allows_recoloring, self.max_swap_effects) = (false, None);
    }

    /// Keeps every call and trapping instruction at its offset.
    pub(crate) fn preserve_stack_traces(&mut self) {
        self.restrict_swaps(EffectLevel::Stores);
    }

    /// Also preserves the value of every local at those instructions, so that any debug information is valid there.
    pub(crate) fn preserve_locals_at_traps(&mut self) {
        self.allows_recoloring = false;
        self.preserve_stack_traces();
    }

    pub(crate) fn as_view(&self) -> FunctionConstraints<'_> {
        FunctionConstraints { allows_recoloring: self.allows_recoloring, set: self }
    }

    /// Sorts and coalesces the pins and the fixed ranges, as the binary searches of [`FunctionConstraints`] require.
    pub(crate) fn normalize(&mut self, body_size: usize) {
        self.pins.sort_unstable_by_key(|pin| (pin.local, pin.offsets.start));
        self.pins.dedup_by(|next, previous| {
            previous.local == next.local && merge_if_overlapping(&mut previous.offsets, &next.offsets)
        });
        coalesce_ranges(&mut self.fixed_ranges);
        let blocked_bytes: usize = self.fixed_ranges.iter().map(|range| range.len() + TYPICAL_SWAP_BYTES).sum();
        self.blocked_swap_fraction = 1.0 - libm::exp(-(blocked_bytes as f64) / body_size as f64);
    }
}

/// Sorts `ranges` and merges those that overlap.
pub(super) fn coalesce_ranges(ranges: &mut Vec<Range<u32>>) {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, previous| merge_if_overlapping(previous, next));
}

/// Extends `previous` to cover `next` if they overlap, and returns whether they do. `next` must not start earlier.
fn merge_if_overlapping(previous: &mut Range<u32>, next: &Range<u32>) -> bool {
    let overlaps = next.start < previous.end;
    if overlaps {
        previous.end = previous.end.max(next.end);
    }
    overlaps
}

#[cfg(test)]
mod tests {
    use super::{ConstraintSet, EffectLevel, WritePin};

    #[test]
    fn swap_is_rejected_if_it_overlaps_a_fixed_range_or_exceeds_the_effect_level() {
        let mut set = ConstraintSet::new(true, Some(EffectLevel::Stores));
        set.fixed_ranges = vec![30..31, 12..20, 10..15];
        set.normalize(100);
        assert_eq!(set.fixed_ranges, [10..20, 30..31]);
        for (byte_range, expected) in [(0..10, true), (0..11, false), (19..25, false), (20..30, true), (25..40, false)]
        {
            assert_eq!(set.as_view().allows_swap(byte_range.clone(), EffectLevel::Stores), expected, "{byte_range:?}");
        }
        assert!(!set.as_view().allows_swap(0..10, EffectLevel::Traps));
    }

    #[test]
    fn pin_applies_only_to_its_local_and_offsets() {
        let mut set = ConstraintSet::new(true, None);
        set.pins = vec![WritePin::for_whole_body(7), WritePin { local: 2, offsets: 10..20 }];
        set.normalize(100);
        for (local, offset, expected) in [(2, 9, true), (2, 10, false), (2, 20, true), (3, 15, true), (7, 99, false)] {
            assert_eq!(set.as_view().allows_write_change(local, offset), expected, "local {local}, offset {offset}");
        }
    }
}
