//! Formats the library's remedies as command-line options and commands.

use wasmtint_core::remedies_of;
use wasmtint_core::remedy::{self, Action, Remedy};

/// Returns the notes and the remedies of `error`, as sentences.
pub fn format_error_remedies(error: &anyhow::Error) -> Vec<String> {
    [remedy::notes_of(error.as_ref()), format_remedies(&remedies_of(error.as_ref()))].concat()
}

/// Formats each remedy as a sentence.
pub fn format_remedies(remedies: &[Remedy]) -> Vec<String> {
    remedy::format_remedies(remedies, format_action)
}

fn format_action(action: &Action) -> Option<String> {
    Some(match action {
        Action::NoPayload => "add --no-payload".into(),
        Action::MinEvidence(bits) => format!("add --min-evidence {bits}"),
        Action::MaxGrowth(percent) => format!("add --max-growth {percent}"),
        Action::Debug(mode) => format!("add --debug {mode}"),
        Action::DebugFile => "pass the DWARF file as --debug-file".into(),
        Action::WithoutCarrier(carrier) => format!("remove {carrier} from --carriers"),
        Action::WithoutProfile => "omit --profile".into(),
        Action::MoveData => "add --move-data".into(),
        Action::KeepData => "omit --move-data".into(),
        Action::Column(name) => format!("add --column {name:?}"),
        Action::Original => "pass the unmarked module as --original".into(),
        Action::PublicKey => "pass that key with another -K".into(),
        Action::TsaRoot => "pass the authority's root certificate as --tsa-root".into(),
        Action::Overwrite => "add --overwrite".into(),
        Action::Finish => "pass the post-link command as --finish".into(),
        Action::WithOriginal => "add --with-original".into(),
        Action::Keygen => "run `wasmtint keygen`".into(),
        Action::Stamp => "run `wasmtint stamp`".into(),
        Action::Trace => "run `wasmtint trace` with the ledger".into(),
        Action::Seal => "run `wasmtint seal` and pass its output as --seal".into(),
        _ => return None,
    })
}
