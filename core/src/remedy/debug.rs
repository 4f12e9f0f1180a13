//! Notes and remedies for the constraints and errors that debug data causes.

use wasmtint_engine::debug_info::{ConstraintCause, DebugError, DebugMode, OrderDependentData};

use super::{Action, Advice, Remedy};
use crate::Carrier;

impl Advice for DebugError {
    fn remedies(&self) -> Vec<Remedy> {
        let Self::FunctionOrderDependency(data) = self else { return Vec::new() };
        let mut remedies = vec![Remedy::new("keep it valid", Action::WithoutCarrier(Carrier::Functions.name().into()))];
        if matches!(data, OrderDependentData::DebugInfo | OrderDependentData::SourceMap) {
            remedies.push(Remedy::new("remove it", select_mode(DebugMode::Strip)));
        }
        remedies
    }
}

pub(super) fn select_mode(mode: DebugMode) -> Action {
    Action::Debug(mode.name().into())
}

pub(super) fn build_debug_file_remedy() -> Remedy {
    Remedy::new("constrain only the code that the DWARF describes", Action::DebugFile)
}

/// Returns the remedy that selects the strictest debug mode without this constraint. `can_strip` is `false` for an
/// object file.
pub(super) fn build_mode_remedy(cause: ConstraintCause, can_strip: bool) -> Option<Remedy> {
    match cause.lifted_by()? {
        DebugMode::Traces => Some(Remedy::new("keep only stack traces valid", select_mode(DebugMode::Traces))),
        mode => can_strip.then(|| Remedy::new("remove the debug data for a stronger mark", select_mode(mode))),
    }
}

pub(super) fn get_constraint_note(cause: ConstraintCause) -> &'static str {
    use ConstraintCause::*;
    match cause {
        MissingDebugFile => "The DWARF file that external_debug_info names was not found, so the code was not changed.",
        BuildIdWithoutDwarf => {
            "The module has a build_id, so its DWARF may be stored elsewhere. Locals, calls and trapping instructions \
             were not moved."
        }
        UnsupportedDwarf => {
            "Some DWARF is split into .dwo files (-gsplit-dwarf) or is unsupported, so the code that it may describe \
             was not changed."
        }
        MalformedDwarf => "Some debug data is malformed, so locals, calls and trapping instructions were not moved.",
        PinnedVariables => {
            "To keep the DWARF valid for every copy, calls, trapping instructions and the locals of variables were not \
             moved."
        }
        UpdatedVariables => {
            "To keep the DWARF valid, calls and trapping instructions were not moved. Variable locations were updated, \
             and a few variables may now appear as optimized out."
        }
        LineTables => "To keep the line tables valid, calls and trapping instructions were not moved.",
        SourceMap => "To keep the source map valid, calls and trapping instructions were not moved.",
        StackTraces => "To keep stack traces valid, calls and trapping instructions were not moved.",
        RelocatableObject => {
            "The module is a relocatable object, so instructions with relocations were not moved. Linking changes \
             addresses and removes code, which can erase the mark. Mark the linked module instead."
        }
        DroppedRelocations => "The module contains the linker's relocations. They were removed from the copy.",
        CodeAnnotations { .. } => "Instructions with code annotations were not moved.",
        NamesBeforeCode => {
            "Named locals were not moved, because the name section precedes the code and removing a name would shift \
             its offsets."
        }
    }
}
