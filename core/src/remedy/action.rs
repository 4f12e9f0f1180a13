//! The actions that a remedy can recommend.

use serde::Serialize;

/// A setting to change, an input to provide, or another command to run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(tag = "kind", content = "value", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Action {
    /// Apply all of these together.
    All(Vec<Action>),
    /// Omit the payload.
    NoPayload,
    /// Lower the minimum evidence to this number of bits.
    MinEvidence(f64),
    /// Raise the growth limit to this percentage.
    MaxGrowth(f64),
    /// Use the debug mode with this name.
    Debug(String),
    /// Provide the module's external DWARF file.
    DebugFile,
    /// Disable the carrier with this name.
    WithoutCarrier(String),
    /// Embed without a profile.
    WithoutProfile,
    /// Enable the data mark.
    MoveData,
    /// Disable the data mark.
    KeepData,
    /// Select a column of the recipient list, such as this one.
    Column(String),
    /// Provide the unmarked module.
    Original,
    /// Provide an additional public key.
    PublicKey,
    /// Provide the root certificate of the timestamp authority.
    TsaRoot,
    /// Overwrite existing files.
    Overwrite,
    /// Provide the post-link command.
    Finish,
    /// Include the original in the case.
    WithOriginal,
    /// Generate a key.
    Keygen,
    /// Stamp copies, which creates a ledger.
    Stamp,
    /// Trace against the ledger.
    Trace,
    /// Seal the ledger.
    Seal,
}

impl Action {
    /// Applies `format_action` to this action, or to each member of [`Action::All`].
    pub(super) fn format_with(&self, format_action: &impl Fn(&Self) -> Option<String>) -> Option<String> {
        let Self::All(actions) = self else { return format_action(self) };
        Some(actions.iter().map(|action| action.format_with(format_action)).collect::<Option<Vec<_>>>()?.join(" and "))
    }
}
