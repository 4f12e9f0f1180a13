//! Channels, and the table of their detection parameters.

/// A family of sites that optimizers disturb at a similar rate. The detector models each as a binary symmetric channel,
/// with its own bucket cutoff and agreement probability.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Channel {
    MergeWebs = 0,
    SingleWebs = 1,
    Statements = 2,
    Operands = 3,
    Select = 4,
    Exports = 5,
    Functions = 6,
    Bounds = 7,
    Stores = 8,
    References = 9,
}

/// The number of channels.
pub const CHANNEL_COUNT: usize = Channel::ALL.len();

/// The frozen parameters of one channel.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChannelProperties {
    /// Whether the embedder uses the channel only on request.
    pub is_opt_in: bool,
    /// The prior probability that the channel is unused. A mark that omits it loses `-log2(unused_prior)` bits.
    pub unused_prior: f64,
    /// Whether the initial models for locating a small marked module inside a large one include the channel.
    pub seeds_hmm_search: bool,
    /// The fraction of the channel's sites that a wide payload occupies, in sixteenths. Fragile sites mostly carry the
    /// payload, and expensive, robust ones mostly carry the signature.
    pub wide_sixteenths: u64,
}

impl Channel {
    /// All channels, in the order of their discriminants.
    pub const ALL: [Self; 10] = [
        Self::MergeWebs,
        Self::SingleWebs,
        Self::Statements,
        Self::Operands,
        Self::Select,
        Self::Exports,
        Self::Functions,
        Self::Bounds,
        Self::Stores,
        Self::References,
    ];

    /// The channel's parameters.
    #[inline]
    pub(crate) const fn properties(self) -> ChannelProperties {
        let (is_opt_in, unused_prior, seeds_hmm_search, wide_sixteenths) = match self {
            Self::MergeWebs => (false, 0.5, true, 3),
            Self::SingleWebs => (false, 0.5, false, 11),
            Self::Statements | Self::Operands | Self::Select => (false, 0.5, true, 6),
            Self::Exports | Self::Functions => (true, 15.0 / 16.0, false, 6),
            // Format 1 lacks these channels. This prior costs its marks less than 1.25 bits in total.
            Self::Bounds | Self::Stores | Self::References => (false, 0.75, false, 6),
        };
        ChannelProperties { is_opt_in, unused_prior, seeds_hmm_search, wide_sixteenths }
    }

    /// The prefix code that identifies the channel in the low bits of a site ID, and its length in bits. Channels 0 to
    /// 6 use three bits. The value 7 is an escape to five more bits, which allows 39 channels in total.
    #[inline]
    pub(super) const fn tag(self) -> (u32, u32) {
        match self as u32 {
            index @ ..7 => (index, 3),
            index => ((index - 7) << 3 | 7, 8),
        }
    }
}
