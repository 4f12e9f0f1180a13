//! The 32-bit context hash from which site IDs are built. A *context* is the hash of the instructions around one access
//! to a local, and a def-use web is identified by the minimum of its contexts (MinHash).
//!
//! The hash is part of the format. It is not cryptographic, and need not be: site IDs are only inputs to keyed PRFs.

pub mod expression;
pub mod opcode;

/// The identity of the MinHash: the context of an access that does not characterize its web, such as a plain copy.
pub const NO_CONTEXT: u32 = u32::MAX;

/// Mixes `value` into `hash`.
#[inline(always)]
pub const fn mix(hash: u32, value: u32) -> u32 {
    (hash.wrapping_mul(0x85eb_ca6b).rotate_left(15) ^ value).wrapping_mul(0x9e37_79b1)
}

/// Mixes `first` and `second` into `hash`, independently of their order.
#[inline(always)]
pub(crate) fn mix_unordered(hash: u32, first: u32, second: u32) -> u32 {
    mix(mix(hash, first.min(second)), first.max(second))
}

/// Converts `hash` to a MinHash candidate. Contexts with a distinctive constant sort first, because they are rarer.
#[inline(always)]
pub(crate) const fn make_context(hash: u32, is_distinctive: bool) -> u32 {
    hash >> 2 | (!is_distinctive as u32) << 31
}

/// Folds `value` to 32 bits. A value in the range of `i32` is unchanged.
#[inline(always)]
pub(crate) fn fold_constant(value: i64) -> u32 {
    let low = value as i32;
    (low as u32).wrapping_add((((value.wrapping_sub(i64::from(low))) >> 32) as u32).wrapping_mul(0x9e37_79b1))
}
