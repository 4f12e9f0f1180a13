//! The capacity model: a linear estimate of the evidence and the compressed size growth of a set of sites.
//!
//! Compressing a module takes hundreds of times longer than marking it, so all sizes are estimates. *Robust* bits are
//! the bits of evidence that remain after `wasm-opt -O3`.

use super::plan::Plan;
use super::policy::EditPolicy;
use super::selection::SelectionCache;
use super::tuning::*;
use crate::carrier::Carrier;
use crate::evidence::SiteTable;
use crate::format::{
    CHANNEL_COUNT, Channel, Layout, PILOT_SIXTEENTHS, PRIORITY_BUCKET_COUNT, PayloadWidth, Site, SiteStatus,
};
use crate::module::Module;

/// Returns the factor between the rates of `site` and those of its channel.
fn get_site_weight(site: &Site) -> f64 {
    if site.status == SiteStatus::Erased { ERASURE_WEIGHT } else { get_channel_rates(site.channel).weight }
}

fn estimate_site_growth(site: &Site) -> f64 {
    let rates = get_channel_rates(site.channel);
    rates.growth_bytes + rates.growth_bytes_per_cost * f64::from(site.cost)
}

/// Estimates the robust evidence of one selected site.
pub(super) fn estimate_site_bits(channel: Channel, width: PayloadWidth) -> f64 {
    get_channel_rates(channel).robust_bits * get_signature_fraction(channel, width)
}

/// Returns the fraction of the sites that are neither pilots nor payload.
fn get_signature_fraction(channel: Channel, width: PayloadWidth) -> f64 {
    (16 - PILOT_SIXTEENTHS - width.payload_sixteenths(channel)) as f64 / 16.0
}

/// The expected cost and evidence of a set of sites.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    pub growth_bytes: f64,
    /// The evidence of the signature sites in an unmodified copy.
    pub evidence_bits: f64,
    pub robust_bits: f64,
    pub robust_coloring_bits: f64,
    pub payload_bits: f64,
    pub robust_payload_bits: f64,
}

impl Estimate {
    /// The robust bits that almost every module reaches.
    pub(crate) fn guaranteed_bits(&self) -> f64 {
        self.robust_bits - (1.0 - GUARANTEED_COLORING_FRACTION) * self.robust_coloring_bits
    }

    pub(crate) fn with_bucket(self, channel: Channel, bucket: Bucket, width: PayloadWidth) -> Self {
        let rates = get_channel_rates(channel);
        let (evidence_bits, robust_bits) =
            (bucket.site_count * rates.evidence_bits, bucket.site_count * rates.robust_bits);
        let payload_fraction = width.payload_sixteenths(channel) as f64 / 16.0;
        Self {
            growth_bytes: self.growth_bytes + bucket.growth_bytes,
            evidence_bits: self.evidence_bits + evidence_bits * get_signature_fraction(channel, width),
            robust_bits: self.robust_bits + robust_bits,
            robust_coloring_bits: self.robust_coloring_bits + robust_bits * f64::from(channel == Channel::MergeWebs),
            payload_bits: self.payload_bits + evidence_bits * payload_fraction,
            robust_payload_bits: self.robust_payload_bits + robust_bits * payload_fraction,
        }
    }
}

/// The totals of one priority bucket of one channel.
#[derive(Clone, Copy, Default)]
pub(super) struct Bucket {
    /// The weighted number of distinct site IDs.
    pub site_count: f64,
    pub growth_bytes: f64,
}

/// A module's sites under one key and one edit policy, aggregated by channel and priority bucket.
pub(super) struct CapacityModel {
    pub buckets: Box<[[Bucket; PRIORITY_BUCKET_COUNT]; CHANNEL_COUNT]>,
    pub compressed_bytes: f64,
    pub code_bytes: usize,
    /// A site with more occurrences is never changed, because its cost would far exceed its evidence.
    pub max_occurrence_count: u32,
    /// Whether almost every web has its own local, which no optimizer's output does.
    pub is_unoptimized: bool,
    pub selection_cache: SelectionCache,
}

impl CapacityModel {
    pub fn new(module: &Module<'_>, policy: &EditPolicy, site_table: &SiteTable, layout: &Layout) -> Self {
        let mut buckets = Box::new([[Bucket::default(); PRIORITY_BUCKET_COUNT]; CHANNEL_COUNT]);
        // Duplicated code compresses to the size of one instance, so the budget counts it once.
        let duplication_factor = estimate_duplication_factor(site_table);
        let code_bytes = module.code_bytes() / duplication_factor as usize;
        let size_factor = libm::sqrt(libm::sqrt(code_bytes as f64 / SMALL_CODE_BYTES)).max(1.0);
        let max_occurrence_count = MAX_OCCURRENCE_FACTOR * duplication_factor;
        let (mut site_id_count, mut web_count, mut erased_web_count) = (0.0, 0.0, 0.0);
        for (entry, rank) in site_table.ranked_entries(layout) {
            let (site, occurrence_count) = (&entry.site, u32::from(entry.occurrence_count));
            site_id_count += f64::from((site.channel as usize) < SIZE_MODEL_CHANNEL_COUNT);
            if site.channel == Channel::SingleWebs && !site.is_constrained {
                web_count += 1.0;
                erased_web_count += f64::from(site.status == SiteStatus::Erased);
            }
            let mutable_fraction = policy.estimate_mutable_fraction(site)
                * if site.is_constrained { CONSTRAINED_MUTABLE_FRACTION } else { 1.0 };
            if mutable_fraction > 0.0
                && occurrence_count <= max_occurrence_count
                && let Some(bucket_index) = rank.priority_bucket(site, occurrence_count)
            {
                let bucket = &mut buckets[site.channel as usize][usize::from(bucket_index)];
                // The detector cannot identify the immutable sites, so they dilute the evidence of the mutable ones.
                bucket.site_count += mutable_fraction * mutable_fraction * get_site_weight(site);
                let occurrence_factor = 1.0 - GROWTH_PER_OCCURRENCE
                    + GROWTH_PER_OCCURRENCE * f64::from(entry.site_count) / f64::from(duplication_factor);
                bucket.growth_bytes += mutable_fraction
                    * occurrence_factor
                    * estimate_site_growth(site)
                    * get_site_weight(site)
                    * size_factor;
            }
        }
        let compressed_code_bytes = estimate_compressed_bytes(site_id_count, code_bytes);
        // An edit may invalidate a variable's location, so DWARF of any size at most doubles the budget.
        let compressed_dwarf_bytes = (DWARF_COMPRESSION_RATIO * policy.dwarf_bytes as f64).min(compressed_code_bytes);
        Self {
            buckets,
            compressed_bytes: compressed_code_bytes + compressed_dwarf_bytes,
            code_bytes,
            max_occurrence_count,
            is_unoptimized: erased_web_count > UNOPTIMIZED_ERASURE_FRACTION * web_count,
            selection_cache: SelectionCache::default(),
        }
    }

    pub(crate) fn estimate_plan(&self, plan: &Plan) -> Estimate {
        self.estimate_channels(plan, &Channel::ALL)
    }

    /// Sums the buckets of `channels` that `plan` selects.
    pub(crate) fn estimate_channels(&self, plan: &Plan, channels: &[Channel]) -> Estimate {
        channels.iter().fold(Estimate::default(), |total, &channel| {
            let selected = &self.buckets[channel as usize][..plan.bucket_cutoffs.0[channel as usize].into()];
            selected.iter().fold(total, |total, &bucket| total.with_bucket(channel, bucket, plan.payload_class.width))
        })
    }

    /// Returns a lower estimate of the fraction of a plan's evidence that remains after `wasm-opt -O3`.
    pub(crate) fn estimate_retained_fraction(&self, plan: &Plan) -> f64 {
        if self.is_unoptimized {
            return RETAINED_UNOPTIMIZED_FRACTION;
        }
        let coloring_bits = self.estimate_channels(plan, Carrier::Coloring.channels()).evidence_bits;
        let coloring_fraction = coloring_bits / self.estimate_plan(plan).evidence_bits.max(1.0);
        coloring_fraction * RETAINED_COLORING_FRACTION + (1.0 - coloring_fraction) * RETAINED_ORDER_FRACTION
    }
}

/// Returns the 10th percentile of the occurrence counts of the site IDs in code. It is 1 unless the module contains
/// several instances of all its code.
fn estimate_duplication_factor(site_table: &SiteTable) -> u32 {
    let mut histogram = [0_usize; 256];
    let code_entries = site_table.entries().filter(|entry| entry.site.channel != Channel::Exports);
    code_entries.for_each(|entry| histogram[usize::from(entry.occurrence_count.min(255))] += 1);
    let (percentile_rank, mut cumulative_count) = (histogram.iter().sum::<usize>() / 10, 0);
    (1..255)
        .find(|&occurrence_count| {
            cumulative_count += histogram[occurrence_count as usize];
            cumulative_count > percentile_rank
        })
        .unwrap_or(255)
}

/// Returns a lower estimate of the Brotli size of a module's code.
fn estimate_compressed_bytes(site_id_count: f64, code_bytes: usize) -> f64 {
    let code_bytes = code_bytes as f64;
    libm::sqrt(COMPRESSED_BYTES_PER_SITE_ID * site_id_count * CODE_COMPRESSION_RATIO * code_bytes)
        .max(MIN_CODE_COMPRESSION_RATIO * code_bytes)
}
