//! Bernoulli trials, each of which compares an observation with its target bit, and their histograms.
//!
//! The histograms are sufficient statistics for the whole-module likelihood ratios. They are stored as two-dimensional
//! prefix sums over payload width and hazard class, so that each observation subset is a single lookup.

use libm::log2;

use super::site_table::Observation;
use crate::format::mixture::{HAZARD_CLASS_PRIORS, WIDTH_PRIORS};
use crate::format::{CHANNEL_COUNT, Channel, ChannelProperties, PRIORITY_BUCKET_COUNT, PayloadWidth};

/// The number of channels in format 1.
pub(super) const FORMAT_1_CHANNEL_COUNT: usize = 7;
const MAX_HAZARD_CLASS: u8 = HAZARD_CLASS_PRIORS.len() as u8 - 1;
/// The index of [`PayloadWidth::Absent`] in [`WIDTH_PRIORS`].
pub(super) const NO_PAYLOAD_INDEX: u8 = WIDTH_PRIORS.len() as u8 - 1;

/// The index of `width` in [`WIDTH_PRIORS`].
pub(super) fn get_width_index(width: PayloadWidth) -> u8 {
    WIDTH_PRIORS.iter().position(|(listed, _)| *listed == width).expect("WIDTH_PRIORS lists every width") as u8
}

/// A hypothesis about which observations carry the signature. The subsets are nested: increasing either field adds
/// observations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct ObservationSubset {
    /// An index into [`WIDTH_PRIORS`].
    pub width_index: u8,
    pub max_hazard_class: u8,
}

impl ObservationSubset {
    /// All observations except the pilots.
    pub const ALL: Self = Self { width_index: NO_PAYLOAD_INDEX, max_hazard_class: MAX_HAZARD_CLASS };
    /// The universe for pilot and payload trials, which are not mixed over widths.
    pub(crate) const SINGLE_WIDTH: Self = Self { width_index: 0, max_hazard_class: MAX_HAZARD_CLASS };

    /// The smallest subset that contains `observation`, which carries the signature from `width_index` upward.
    #[inline]
    pub(crate) fn containing(observation: &Observation, width_index: u8) -> Self {
        Self { width_index, max_hazard_class: observation.hazard_class }
    }

    /// All subsets that `self` includes.
    pub(crate) fn iter_subsets(self) -> impl Iterator<Item = Self> {
        (0..=self.width_index).flat_map(move |width_index| {
            (0..=self.max_hazard_class).map(move |max_hazard_class| Self { width_index, max_hazard_class })
        })
    }

    #[inline]
    pub(crate) fn includes(self, other: Self) -> bool {
        (other.width_index <= self.width_index) & (other.max_hazard_class <= self.max_hazard_class)
    }

    /// log2 of this subset's prior weight among the subsets of `universe`.
    pub(crate) fn log2_prior(self, universe: Self) -> f64 {
        let width_prior = if universe.width_index == 0 { 1.0 } else { WIDTH_PRIORS[usize::from(self.width_index)].1 };
        log2(HAZARD_CLASS_PRIORS[usize::from(self.max_hazard_class)] * width_prior)
    }
}

/// A common embedder configuration. It initializes the search when unmarked code masks the mark's own parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SearchPreset {
    pub max_hazard_class: u8,
    pub has_format_2_channels: bool,
}

impl SearchPreset {
    /// Marks of format 1, marks with the default options, and marks that preserve all stack traces.
    pub(crate) const COMMON: [Self; 3] = [
        Self { max_hazard_class: MAX_HAZARD_CLASS, has_format_2_channels: false },
        Self { max_hazard_class: MAX_HAZARD_CLASS - 1, has_format_2_channels: true },
        Self { max_hazard_class: 1, has_format_2_channels: true },
    ];

    #[inline]
    pub(crate) fn includes_channel(self, channel: Channel) -> bool {
        let ChannelProperties { is_opt_in, seeds_hmm_search, .. } = channel.properties();
        if channel as usize >= FORMAT_1_CHANNEL_COUNT {
            self.has_format_2_channels && !is_opt_in
        } else {
            seeds_hmm_search
        }
    }

    /// The subset with this preset's hazard classes and the payload width at `width_index`.
    pub(crate) const fn to_subset(self, width_index: u8) -> ObservationSubset {
        ObservationSubset { width_index, max_hazard_class: self.max_hazard_class }
    }
}

/// The comparison of one observation with its target bit.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    pub function_index: u32,
    pub channel: Channel,
    pub priority_bucket: u8,
    /// The smallest subset that contains the observation.
    pub min_subset: ObservationSubset,
    /// An index into [`PerOutcome`].
    pub outcome: u8,
}

impl Trial {
    #[inline]
    pub fn new(observation: &Observation, width_index: u8, target_bit: bool) -> Self {
        Self {
            function_index: observation.function_index,
            channel: observation.channel,
            priority_bucket: observation.priority_bucket,
            min_subset: ObservationSubset::containing(observation, width_index),
            outcome: 2 * u8::from(observation.is_changed()) + u8::from(observation.bit() == target_bit),
        }
    }

    #[inline]
    pub fn agrees(&self) -> bool {
        self.outcome & 1 == 1
    }
}

/// One value for each outcome: disagreement and agreement at unchanged sites, then the same at changed sites.
pub(super) type PerOutcome<Value = f64> = [Value; 4];

/// The outcome counts of one channel, by priority bucket. An `f32` is exact, since no bucket has 2^24 observations.
pub(super) type BucketCounts = [PerOutcome<f32>; PRIORITY_BUCKET_COUNT];

/// Outcome counts by channel, observation subset and priority bucket.
pub(super) struct TrialHistogram {
    universe: ObservationSubset,
    /// One table for each subset of `universe`, or none if the channel has no trials.
    channels: [Vec<BucketCounts>; CHANNEL_COUNT],
}

impl TrialHistogram {
    /// Counts `trials`, which must all be in `universe`. With `posteriors`, each trial is weighted by the probability
    /// that its function is marked.
    pub fn new(trials: &[Trial], universe: ObservationSubset, posteriors: Option<&[f64]>) -> Self {
        let mut histogram = Self { universe, channels: Default::default() };
        let (class_count, table_count) =
            (usize::from(universe.max_hazard_class) + 1, histogram.table_index(universe) + 1);
        for trial in trials {
            let table_index = histogram.table_index(trial.min_subset);
            let tables = &mut histogram.channels[trial.channel as usize];
            if tables.is_empty() {
                *tables = vec![[[0.0; 4]; PRIORITY_BUCKET_COUNT]; table_count];
            }
            tables[table_index][usize::from(trial.priority_bucket)][usize::from(trial.outcome & 3)] +=
                posteriors.map_or(1.0, |posteriors| posteriors[trial.function_index as usize] as f32);
        }
        for tables in histogram.channels.iter_mut().filter(|tables| !tables.is_empty()) {
            let along_classes =
                (0..table_count).filter(|index| index % class_count > 0).map(|index| (index - 1, index));
            let along_widths = (class_count..table_count).map(|index| (index - class_count, index));
            for (source, target) in along_classes.chain(along_widths) {
                let (head, tail) = tables.split_at_mut(target);
                let sums = tail[0].as_flattened_mut().iter_mut();
                sums.zip(head[source].as_flattened()).for_each(|(sum, count)| *sum += count);
            }
        }
        histogram
    }

    /// The counts of `channel` within `subset`, or `None` if the channel has no trials in any subset.
    pub(crate) fn get_counts(&self, channel: Channel, subset: ObservationSubset) -> Option<&BucketCounts> {
        self.channels[channel as usize].get(self.table_index(subset))
    }

    #[inline]
    fn table_index(&self, subset: ObservationSubset) -> usize {
        let class_count = usize::from(self.universe.max_hazard_class) + 1;
        usize::from(subset.width_index) * class_count + usize::from(subset.max_hazard_class)
    }
}
