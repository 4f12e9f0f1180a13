//! The keyed layout: PRFs of a site's ID that determine its priority, its role and its target bit.
//!
//! Sites are sorted into logarithmic *priority buckets*. In each channel, a mark selects the buckets below a *cutoff*.

use super::prf::Prf;
use super::{CHANNEL_COUNT, Channel, LayoutKey, Mark, Site};

/// The number of priority buckets.
pub(crate) const PRIORITY_BUCKET_COUNT: usize = 112;
const BUCKETS_PER_OCTAVE: u32 = 4;
/// log2 of the minimum priority. Lower values are clamped into bucket 0.
const MIN_OCTAVE: u32 = 18;

/// For each channel, the number of priority buckets that a mark selects, starting from bucket 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BucketCutoffs(pub [u8; CHANNEL_COUNT]);

impl BucketCutoffs {
    /// Whether `priority_bucket` is below the cutoff of `channel`.
    #[inline]
    pub(crate) fn includes(&self, channel: Channel, priority_bucket: u8) -> bool {
        priority_bucket < self.0[channel as usize]
    }
}

/// What a selected site encodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteRole {
    /// A pilot symbol, which depends only on the key and the payload class. Pilots let a detector locate the mark.
    Pilot = 0,
    /// A code bit of the payload if there is one, and otherwise a signature bit.
    Payload = 1,
    /// A code bit of the payload if it is wide, and otherwise a signature bit.
    WidePayload = 2,
    /// A bit of the signature stream.
    Signature = 3,
}

/// The number of roles.
pub(crate) const ROLE_COUNT: usize = 4;

/// The fraction of the sites that carry the payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PayloadWidth {
    /// The mark has no payload.
    Absent,
    /// 3/16 of the sites, which suffices in a large module.
    Narrow,
    /// About half of the sites.
    Wide,
}

impl PayloadWidth {
    /// The fraction of the sites of `channel` that carry the payload, in sixteenths.
    #[inline]
    pub(crate) fn payload_sixteenths(self, channel: Channel) -> u64 {
        match self {
            Self::Absent => 0,
            Self::Narrow => 3,
            Self::Wide => channel.properties().wide_sixteenths,
        }
    }

    /// Whether sites with `role` carry the payload at this width.
    #[inline]
    pub(crate) fn includes_role(self, role: SiteRole) -> bool {
        matches!((self, role), (Self::Narrow | Self::Wide, SiteRole::Payload) | (Self::Wide, SiteRole::WidePayload))
    }
}

/// The fraction of all sites that are pilots, in sixteenths.
pub(crate) const PILOT_SIXTEENTHS: u64 = 2;

/// The PRF output for one site ID, as bit fields. From the least significant: role (4 bits), whitening (1), one pilot
/// symbol for each payload class (20), code taps (11) and payload index (28).
#[derive(Clone, Copy, Debug)]
pub struct KeyedBits(u64);

impl KeyedBits {
    /// The role of a site in `channel`.
    #[inline]
    pub fn role(self, channel: Channel) -> SiteRole {
        let thresholds = [PayloadWidth::Absent, PayloadWidth::Narrow, PayloadWidth::Wide]
            .map(|width| PILOT_SIXTEENTHS + width.payload_sixteenths(channel));
        let role_index: usize = thresholds.into_iter().map(|threshold| usize::from(self.0 & 15 >= threshold)).sum();
        [SiteRole::Pilot, SiteRole::Payload, SiteRole::WidePayload, SiteRole::Signature][role_index]
    }

    /// The pilot symbol for the payload class with `class_index`.
    #[inline]
    pub(crate) fn pilot_bit(self, class_index: usize) -> bool {
        self.0 >> (5 + class_index) & 1 == 1
    }

    /// The bit that is XORed into the site's code bit.
    pub(crate) fn whitening_bit(self) -> bool {
        self.0 >> 4 & 1 == 1
    }

    /// The 11 inner coefficients of the site's generator polynomial.
    pub(crate) fn inner_taps(self) -> usize {
        (self.0 >> 25) as usize & 0x7ff
    }

    /// The index of the newest payload bit in the site's parity, uniform in `0..payload_length`.
    pub(crate) fn payload_index(self, payload_length: usize) -> usize {
        (((self.0 >> 36) * payload_length as u64) >> 28) as usize
    }
}

/// The PRFs that are derived from a layout key. All marks of one key share them.
pub struct Layout {
    rank_prf: Prf,
    keyed_bits_prf: Prf,
}

impl Layout {
    /// Derives the layout from `key`.
    pub fn new(key: &LayoutKey) -> Self {
        Self { rank_prf: Prf::new("rank", &key.0[..]), keyed_bits_prf: Prf::new("place", &key.0[..]) }
    }

    /// The rank of `site`.
    #[inline]
    pub fn rank(&self, site: &Site) -> Rank {
        Rank(self.rank_prf.hash(site.anchor()))
    }

    /// The ranks of `sites`, computed in one vectorized batch.
    pub fn ranks<'a>(&self, sites: impl Iterator<Item = &'a Site>) -> impl Iterator<Item = Rank> {
        self.rank_prf.hash_batch(sites.map(Site::anchor)).into_iter().map(Rank)
    }

    /// The keyed bits of `site_id`.
    #[inline]
    pub fn keyed_bits(&self, site_id: u64) -> KeyedBits {
        KeyedBits(self.keyed_bits_prf.hash(site_id))
    }

    /// The keyed bits of `site_ids`, computed in one vectorized batch.
    pub(crate) fn keyed_bits_batch(&self, site_ids: impl Iterator<Item = u64>) -> impl Iterator<Item = KeyedBits> {
        self.keyed_bits_prf.hash_batch(site_ids).into_iter().map(KeyedBits)
    }
}

/// The PRF output for an anchor. Sites with a lower rank are selected earlier.
#[derive(Clone, Copy, Debug)]
pub struct Rank(u64);

impl Rank {
    /// The priority bucket of `site`, whose anchor occurs `occurrence_count` times in the module. Returns `None` if the
    /// priority is beyond the last bucket, in which case the site is never selected.
    ///
    /// The rank is scaled so that cheap and rare sites come first: all occurrences must be flipped but yield only one
    /// observation, and a common idiom could be imitated in unrelated code.
    #[inline]
    pub fn priority_bucket(self, site: &Site, occurrence_count: u32) -> Option<u8> {
        let scale = u64::from(site.cost) * u64::from(site.cost) * u64::from(occurrence_count.min(255));
        let priority = ((self.0 >> 32) * scale).max(1 << MIN_OCTAVE);
        let octave = priority.ilog2();
        let bucket = (octave - MIN_OCTAVE) * BUCKETS_PER_OCTAVE + (priority >> (octave - 2) & 3) as u32;
        (bucket < PRIORITY_BUCKET_COUNT as u32).then_some(bucket as u8)
    }

    /// Whether a mark with `cutoffs` selects `site`. The bucket is monotonic in the occurrence count, so
    /// `count_occurrences` is called only if a count of 1 passes. If it returns `None`, the site is not selected.
    #[inline]
    pub fn is_selected(
        self,
        cutoffs: &BucketCutoffs,
        site: &Site,
        count_occurrences: impl FnOnce() -> Option<u32>,
    ) -> bool {
        let is_below_cutoff =
            |count| self.priority_bucket(site, count).is_some_and(|bucket| cutoffs.includes(site.channel, bucket));
        is_below_cutoff(1) && count_occurrences().is_some_and(is_below_cutoff)
    }
}

/// A one-bit PRF of site IDs, keyed by a mark's signature. The streams of different signatures are independent.
pub struct SignatureStream(pub(super) Prf);

impl SignatureStream {
    /// Derives the stream of `mark`.
    pub fn new(mark: &Mark) -> Self {
        Self(Prf::new("stream", &mark.signature))
    }

    /// The target bit of `site_id`.
    #[inline]
    pub fn bit(&self, site_id: u64) -> bool {
        self.0.hash(site_id) & 1 == 1
    }

    /// The target bits of `site_ids`, computed in one vectorized batch.
    pub fn bits(&self, site_ids: impl Iterator<Item = u64>) -> impl Iterator<Item = bool> {
        self.0.hash_batch(site_ids).into_iter().map(|hash| hash & 1 == 1)
    }
}
