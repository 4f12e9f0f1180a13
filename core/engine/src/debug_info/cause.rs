//! The causes of debug constraints, as data. `wasmtint-core` turns them into messages.

use std::fmt;

use super::mode::DebugMode;

/// A property of a module or of the debug mode that constrains marking, or that removes sections from the copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConstraintCause {
    /// `external_debug_info` refers to a file that was not supplied. No code changes.
    MissingDebugFile,
    /// The module has a `build_id` and no DWARF, so a symbol server may have its DWARF. Locals, calls and trapping
    /// instructions do not change.
    BuildIdWithoutDwarf,
    /// DWARF is split into `.dwo` files, or cannot be interpreted. The code that it may describe does not change.
    UnsupportedDwarf,
    /// Debug information is malformed. Locals, calls and trapping instructions do not change.
    MalformedDwarf,
    /// DWARF has variable locations that a copy cannot rewrite, as in an external debug file. Calls, trapping
    /// instructions and the locals of those variables do not change.
    PinnedVariables,
    /// Embedded DWARF has variable locations, which each copy rewrites. Calls and trapping instructions do not move.
    UpdatedVariables,
    /// DWARF has line tables and no variables. Calls and trapping instructions do not move.
    LineTables,
    /// The module refers to a source map. Calls and trapping instructions do not move.
    SourceMap,
    /// The mode is [`DebugMode::Traces`]. Calls and trapping instructions do not move.
    StackTraces,
    /// The module is a relocatable object. Instructions with relocations do not move.
    RelocatableObject,
    /// The module is linked but has relocation sections, which are removed from the copy.
    DroppedRelocations,
    /// The module has code annotations. Annotated instructions do not move.
    CodeAnnotations {
        /// Whether the annotation payloads are known to contain no function index, so that functions can be renumbered.
        is_renumberable: bool,
    },
    /// Code follows the name section, so removing a local's name would shift that code. Named locals do not change.
    NamesBeforeCode,
}

/// A kind of custom section that becomes invalid if functions are reordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrderDependentData {
    /// DWARF, embedded or external.
    DebugInfo,
    /// A source map.
    SourceMap,
    /// The relocations of an object file.
    Relocations,
    /// Code annotations whose payloads may contain function indices.
    CodeMetadata,
}

impl fmt::Display for OrderDependentData {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::DebugInfo => "debug information",
            Self::SourceMap => "source map",
            Self::Relocations => "relocations",
            Self::CodeMetadata => "code metadata",
        })
    }
}

impl ConstraintCause {
    /// The strictest mode in which the cause no longer applies, or `None` if it applies in every mode.
    pub fn lifted_by(self) -> Option<DebugMode> {
        match self {
            Self::MissingDebugFile
            | Self::BuildIdWithoutDwarf
            | Self::UnsupportedDwarf
            | Self::MalformedDwarf
            | Self::PinnedVariables
            | Self::NamesBeforeCode => Some(DebugMode::Traces),
            Self::UpdatedVariables | Self::LineTables | Self::SourceMap | Self::StackTraces => Some(DebugMode::Strip),
            Self::RelocatableObject | Self::DroppedRelocations | Self::CodeAnnotations { .. } => None,
        }
    }

    /// The data that reordering functions would invalidate, if any.
    pub(super) fn order_dependent_data(self) -> Option<OrderDependentData> {
        match self {
            Self::RelocatableObject => Some(OrderDependentData::Relocations),
            Self::CodeAnnotations { is_renumberable: false } => Some(OrderDependentData::CodeMetadata),
            Self::SourceMap => Some(OrderDependentData::SourceMap),
            Self::NamesBeforeCode | Self::DroppedRelocations | Self::CodeAnnotations { is_renumberable: true } => None,
            _ => Some(OrderDependentData::DebugInfo),
        }
    }
}
