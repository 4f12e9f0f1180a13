//! Which choices qualify as sites, and how their IDs are computed. `analysis` finds the choices, and `carrier` flips
//! them.
//!
//! A *web* is a def-use web: the definitions of a local that reach a common use, with those uses. A *merge web* has
//! several definitions, or a parameter's entry value.

use super::{Channel, Site, SiteStatus};
use crate::format::context_hash::opcode::{self, BinaryClass, Opcode};
use crate::format::context_hash::{NO_CONTEXT, mix, mix_unordered};

// These three limits keep liveness analysis linear in time and memory. If a function exceeds one, each of its locals is
// treated as a single precolored web. Compiler output stays far below them.

/// The maximum total size of a function's live sets, in 64-bit words per byte of its body.
pub(crate) const MAX_LIVE_SET_WORDS_PER_BYTE: usize = 2;
/// The maximum number of live groups of locals, summed over all control-flow edges, per byte of the body.
pub(crate) const MAX_LIVE_GROUPS_PER_BYTE: u64 = 8;
/// The maximum number of backward passes in which liveness must reach its fixpoint.
pub(crate) const MAX_LIVENESS_PASSES: usize = 24;

/// Whether a web takes part in coloring sites. Recoloring a single-definition web with many uses costs too much.
#[inline]
pub(crate) fn is_coloring_candidate(is_merge: bool, access_count: u32) -> bool {
    is_merge | (access_count <= 4)
}

/// Builds the site that exists while the web with `web_hash` follows the web with `predecessor_hash` in the same local.
/// Its presence encodes 1. The first web in a local has no predecessor, and its site is an erasure.
#[inline]
pub(crate) fn build_coloring_site(
    is_merge: bool,
    access_count: u32,
    web_hash: u32,
    predecessor_hash: Option<u32>,
) -> Site {
    let channel = if is_merge { Channel::MergeWebs } else { Channel::SingleWebs };
    let site = Site::new(channel, web_hash, predecessor_hash.unwrap_or(0), true, access_count.min(255) as u8);
    Site { status: if predecessor_hash.is_some() { SiteStatus::Observed } else { SiteStatus::Erased }, ..site }
}

/// Builds the site for the order of two items with the hashes `first` and `second`. Returns `None` if they are equal.
#[inline]
pub(crate) fn build_order_site(channel: Channel, salt: u32, [first, second]: [u32; 2], cost: u8) -> Option<Site> {
    let anchor = mix_unordered(salt, first, second);
    (first != second).then(|| Site::new(channel, anchor, first.max(second), first < second, cost))
}

/// Whether an instruction range is small enough to be part of a site. The limit bounds the work per site.
#[inline]
pub(crate) fn is_within_size_limit(access_count: u32, byte_count: u32) -> bool {
    (access_count <= 48) & (byte_count <= 512)
}

/// The cost of the order site of two statements, given whether each ends in a `local.set`.
#[inline]
pub(crate) fn statement_cost(sets_local: [bool; 2]) -> u8 {
    if sets_local == [true; 2] { 1 } else { 2 }
}

/// Whether `operator` allows swapping operands with the root opcodes `first` and `second`, and `wasm-opt` preserves
/// their order. `wasm-opt` canonicalizes scalar operands of different kinds, and sorts two `local.get`s by index.
#[inline(always)]
pub(crate) fn is_operand_order_stable(operator: Opcode, first: Opcode, second: Opcode) -> bool {
    let is_swappable = matches!(
        opcode::classify_binary(operator),
        BinaryClass::Commutative(_) | BinaryClass::Equality(_) | BinaryClass::Less(_) | BinaryClass::Greater(_)
    );
    let is_canonicalized = matches!(first, opcode::LOCAL_GET | opcode::CONST) | opcode::is_ordering(first);
    is_swappable && (first == second) & !is_canonicalized | opcode::is_simd(operator)
}

/// Whether `operator` is `ref.eq`, and `wasm-opt` preserves the order of its operands. `wasm-opt` moves a `ref.null`.
#[inline(always)]
pub(crate) fn is_ref_eq_order_stable(operator: Opcode, first: Opcode, second: Opcode) -> bool {
    operator == opcode::REF_EQ && first != opcode::REF_NULL && second != opcode::REF_NULL
}

/// Whether the arms of a `select` can be swapped, and `wasm-opt` preserves their order. It moves a sole constant arm.
#[inline(always)]
pub(crate) fn is_arm_order_stable(first: Opcode, second: Opcode, condition: Opcode) -> bool {
    (first == opcode::CONST) == (second == opcode::CONST) && opcode::is_comparison(condition)
}

/// Disambiguates an instruction range whose `tree_hash` equals its neighbor's, using the hashes of the accessed webs.
#[inline]
pub(crate) fn hash_instruction_range(tree_hash: u32, web_hashes: impl Iterator<Item = u32>) -> u32 {
    mix(tree_hash, web_hashes.fold(0, u32::wrapping_add))
}

/// The salt of an operand pair in the references channel, from the instruction's salt and the next access's context.
#[inline]
pub(crate) fn reference_salt(instruction_salt: u32, next_use_context: u32) -> u32 {
    mix(instruction_salt, next_use_context)
}

/// Classifies an ordering `comparison` with a `constant` whose LEB128 encoding has `encoded_length` bytes.
///
/// Returns a hash that both equivalent forms share, and whether the form is inclusive (`x <= 7`, `x > 7`) rather than
/// exclusive (`x < 8`, `x >= 8`). Returns `None` if the two forms differ in length, or if `wasm-opt` prefers one.
#[inline]
pub(crate) fn classify_bound(comparison: Opcode, constant: u32, encoded_length: u32) -> Option<(u32, bool)> {
    let (class, is_inclusive) = match opcode::classify_binary(comparison) {
        BinaryClass::Less(class) => (class, false),
        BinaryClass::Greater(class) => (class, true),
        _ => return None,
    };
    // A longer `i64` constant may have been folded to 32 bits.
    let is_exact = class < 0x50 || encoded_length <= 4;
    let limit = (constant as i32).wrapping_add(is_inclusive.into());
    let continuation_bytes = |value: i32| (32 - (value ^ value >> 31).leading_zeros()) / 7;
    let is_flippable = (2..i32::MAX.unsigned_abs()).contains(&limit.unsigned_abs())
        && continuation_bytes(limit) == continuation_bytes(limit - 1);
    (is_exact && is_flippable).then(|| (mix(class.into(), limit as u32), is_inclusive))
}

/// Builds the site of a comparison with a constant. `operand_hash` identifies the non-constant operand.
#[inline]
pub(crate) fn build_bound_site(comparison_hash: u32, operand_hash: u32, is_inclusive: bool) -> Site {
    Site::new(Channel::Bounds, mix(comparison_hash, operand_hash), comparison_hash, is_inclusive, 1)
}

/// The MinHash of a function, from the minimum definition context and use context of each of its webs.
pub fn hash_function(web_contexts: impl Iterator<Item = (u32, u32)>) -> u32 {
    let (min_definition, min_use) =
        web_contexts.fold((NO_CONTEXT, NO_CONTEXT), |min, web| (min.0.min(web.0), min.1.min(web.1)));
    mix(min_definition, min_use)
}

/// Hashes the `name` of an export.
pub(crate) fn hash_export_name(name: &str) -> u32 {
    name.bytes().map(u32::from).fold(name.len() as u32, mix)
}
