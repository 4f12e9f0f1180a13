//! Selects each channel's bucket cutoff, to maximize the robust evidence within a budget of compressed size growth.
//!
//! This is a knapsack problem, solved greedily in phases. Each phase repeatedly adds the next bucket of the channel
//! with the best ratio of value to cost. The ratio is discounted by the value that the channel already contributes.

use super::estimate::{Bucket, CapacityModel, Estimate};
use super::plan::Plan;
use super::tuning::*;
use crate::format::{BucketCutoffs, Channel, PayloadClass, PayloadWidth};

/// Adds buckets of `channels` until `is_complete` is true or no bucket fits in `max_growth_bytes`.
#[derive(Clone, Copy)]
struct Phase<'a> {
    channels: &'a [Channel],
    objective: fn(&Estimate) -> f64,
    max_growth_bytes: f64,
    is_complete: &'a dyn Fn(&Estimate) -> bool,
}

/// The next non-empty bucket of a channel.
struct Candidate {
    channel: Channel,
    /// The cutoff that includes `bucket`.
    cutoff: u8,
    bucket: Bucket,
    value: f64,
    score: f64,
}

impl CapacityModel {
    /// Plans a mark with a payload of `message_bytes`, or without one. `redundancy` is one of [`REDUNDANCIES`].
    pub fn build_plan(&self, max_growth_percent: Option<f64>, message_bytes: Option<usize>, redundancy: f64) -> Plan {
        let plan_class = |class| self.build_plan_for_class(max_growth_percent, class, redundancy);
        let Some(message_bytes) = message_bytes else { return plan_class(PayloadClass::ABSENT) };
        // A narrow payload leaves more sites for the signature, so it is preferred if it survives optimization.
        let narrow = PayloadClass::find_smallest(message_bytes, PayloadWidth::Narrow)
            .filter(|_| redundancy == REDUNDANCIES[0])
            .map(plan_class);
        narrow.filter(|plan| is_payload_robust(&self.estimate_plan(plan), plan.payload_class)).unwrap_or_else(|| {
            plan_class(
                PayloadClass::find_smallest(message_bytes, PayloadWidth::Wide)
                    .expect("the largest class fits the longest message"),
            )
        })
    }

    fn build_plan_for_class(&self, max_growth_percent: Option<f64>, class: PayloadClass, redundancy: f64) -> Plan {
        let is_long_message = class.width == PayloadWidth::Wide && class.byte_count > TYPICAL_MESSAGE_BYTES;
        let (growth_limit, target_bits, max_budget_factor) = match max_growth_percent {
            Some(percent) => (self.compressed_bytes * percent / 100.0, f64::INFINITY, 1.0),
            None => (
                (self.compressed_bytes * MAX_GROWTH_FRACTION.get(self.code_bytes)).max(MIN_GROWTH_LIMIT_BYTES),
                (MAX_TARGET_BITS * libm::pow(self.code_bytes as f64 / MAX_TARGET_CODE_BYTES, 0.25))
                    .clamp(MIN_TARGET_BITS, MAX_TARGET_BITS),
                if is_long_message { MAX_BUDGET_FACTOR * class.byte_count as f64 } else { MAX_BUDGET_FACTOR },
            ),
        };
        let budget = growth_limit * BUDGET_FRACTION;

        let has_coloring_target = |total: &Estimate| total.robust_coloring_bits >= TARGET_COLORING_BITS;
        let is_too_expensive = |total: &Estimate| {
            total.growth_bytes > MAX_BYTES_PER_ROBUST_BIT * (total.robust_bits + COST_RATIO_PRIOR_BITS)
        };
        let has_payload_capacity = |total: &Estimate| {
            redundancy.is_finite() && total.payload_bits >= redundancy * 8.0 * class.byte_count as f64
        };
        let is_robust = |total: &Estimate| {
            total.guaranteed_bits() >= MIN_GUARANTEED_BITS && (!is_long_message || is_payload_robust(total, class))
        };

        let all_channels = Phase {
            channels: &Channel::ALL,
            objective: |estimate| estimate.robust_bits,
            max_growth_bytes: budget,
            is_complete: &|_| false,
        };
        let coloring = Phase { channels: &[Channel::MergeWebs], is_complete: &has_coloring_target, ..all_channels };
        let phases = [
            Phase {
                max_growth_bytes: budget * COLORING_BUDGET_FRACTION.get(self.code_bytes),
                is_complete: &|total| has_coloring_target(total) || is_too_expensive(total),
                ..coloring
            },
            // A payload that cannot be extracted is useless, so it has priority over more evidence.
            Phase {
                objective: |estimate| estimate.payload_bits,
                max_growth_bytes: if is_long_message || redundancy > REDUNDANCIES[0] {
                    budget * max_budget_factor
                } else {
                    budget
                },
                is_complete: &has_payload_capacity,
                ..all_channels
            },
            Phase { is_complete: &|total| total.robust_bits >= ORDER_SATURATION_BITS, ..all_channels },
            coloring,
            Phase { is_complete: &|total| total.robust_bits >= target_bits, ..all_channels },
            // Exceeds the default budget if the mark would otherwise not survive optimization.
            Phase {
                objective: if is_long_message {
                    |estimate| estimate.robust_payload_bits
                } else {
                    all_channels.objective
                },
                max_growth_bytes: budget * max_budget_factor.min(MAX_BUDGET_FACTOR),
                is_complete: &is_robust,
                ..all_channels
            },
        ];
        let mut plan = Plan { bucket_cutoffs: BucketCutoffs::default(), payload_class: class };
        phases.iter().for_each(|phase| self.run_phase(&mut plan, phase));
        plan
    }

    fn run_phase(&self, plan: &mut Plan, &Phase { channels, objective, max_growth_bytes, is_complete }: &Phase<'_>) {
        let width = plan.payload_class.width;
        let mut total = self.estimate_plan(plan);
        let mut channel_values = Channel::ALL.map(|channel| objective(&self.estimate_channels(plan, &[channel])));
        while !is_complete(&total) {
            let candidates = channels.iter().filter_map(|&channel| {
                let (cutoff, bucket) = (self.find_next_bucket(plan, channel))
                    .filter(|(_, bucket)| total.growth_bytes + bucket.growth_bytes <= max_growth_bytes)?;
                let get_value = |bucket| objective(&Estimate::default().with_bucket(channel, bucket, width));
                let lookahead = self.sum_lookahead_buckets(plan, channel);
                let discount = libm::sqrt(channel_values[channel as usize] + DIVERSIFICATION_BITS);
                let score = get_value(lookahead) / lookahead.growth_bytes / discount;
                Some(Candidate { channel, cutoff, bucket, value: get_value(bucket), score })
            });
            let Some(best) = candidates.max_by(|left, right| left.score.total_cmp(&right.score)) else { return };
            plan.bucket_cutoffs.0[best.channel as usize] = best.cutoff;
            channel_values[best.channel as usize] += best.value;
            total = total.with_bucket(best.channel, best.bucket, width);
        }
    }

    /// Returns the first non-empty bucket that `plan` does not select, with the cutoff that includes it.
    fn find_next_bucket(&self, plan: &Plan, channel: Channel) -> Option<(u8, Bucket)> {
        let buckets = (1..).zip(&self.buckets[channel as usize]).map(|(cutoff, &bucket)| (cutoff, bucket));
        buckets.skip(plan.bucket_cutoffs.0[channel as usize].into()).find(|(_, bucket)| bucket.site_count > 0.0)
    }

    /// Sums the next unselected buckets until they contain [`LOOKAHEAD_SITE_COUNT`] sites.
    fn sum_lookahead_buckets(&self, plan: &Plan, channel: Channel) -> Bucket {
        let mut sum = Bucket::default();
        for bucket in &self.buckets[channel as usize][plan.bucket_cutoffs.0[channel as usize].into()..] {
            sum.site_count += bucket.site_count;
            sum.growth_bytes += bucket.growth_bytes;
            if sum.site_count >= LOOKAHEAD_SITE_COUNT {
                break;
            }
        }
        sum
    }
}

fn is_payload_robust(total: &Estimate, class: PayloadClass) -> bool {
    total.robust_payload_bits >= ROBUST_REDUNDANCY * 8.0 * class.byte_count as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::{CHANNEL_COUNT, PRIORITY_BUCKET_COUNT};

    /// Models a small module in which each bucket of `channels` has `site_count` sites of the same cost.
    fn create_model(channels: &[Channel], site_count: f64, bytes_per_site: f64) -> CapacityModel {
        let mut buckets = Box::new([[Bucket::default(); PRIORITY_BUCKET_COUNT]; CHANNEL_COUNT]);
        let bucket = Bucket { site_count, growth_bytes: site_count * bytes_per_site };
        channels.iter().for_each(|&channel| buckets[channel as usize].fill(bucket));
        CapacityModel {
            buckets,
            compressed_bytes: 100_000.0,
            code_bytes: 300_000,
            max_occurrence_count: 8,
            is_unoptimized: false,
            selection_cache: Default::default(),
        }
    }

    fn estimate_total(
        model: &CapacityModel,
        max_growth_percent: Option<f64>,
        message_bytes: Option<usize>,
    ) -> Estimate {
        model.estimate_plan(&model.build_plan(max_growth_percent, message_bytes, REDUNDANCIES[0]))
    }

    #[test]
    fn growth_fills_the_budget_without_exceeding_it() {
        let model = create_model(&[Channel::MergeWebs, Channel::Statements, Channel::Bounds], 20.0, 0.5);
        for (percent, limit_bytes) in [(None, 1024.0), (Some(0.0), 0.0), (Some(0.1), 100.0), (Some(2.0), 2000.0)] {
            let unused_bytes = limit_bytes * BUDGET_FRACTION - estimate_total(&model, percent, Some(8)).growth_bytes;
            assert!((0.0..10.0).contains(&unused_bytes), "{percent:?}: {unused_bytes}");
        }
    }

    #[test]
    fn the_plan_stops_at_the_target_unless_a_growth_limit_is_set() {
        let model = create_model(&[Channel::Statements], 100.0, 0.01);
        assert!((MIN_TARGET_BITS..MIN_TARGET_BITS + 100.0).contains(&estimate_total(&model, None, None).robust_bits));
        assert!(estimate_total(&model, Some(1.0), None).robust_bits > 2.0 * MIN_TARGET_BITS);
    }

    #[test]
    fn only_the_default_budget_is_exceeded_and_only_until_the_mark_is_robust() {
        let (model, budget) = (create_model(&[Channel::Statements], 4.0, 6.0), 1024.0 * BUDGET_FRACTION);
        let total = estimate_total(&model, None, None);
        assert!(total.growth_bytes > budget);
        assert!((MIN_GUARANTEED_BITS..MIN_GUARANTEED_BITS + 4.0).contains(&total.guaranteed_bits()));
        assert!(estimate_total(&model, Some(1.0), None).growth_bytes <= budget);
        let expensive_model = create_model(&[Channel::Statements], 4.0, 60.0);
        assert!(estimate_total(&expensive_model, None, None).growth_bytes <= MAX_BUDGET_FACTOR * budget);
    }

    #[test]
    fn a_payload_is_narrow_if_it_is_robust_and_a_long_payload_gets_its_capacity() {
        let get_width =
            |model: &CapacityModel, bytes| model.build_plan(None, Some(bytes), REDUNDANCIES[0]).payload_class.width;
        let [cheap, expensive] =
            [0.1, 1.0].map(|bytes_per_site| create_model(&[Channel::Statements], 100.0, bytes_per_site));
        let widths = [get_width(&cheap, 8), get_width(&expensive, 8), get_width(&cheap, 40)];
        assert_eq!(widths, [PayloadWidth::Narrow, PayloadWidth::Wide, PayloadWidth::Wide]);
        assert!(estimate_total(&expensive, None, Some(128)).payload_bits >= REDUNDANCIES[0] * 8.0 * 128.0);
    }

    #[test]
    fn coloring_gets_part_of_the_budget_despite_its_higher_cost() {
        let total = estimate_total(&create_model(&[Channel::MergeWebs, Channel::Statements], 20.0, 1.0), None, None);
        let coloring_fraction = total.robust_coloring_bits / total.robust_bits;
        assert!(coloring_fraction > 0.1 && coloring_fraction < 0.5, "{coloring_fraction}");
    }
}
