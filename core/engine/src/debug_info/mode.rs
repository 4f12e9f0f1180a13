//! The option that selects how much debug information a marked copy preserves.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Which debug information stays valid for a marked copy. The modes are ordered from strictest to most permissive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum DebugMode {
    /// Preserves all debug information. A variable of embedded DWARF may become "optimized out", but never shows an
    /// incorrect value.
    #[default]
    Keep,
    /// Preserves stack traces, including those symbolized from external files. Variables may show incorrect values.
    Traces,
    /// Removes the debug sections.
    Strip,
}

impl DebugMode {
    /// All modes, strictest first.
    pub const ALL: [Self; 3] = [Self::Keep, Self::Traces, Self::Strip];

    /// The spelling of the mode in options and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Keep => "keep",
            Self::Traces => "traces",
            Self::Strip => "strip",
        }
    }
}

impl fmt::Display for DebugMode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// The error of parsing a string that is not the name of a [`DebugMode`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a debug mode. Choose from {names}", names = DebugMode::ALL.map(DebugMode::name).join(", "))]
pub struct UnknownDebugMode(String);

impl FromStr for DebugMode {
    type Err = UnknownDebugMode;

    fn from_str(name: &str) -> Result<Self, UnknownDebugMode> {
        let matches_name = |mode: &Self| mode.name().eq_ignore_ascii_case(name.trim());
        Self::ALL.into_iter().find(matches_name).ok_or_else(|| UnknownDebugMode(name.into()))
    }
}
