//! Notes and remedies for the results and errors of embedding.

use wasmtint_engine::debug_info::ConstraintCause;
use wasmtint_engine::embed::{CapacityCheck, EmbedError, Limitation, MarkedModule, OptionChange, Suggestion};

use super::debug::{build_debug_file_remedy, build_mode_remedy, get_constraint_note, select_mode};
use super::{Action, Advice, Diagnostics, Remedy};
use crate::{Carrier, DETECTION_THRESHOLD_BITS};

impl Diagnostics for MarkedModule {
    fn notes(&self) -> Vec<String> {
        format_notes(&self.limitations)
    }

    fn remedies(&self) -> Vec<Remedy> {
        build_remedies(&self.limitations)
    }
}

impl Diagnostics for CapacityCheck {
    fn notes(&self) -> Vec<String> {
        format_notes(&self.limitations)
    }

    fn remedies(&self) -> Vec<Remedy> {
        build_remedies(&self.limitations)
    }
}

impl Advice for EmbedError {
    fn remedies(&self) -> Vec<Remedy> {
        match self {
            Self::InsufficientEvidence { limitations, suggestions, .. }
            | Self::MessageTooLong { limitations, suggestions, .. } => {
                build_rejection_remedies(limitations, suggestions)
            }
            Self::Debug(error) => error.remedies(),
            Self::ExcludedFunctionsRenumbered(_) => vec![
                Remedy::new("leave hot code unchanged", Action::WithoutCarrier(Carrier::Functions.name().into())),
                Remedy::new("reorder the functions", Action::WithoutProfile),
            ],
            _ => Vec::new(),
        }
    }
}

pub(super) fn format_error_notes(error: &EmbedError) -> Vec<String> {
    let (note, limitations) = match error {
        EmbedError::InsufficientEvidence { limitations, .. } => {
            let note = "No combination of options gives a reliably detectable mark. Mark a larger module";
            (error.remedies().is_empty().then_some(note), &limitations[..])
        }
        EmbedError::MessageTooLong { max_message_bytes: fits, limitations, .. } => {
            ((*fits > 0).then_some("Shorten the message"), &limitations[..])
        }
        EmbedError::AlreadyMarked => (Some("Mark the unmarked original instead"), &[][..]),
        EmbedError::CheckFailed(_) | EmbedError::InvalidOutput(_) => {
            (Some("Nothing was written. Please report this bug in wasmtint"), &[][..])
        }
        _ => return Vec::new(),
    };
    let limitation_notes = format_notes(limitations).into_iter().map(|note| note.trim_end_matches('.').to_owned());
    note.map(String::from).into_iter().chain(limitation_notes).collect()
}

pub(crate) fn format_notes(limitations: &[Limitation]) -> Vec<String> {
    let format_note = |limitation: &Limitation| match *limitation {
        Limitation::DebugData(cause) => get_constraint_note(cause).into(),
        Limitation::BelowDetectionThreshold => {
            format!("The mark has under {DETECTION_THRESHOLD_BITS} bits of evidence, so it cannot be found.")
        }
        Limitation::MayNotSurviveOptimization => "The mark may not survive wasm-opt -O3.".into(),
        Limitation::UnoptimizedBuild => "The module appears to be an unoptimized build. Mark the optimized one.".into(),
    };
    let mut notes: Vec<String> = limitations.iter().map(format_note).collect();
    notes.dedup();
    notes
}

/// Returns the remedies that remove `limitations`, without duplicates.
pub(crate) fn build_remedies(limitations: &[Limitation]) -> Vec<Remedy> {
    let can_strip = !limitations.contains(&Limitation::DebugData(ConstraintCause::RelocatableObject));
    let mut remedies = Vec::new();
    for &limitation in limitations {
        let Limitation::DebugData(cause) = limitation else { continue };
        let candidates = [
            limitation.needs_debug_file().then(build_debug_file_remedy),
            (cause == ConstraintCause::DroppedRelocations)
                .then(|| Remedy::new("also mark the order of its data", Action::MoveData)),
            build_mode_remedy(cause, can_strip),
        ];
        for remedy in candidates.into_iter().flatten() {
            if !remedies.contains(&remedy) {
                remedies.push(remedy);
            }
        }
    }
    remedies
}

/// Returns the remedies for a rejected embedding. All but the one for a missing debug file succeeded in a trial.
pub(crate) fn build_rejection_remedies(limitations: &[Limitation], suggestions: &[Suggestion]) -> Vec<Remedy> {
    let needs_debug_file = limitations.iter().any(|limitation| limitation.needs_debug_file());
    suggestions.iter().map(convert_suggestion).chain(needs_debug_file.then(build_debug_file_remedy)).collect()
}

fn convert_suggestion(suggestion: &Suggestion) -> Remedy {
    let goal = if suggestion.lowers_min_evidence() { "accept a weaker mark" } else { "embed a full-strength mark" };
    let omits_payload = suggestion.changes.contains(&OptionChange::OmitPayload);
    let qualifier = if omits_payload { " that can be verified but not extracted" } else { "" };
    let action = match suggestion.changes[..] {
        [change] => convert_change(change),
        _ => Action::All(suggestion.changes.iter().copied().map(convert_change).collect()),
    };
    Remedy::new(format!("{goal}{qualifier}"), action)
}

fn convert_change(change: OptionChange) -> Action {
    match change {
        OptionChange::OmitPayload => Action::NoPayload,
        OptionChange::SetMinEvidence(bits) => Action::MinEvidence(bits),
        OptionChange::SetMaxGrowth(percent) => Action::MaxGrowth(percent),
        OptionChange::SetDebugMode(mode) => select_mode(mode),
        OptionChange::IncludeAllFunctions => Action::WithoutProfile,
    }
}

#[cfg(test)]
mod tests {
    use wasmtint_engine::embed::EvidenceLimit;

    use super::*;
    use crate::{EmbedOptions, Embedder, SecretKey};

    const SAMPLE: &[u8] = include_bytes!("../../../cli/assets/sample.wasm");

    fn list_actions(causes: &[ConstraintCause]) -> Vec<Action> {
        let limitations: Vec<_> = causes.iter().copied().map(Limitation::DebugData).collect();
        build_remedies(&limitations).into_iter().map(|remedy| remedy.action).collect()
    }

    #[test]
    fn a_remedy_is_listed_once_and_an_object_file_is_never_stripped() {
        use ConstraintCause::*;
        assert_eq!(list_actions(&[LineTables, SourceMap]), [Action::Debug("strip".into())]);
        assert_eq!(list_actions(&[LineTables, RelocatableObject]), []);
        assert_eq!(list_actions(&[MissingDebugFile]), [Action::DebugFile, Action::Debug("traces".into())]);
        assert_eq!(list_actions(&[DroppedRelocations]), [Action::MoveData]);
    }

    #[test]
    fn insufficient_evidence_has_a_typed_cause_and_a_matching_remedy() {
        let diagnose = |module: &[u8], options: &EmbedOptions| {
            let error =
                Embedder::new(module, &SecretKey::from_seed(&[1; 32]), options).unwrap().check_capacity().unwrap_err();
            let EmbedError::InsufficientEvidence { cause, .. } = error else { panic!("{error}") };
            (cause, error.remedies().into_iter().next().map(|remedy| remedy.action))
        };
        let defaults = EmbedOptions::default();
        assert_eq!(diagnose(b"\0asm\x01\0\0\0", &defaults), (EvidenceLimit::CodeSize, None));
        let with_missing_dwarf = [SAMPLE, b"\0\x1e\x13external_debug_info\x09app.debug"].concat();
        let expected = (EvidenceLimit::DebugData, Some(Action::Debug("traces".into())));
        assert_eq!(diagnose(&with_missing_dwarf, &defaults), expected);
        let all_excluded = EmbedOptions { excluded_functions: (0..1000).collect(), ..defaults };
        assert_eq!(diagnose(SAMPLE, &all_excluded), (EvidenceLimit::Profile, Some(Action::WithoutProfile)));
    }
}
