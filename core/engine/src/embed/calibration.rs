//! Embeds a mark in a single channel, so that the constants in `tuning` can be fitted.

use super::embedder::Embedder;
use super::error::EmbedError;
use super::options::EmbedOptions;
use super::plan::Plan;
use super::tuning::get_channel_rates;
use crate::carrier::Carrier;
use crate::format::{BucketCutoffs, Channel, Mark, PayloadClass, SecretKey};

/// A copy with a mark in one channel, and the capacity model's predictions for it.
#[non_exhaustive]
pub struct ChannelSample {
    /// The binary.
    pub module: Vec<u8>,
    /// The weighted number of selected sites.
    pub sites: f64,
    /// The predicted growth of the Brotli size, in bytes.
    pub expected_growth: f64,
    /// The coefficients of that prediction: bytes per site, and bytes per unit of cost.
    pub growth_rates: [f64; 2],
    /// The predicted Brotli size of the unmarked module.
    pub expected_size: f64,
}

/// Embeds `mark` in the first `target_site_count` sites of `channel`, or in all if there are fewer.
pub fn sample_channel(
    module: &[u8],
    (key, mark): (&SecretKey, &Mark),
    channel: Channel,
    target_site_count: f64,
) -> Result<ChannelSample, EmbedError> {
    let options = EmbedOptions { carriers: vec![Carrier::from_channel(channel)], ..Default::default() };
    let embedder = Embedder::new(module, key, &options)?;
    let attempt = embedder.create_attempt();
    let (mut plan, mut site_count) =
        (Plan { bucket_cutoffs: BucketCutoffs::default(), payload_class: PayloadClass::ABSENT }, 0.0);
    for bucket in &attempt.capacity_model.buckets[channel as usize] {
        if site_count < target_site_count {
            site_count += bucket.site_count;
            plan.bucket_cutoffs.0[channel as usize] += 1;
        }
    }
    let rates = get_channel_rates(channel);
    Ok(ChannelSample {
        module: attempt.rewrite_module(plan, mark)?.bytes,
        sites: site_count,
        expected_growth: attempt.capacity_model.estimate_plan(&plan).growth_bytes,
        growth_rates: [rates.growth_bytes, rates.growth_bytes_per_cost],
        expected_size: attempt.capacity_model.compressed_bytes,
    })
}
