//! Sites. A *site* is a semantics-preserving binary choice in a module, such as the order of two independent
//! statements. It encodes one bit, and is identified by a hash of its context rather than by its position.

mod channel;
mod effects;
pub mod rules;

pub use channel::{CHANNEL_COUNT, Channel, ChannelProperties};
pub use effects::Effects;

/// The kinds of instruction that flipping a site would move. Debug information may forbid moving them, and a detector
/// can recompute them, so it tests each hazard class as a separate hypothesis. Hazards are not part of the site ID.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hazards {
    /// A call.
    pub calls: bool,
    /// An instruction that can trap or call, and can therefore appear in a stack trace.
    pub traps: bool,
    /// A write to a local, which may be the location of a source variable.
    pub writes: bool,
}

impl Hazards {
    /// The number of hazard classes.
    pub(crate) const CLASS_COUNT: usize = 4;

    /// The class of the most severe hazard: 0 for none, 1 for a write, 2 for a trap and 3 for a call.
    #[inline]
    pub fn class(self) -> usize {
        usize::from(self.writes).max(2 * usize::from(self.traps)).max(3 * usize::from(self.calls))
    }
}

/// How the detector interprets a site's bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteStatus {
    /// The bit is an ordinary observation.
    Observed,
    /// The site encodes no bit (an erasure). It still counts as an occurrence of its anchor.
    Erased,
    /// The bit differs from the original module's. Only alignment with the original produces this status.
    Changed,
}

/// A semantics-preserving choice in the code, with its ID and the bit that it currently encodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The site ID: the anchor hash in the upper 32 bits, then the detail hash, then the channel tag in the lowest
    /// bits.
    pub id: u64,
    /// The index of the containing function in `Module::functions`.
    pub function_index: u32,
    /// The site's channel.
    pub channel: Channel,
    /// The encoded bit.
    pub bit: bool,
    /// How to interpret `bit`.
    pub status: SiteStatus,
    /// The relative cost of flipping the site, at least 1.
    pub cost: u8,
    /// The kinds of instruction that flipping the site would move.
    pub hazards: Hazards,
    /// Whether constraints usually prevent flipping the site. Only the embedder's capacity estimates read this.
    pub is_constrained: bool,
    /// The index of the choice within the function. Only the carrier that created the site reads this.
    pub choice_index: u32,
}

impl Site {
    /// Creates a site in function 0. Sites with the same `anchor` share a rank, and `detail` distinguishes their IDs.
    #[inline]
    pub fn new(channel: Channel, anchor: u32, detail: u32, bit: bool, cost: u8) -> Self {
        let (tag, tag_length) = channel.tag();
        Self {
            id: u64::from(anchor) << 32 | u64::from(detail >> tag_length << tag_length | tag),
            function_index: 0,
            channel,
            bit,
            status: SiteStatus::Observed,
            cost,
            hazards: Hazards::default(),
            is_constrained: false,
            choice_index: 0,
        }
    }

    /// The bits of the ID that are invariant under embedding: the anchor hash and the channel tag.
    #[inline]
    pub fn anchor(&self) -> u64 {
        self.id >> 32 << 32 | u64::from(self.channel.tag().0)
    }
}
