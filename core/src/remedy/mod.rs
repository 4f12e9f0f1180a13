//! User-facing advice: notes that explain a result or an error, and remedies that name a setting to change.
//!
//! A [`Remedy`] is data. The library states its goal, and each front end formats its [`Action`] as an option or a
//! control. The engine reports typed diagnostics only, and the submodules here word them.

mod action;
mod data;
mod debug;
mod embed;

use std::error::Error;

use serde::Serialize;

pub use action::Action;
pub(crate) use embed::{build_rejection_remedies, build_remedies, format_notes};

/// An error that a different setting or another command may resolve.
pub trait Advice: Error {
    /// Returns the remedies, best first.
    fn remedies(&self) -> Vec<Remedy>;
}

/// The limitations of a successful result, worded for users.
pub trait Diagnostics {
    /// Returns one note for each limitation.
    fn notes(&self) -> Vec<String>;
    /// Returns the changes that would remove those limitations.
    fn remedies(&self) -> Vec<Remedy>;
}

/// An action that resolves an error or removes a limitation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Remedy {
    /// The goal, as a phrase that follows "To", such as "accept a weaker mark".
    pub aim: String,
    /// The action that achieves it.
    pub action: Action,
}

impl Remedy {
    /// Creates a remedy that achieves `aim` by `action`.
    pub fn new(aim: impl Into<String>, action: Action) -> Self {
        Self { aim: aim.into(), action }
    }
}

/// Formats each remedy as a sentence. `format_action` returns an imperative phrase, or `None` if the front end has no
/// control for the action, in which case the remedy is omitted.
pub fn format_remedies(remedies: &[Remedy], format_action: impl Fn(&Action) -> Option<String>) -> Vec<String> {
    let format_remedy =
        |remedy: &Remedy| Some(format!("To {}, {}", remedy.aim, remedy.action.format_with(&format_action)?));
    remedies.iter().filter_map(format_remedy).collect()
}

/// Returns the sentences that explain `error` or one of its sources, without final periods.
pub fn notes_of(error: &(dyn Error + 'static)) -> Vec<String> {
    let mut notes = Vec::new();
    for error in std::iter::successors(Some(error), |&error| error.source()) {
        notes.extend(error.downcast_ref().and_then(data::get_error_note).map(String::from));
        notes.extend(error.downcast_ref().into_iter().flat_map(embed::format_error_notes));
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remedy_is_omitted_if_the_front_end_lacks_one_of_its_actions() {
        let remedies = [
            Remedy::new("a", Action::All(vec![Action::NoPayload, Action::NoPayload])),
            Remedy::new("b", Action::All(vec![Action::NoPayload, Action::Seal])),
        ];
        let format_action = |action: &Action| (*action == Action::NoPayload).then(|| "x".into());
        assert_eq!(format_remedies(&remedies, format_action), ["To a, x and x"]);
    }
}
