//! Index types and helpers for the flat arrays that store the analysis.

use std::ops::Range;

/// An index into [`FunctionAnalysis::locals`](super::FunctionAnalysis::locals), which has only the accessed locals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LocalId(pub u32);

impl LocalId {
    /// The ID as a slice index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An index into [`FunctionAnalysis::webs`](super::FunctionAnalysis::webs).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WebId(pub u32);

impl WebId {
    /// The ID as a slice index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An optional array index in four bytes, where `Option<u32>` takes eight. `NONE` is out of bounds for every array, so
/// a lookup needs only the bounds check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct OptionalIndex(u32);

impl OptionalIndex {
    pub(crate) const NONE: Self = Self(u32::MAX);

    #[inline(always)]
    pub fn new(index: u32) -> Self {
        Self(index)
    }

    #[inline(always)]
    pub fn get(self) -> Option<u32> {
        (self != Self::NONE).then_some(self.0)
    }

    #[inline(always)]
    pub(crate) fn look_up<T>(self, array: &[T]) -> Option<&T> {
        array.get(self.0 as usize)
    }

    #[inline(always)]
    pub(crate) fn look_up_mut<T>(self, array: &mut [T]) -> Option<&mut T> {
        array.get_mut(self.0 as usize)
    }

    /// The index itself. For `NONE` it is out of bounds.
    #[inline(always)]
    pub(crate) fn to_raw(self) -> u32 {
        self.0
    }
}

/// Converts a pair of `u32` indices to a slice range.
#[inline]
pub fn to_index_range(start: u32, end: u32) -> Range<usize> {
    start as usize..end as usize
}

/// Replaces the contents of `buffer` with `length` copies of `value`, reusing its allocation.
pub(super) fn reset_buffer<T: Clone>(buffer: &mut Vec<T>, length: usize, value: T) {
    buffer.clear();
    buffer.resize(length, value);
}
