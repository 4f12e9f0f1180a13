//! The constants of the capacity model and the budget. None is part of the format, so any may change between releases.
//!
//! `benchmark calibration` measures [`get_channel_rates`] and the size model on real modules. Brotli's output varies by a few
//! hundred bytes per module, so the table uses the upper end of the measured costs. The other constants are policy.
//!
//! *Robust* bits are the bits of evidence that remain after `wasm-opt -O3`.

use crate::format::Channel;

/// The mean evidence and cost of one selected site.
#[derive(Clone, Copy)]
pub(super) struct ChannelRates {
    /// The evidence in an unmodified copy.
    pub evidence_bits: f64,
    /// The evidence after `wasm-opt -O3`.
    pub robust_bits: f64,
    /// The growth of a small module's Brotli size. About half of the sites need a change.
    pub growth_bytes: f64,
    /// The additional growth per unit of the site's cost.
    pub growth_bytes_per_cost: f64,
    /// A factor on all other rates, for a site that is not an erasure.
    pub weight: f64,
}

pub(super) const fn get_channel_rates(channel: Channel) -> ChannelRates {
    let [evidence_bits, robust_bits, growth_bytes, growth_bytes_per_cost, weight] = match channel {
        Channel::MergeWebs => [0.45, 0.22, 0.2, 0.1, 1.3],
        Channel::SingleWebs => [0.33, 0.01, 0.17, 0.08, 1.3],
        Channel::Statements => [0.75, 0.6, 0.27, 0.0, 1.0],
        Channel::Operands => [0.85, 0.6, 0.5, 0.0, 1.0],
        Channel::Select => [0.9, 0.6, 0.5, 0.0, 1.0],
        Channel::Bounds => [0.95, 0.8, 0.28, 0.0, 1.0],
        Channel::Stores => [0.95, 0.8, 0.48, 0.0, 1.0],
        Channel::References => [0.85, 0.5, 0.25, 0.0, 1.0],
        Channel::Exports => [1.0, 0.9, 0.7, 0.0, 1.0],
        Channel::Functions => [0.9, 0.5, 3.0, 0.0, 1.0],
    };
    ChannelRates { evidence_bits, robust_bits, growth_bytes, growth_bytes_per_cost, weight }
}

/// The weight of a web without a predecessor in its local. Recoloring seldom finds one, so evidence and cost are low.
pub(super) const ERASURE_WEIGHT: f64 = 0.4;
/// The mutable fraction of the reference-typed webs whose function has almost no other local of their type.
pub(super) const CONSTRAINED_MUTABLE_FRACTION: f64 = 0.1;
/// The maximum occurrence count of a selected site, as a multiple of the module's duplication factor.
pub(super) const MAX_OCCURRENCE_FACTOR: u32 = 8;
/// The relative growth for each additional occurrence of a site. Occurrences with the same edit often still compress.
pub(super) const GROWTH_PER_OCCURRENCE: f64 = 0.6;
/// Above this code size, growth scales with the fourth root of the size: more code consists of LZ77 matches, which an
/// edit breaks, and match distances take more bits.
pub(super) const SMALL_CODE_BYTES: f64 = 300_000.0;

// The size model: a lower estimate of a module's Brotli size.

/// Only the site IDs of the first channels count, so that a new channel does not change the model.
pub(super) const SIZE_MODEL_CHANNEL_COUNT: usize = 7;
/// Compressed bytes per distinct site ID. Repetitive code compresses well and has few distinct IDs.
pub(super) const COMPRESSED_BYTES_PER_SITE_ID: f64 = 14.0;
/// The compression ratio of code. The estimate is the geometric mean of this predictor and the previous one.
pub(super) const CODE_COMPRESSION_RATIO: f64 = 0.27;
/// A lower bound, because the output of some compilers has few distinct IDs at any entropy.
pub(super) const MIN_CODE_COMPRESSION_RATIO: f64 = 0.22;
/// The compression ratio of the DWARF that remains in a copy.
pub(super) const DWARF_COMPRESSION_RATIO: f64 = 0.15;

// The default budget.

/// A constant that depends on whether the code size reaches [`LARGE_CODE_BYTES`].
pub(super) struct BySize {
    small: f64,
    large: f64,
}

impl BySize {
    pub fn get(&self, code_bytes: usize) -> f64 {
        if code_bytes >= LARGE_CODE_BYTES { self.large } else { self.small }
    }
}

const LARGE_CODE_BYTES: usize = 2_000_000;
/// The growth limit, as a fraction of the compressed size.
pub(super) const MAX_GROWTH_FRACTION: BySize = BySize { small: 0.01, large: 0.0025 };
/// The lower bound of the growth limit.
pub(super) const MIN_GROWTH_LIMIT_BYTES: f64 = 1024.0;
/// The budget, as a fraction of the growth limit. The remainder covers the model's error and Brotli's variance: any
/// edit changes its output size by a few hundred bytes.
pub(super) const BUDGET_FRACTION: f64 = 0.62;
/// The message length that the default budget is designed for.
pub(super) const TYPICAL_MESSAGE_BYTES: usize = 8;
/// The multiple of the default budget that a mark may use if it would otherwise not survive optimization. For a longer
/// message than the typical one, it is multiplied by the length.
pub(super) const MAX_BUDGET_FACTOR: f64 = 3.0;

// The allocation of the budget.

/// The fraction of the budget that is allocated to coloring first. It is the most expensive carrier, but survives
/// other tools than the order carriers do.
pub(super) const COLORING_BUDGET_FRACTION: BySize = BySize { small: 0.4, large: 0.15 };
/// That allocation stops at this cost per robust bit. If all webs are large, the other carriers are a better use of it.
pub(super) const MAX_BYTES_PER_ROBUST_BIT: f64 = 10.0;
/// Added to the robust bits in that ratio, so that the first buckets are not rejected.
pub(super) const COST_RATIO_PRIOR_BITS: f64 = 3.0;
/// With fewer guaranteed bits, a mark does not survive optimization under every key.
pub(super) const MIN_GUARANTEED_BITS: f64 = 110.0;
/// The fraction of coloring's robust bits that counts as guaranteed. They vary the most between modules.
pub(super) const GUARANTEED_COLORING_FRACTION: f64 = 0.5;
/// Above this many robust bits, order sites add little, so coloring is first raised to [`TARGET_COLORING_BITS`].
pub(super) const ORDER_SATURATION_BITS: f64 = 2150.0;
pub(super) const TARGET_COLORING_BITS: f64 = 600.0;
/// The default target of robust bits in a small module. More bits take longer and do not change a verdict.
pub(super) const MIN_TARGET_BITS: f64 = 2150.0;
/// The target at [`MAX_TARGET_CODE_BYTES`]. It scales with the fourth root of the code size, so that a fragment of the
/// code still has enough evidence.
pub(super) const MAX_TARGET_BITS: f64 = 2750.0;
pub(super) const MAX_TARGET_CODE_BYTES: f64 = 14e6;
/// The scale of the diminishing returns per channel, which ensure that no single tool can erase the whole mark.
pub(super) const DIVERSIFICATION_BITS: f64 = 400.0;
/// The first buckets contain one or two sites, so a channel's score is computed over this many of its next sites.
pub(super) const LOOKAHEAD_SITE_COUNT: f64 = 30.0;
/// Payload sites per payload bit. Extraction almost always succeeds with the first, and the others are fallbacks.
pub(super) const REDUNDANCIES: [f64; 3] = [2.5, 4.0, f64::INFINITY];
/// The robust bits per payload bit at which extraction is likely to succeed after optimization.
pub(super) const ROBUST_REDUNDANCY: f64 = 2.5;

// The capacity check, which applies to all recipients.

/// The detector's typical multiple-testing correction for the unknown bucket cutoffs.
pub(super) const MODEL_SELECTION_BITS: f64 = 18.0;
/// An estimate of this multiple of the required evidence needs no trial embedding.
pub(super) const SKIP_TRIALS_FACTOR: f64 = 4.0;
pub(super) const TRIAL_COPY_COUNT: usize = 3;
/// The margin by which another copy of a small module may be weaker than the weakest trial copy.
pub(super) const COPY_SPREAD_BITS: f64 = 12.0;
/// A lower estimate of the fraction of coloring's evidence that remains after `wasm-opt -O3`.
pub(super) const RETAINED_COLORING_FRACTION: f64 = 0.07;
/// The same fraction for the other carriers.
pub(super) const RETAINED_ORDER_FRACTION: f64 = 0.45;
/// The same fraction for all carriers of an unoptimized build, which an optimizer rewrites completely.
pub(super) const RETAINED_UNOPTIMIZED_FRACTION: f64 = 0.01;
/// A build counts as unoptimized if this fraction of its webs has no predecessor in their local.
pub(super) const UNOPTIMIZED_ERASURE_FRACTION: f64 = 0.85;
/// By default, copy marks are accepted if the estimate after optimization reaches this evidence.
pub(super) const MIN_POST_OPTIMIZATION_BITS: f64 = 40.0;
