//! The evidence for the time at which a receipt existed.

use jiff::Timestamp;
use serde::Serialize;

use super::text::format_time;
use crate::examine::formatting::format_quantity;

/// The result of verifying a receipt's seal and time-stamp token.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Dating {
    /// No seal was given.
    NoSeal,
    /// The seal does not include the receipt.
    NotSealed,
    /// The receipt is sealed, but the seal has no token.
    NoToken,
    /// The seal has a token, but no root certificate was given to validate it against.
    Unchecked(TimeStamp),
    /// The seal has a token that fails certificate path validation.
    Untrusted {
        /// The token's statement.
        #[serde(flatten)]
        stamp: TimeStamp,
        /// The validation error.
        reason: String,
    },
    /// The seal has a token with a valid certificate path to a given root.
    Trusted {
        /// The token's statement.
        #[serde(flatten)]
        stamp: TimeStamp,
        /// The subject of the root certificate.
        root: String,
    },
}

/// The statement of a time-stamp token. Anyone can create a token with any statement.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct TimeStamp {
    /// The time at which the authority received the seal's hash.
    #[cfg_attr(feature = "typescript", ts(type = "string"))]
    pub stated_time: Timestamp,
    /// The subject of the signer's certificate.
    pub authority: String,
}

impl TimeStamp {
    fn describe_unverified(&self) -> String {
        format!("A time stamp in the name of {:?} states {}", self.authority, format_time(self.stated_time))
    }
}

impl Dating {
    /// The time at which the receipt provably existed.
    pub(crate) fn trusted_time(&self) -> Option<Timestamp> {
        if let Self::Trusted { stamp, .. } = self { Some(stamp.stated_time) } else { None }
    }

    /// Whether a seal includes the receipt, with or without a date.
    pub(super) fn is_sealed(&self) -> bool {
        !matches!(self, Self::NoSeal | Self::NotSealed)
    }

    pub(super) fn describe(&self, sealed_receipt_count: usize) -> String {
        match self {
            Self::NoSeal => "Not dated. No seal was given.".into(),
            Self::NotSealed => "Not dated. The seal that was given does not include this receipt.".into(),
            Self::NoToken => "Not dated. The receipt is sealed, but the seal has no time stamp.".into(),
            Self::Unchecked(stamp) => {
                format!("Not checked. {}. Who made it was not checked.", stamp.describe_unverified())
            }
            Self::Untrusted { stamp, reason } => {
                format!("Not dated. {}, and is not trusted: {reason}.", stamp.describe_unverified())
            }
            Self::Trusted { stamp, root } => format!(
                "{}, in a seal of {}. The time stamp is by {:?}, under the root certificate {root:?}.",
                format_time(stamp.stated_time),
                format_quantity(sealed_receipt_count, "receipt"),
                stamp.authority
            ),
        }
    }
}
