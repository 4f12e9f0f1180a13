//! Typed diagnostics: what limits a mark, and which option changes make embedding succeed. `wasmtint-core` words them.

use std::fmt;

use crate::debug_info::{ConstraintCause, DebugMode};

/// A fact that limits the strength of a mark, or that changes the copy beyond its mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limitation {
    /// Debug data or link metadata constrains the edits.
    DebugData(ConstraintCause),
    /// The evidence is below the detection threshold.
    BelowDetectionThreshold,
    /// The evidence that is expected after `wasm-opt -O3` is below the detection threshold.
    MayNotSurviveOptimization,
    /// The module appears to be an unoptimized build, whose mark an optimizer would erase.
    UnoptimizedBuild,
}

impl Limitation {
    /// Whether the module's external DWARF file would replace this conservative constraint by a precise one.
    pub fn needs_debug_file(self) -> bool {
        matches!(self, Self::DebugData(ConstraintCause::MissingDebugFile | ConstraintCause::BuildIdWithoutDwarf))
    }
}

/// A change to one field of [`EmbedOptions`](super::EmbedOptions).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OptionChange {
    /// Set `payload` to `false`.
    OmitPayload,
    /// Lower `min_evidence` to this number of bits.
    SetMinEvidence(f64),
    /// Set `max_growth_percent`.
    SetMaxGrowth(f64),
    /// Set `debug`.
    SetDebugMode(DebugMode),
    /// Clear `excluded_functions`.
    IncludeAllFunctions,
}

/// Option changes with which a trial embedding succeeded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Suggestion {
    /// The changes to apply together.
    pub changes: Vec<OptionChange>,
}

impl Suggestion {
    /// Whether the mark is then weaker than the requested minimum.
    pub fn lowers_min_evidence(&self) -> bool {
        self.changes.iter().any(|change| matches!(change, OptionChange::SetMinEvidence(_)))
    }
}

/// The reason why a module has insufficient evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvidenceLimit {
    /// The code has too few sites for these options, even without the constraints of debug data or a profile.
    CodeSize,
    /// A more permissive debug mode reaches the minimum, or the module's DWARF file is missing.
    DebugData,
    /// Including the functions that a profile excludes reaches the minimum.
    Profile,
}

impl EvidenceLimit {
    pub(super) fn classify(limitations: &[Limitation], suggestions: &[Suggestion]) -> Self {
        let full_strength = suggestions.iter().filter(|suggestion| !suggestion.lowers_min_evidence());
        let relaxed_limit = full_strength.flat_map(|suggestion| &suggestion.changes).find_map(|change| match change {
            OptionChange::SetDebugMode(_) => Some(Self::DebugData),
            OptionChange::IncludeAllFunctions => Some(Self::Profile),
            _ => None,
        });
        // A missing file cannot be tested, so it is assumed to be the cause.
        let needs_debug_file = limitations.iter().any(|limitation| limitation.needs_debug_file());
        relaxed_limit.unwrap_or(if needs_debug_file { Self::DebugData } else { Self::CodeSize })
    }
}

impl fmt::Display for EvidenceLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::CodeSize => "code size",
            Self::DebugData => "debug data",
            Self::Profile => "the profile",
        })
    }
}
