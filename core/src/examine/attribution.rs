//! Decides which of the marks in one module identify the source of a leak.
//!
//! If the owner builds a release from a recipient's copy, every copy of that release *inherits* the recipient's mark. A
//! detected mark is classified by the first rule that applies:
//!
//! 1. The suspect is byte-identical to the copy that has this mark: attributed.
//! 2. The suspect is byte-identical to another copy or to an unmarked release, or a given original contains the mark:
//!    inherited.
//! 3. The suspect also contains another recipient's mark, for another release whose original was not given: unresolved,
//!    because that original may contain this mark.
//! 4. Otherwise: attributed. Several attributed marks indicate collusion.
//!
//! Issue times are not used. Marking is deterministic, so a copy can be older than the line that records it.

use std::collections::BTreeSet;

use super::RequiredOriginal;
use super::original::OriginalRelease;
use crate::record::ledger::LedgerLine;
use crate::record::{ModuleHash, Receipt};

/// The evidence at which an original is considered to contain a mark. By chance, this suppresses 2^-20 of true matches.
const INHERITANCE_THRESHOLD_BITS: f64 = 20.0;

#[derive(Debug, PartialEq)]
pub(super) enum Attribution {
    Attributed,
    Inherited,
    /// Contains the originals that would resolve the mark. There is at least one.
    Unresolved(Vec<RequiredOriginal>),
}

/// What the ledger records about a mark that was detected in the suspect.
pub(super) struct DetectedMark<'a> {
    /// The authentic lines of the mark or, if there is none, its invalid lines. A mark with only invalid lines names no
    /// recipient, but its release may still have inherited another mark.
    pub lines: Vec<&'a LedgerLine>,
    /// The preferred authentic receipt.
    pub receipt: Option<&'a Receipt>,
}

/// What the ledger records about the hash of the suspect.
#[derive(Clone, Copy)]
pub(super) struct SuspectIdentity {
    pub hash: ModuleHash,
    pub is_issued_copy: bool,
    pub is_unmarked_release: bool,
}

/// Returns the attribution of each of `marks`, which were all detected in one module.
pub(super) fn attribute_marks(
    marks: &[DetectedMark<'_>],
    suspect: SuspectIdentity,
    originals: &[OriginalRelease],
) -> Vec<Attribution> {
    let is_inherited: Vec<bool> = marks
        .iter()
        .map(|mark| mark.receipt.is_some_and(|receipt| is_known_inherited(receipt, suspect, originals)))
        .collect();
    // An inherited mark is no suspect: whatever its release inherited is also in the original that contains it.
    let possible_sources = marks.iter().zip(&is_inherited).filter(|(_, is_inherited)| !**is_inherited);
    let unchecked_lines: Vec<&LedgerLine> = possible_sources
        .flat_map(|(mark, _)| mark.lines.iter().copied())
        .filter(|line| !originals.iter().any(|original| original.is_complete_for(line)))
        .collect();
    let attribute = |(mark, is_inherited): (&DetectedMark<'_>, bool)| {
        if is_inherited {
            return Attribution::Inherited;
        }
        let is_identical = mark.receipt.is_some_and(|receipt| receipt.has_copy_hash(suspect.hash));
        match find_required_originals(mark, &unchecked_lines) {
            required if is_identical || required.is_empty() => Attribution::Attributed,
            required => Attribution::Unresolved(required),
        }
    };
    marks.iter().zip(is_inherited).map(attribute).collect()
}

fn is_known_inherited(receipt: &Receipt, suspect: SuspectIdentity, originals: &[OriginalRelease]) -> bool {
    if receipt.has_copy_hash(suspect.hash) {
        return false;
    }
    if suspect.is_issued_copy || (suspect.is_unmarked_release && !receipt.has_original_hash(suspect.hash)) {
        return true;
    }
    let mark = receipt.mark();
    // The recipient's own copy, passed as an original by mistake, is no evidence of inheritance.
    (originals.iter().flat_map(|original| &original.modules))
        .filter(|module| !receipt.has_copy_hash(module.hash))
        .any(|module| module.measure_evidence_bits(&mark) >= INHERITANCE_THRESHOLD_BITS)
}

/// Returns the releases of `unchecked_lines` that could have inherited `mark`. A message mark can be issued for several
/// releases, and each of them can inherit it from the others.
fn find_required_originals(mark: &DetectedMark<'_>, unchecked_lines: &[&LedgerLine]) -> Vec<RequiredOriginal> {
    let recipient = &mark.lines[0].fields.message;
    let mut seen_releases = BTreeSet::new();
    (unchecked_lines.iter().map(|line| &line.fields))
        // If both marks have the same recipient, that recipient is the source whichever mark is inherited.
        .filter(|other| other.message != *recipient)
        .filter(|other| mark.lines.iter().any(|line| line.fields.original_sha256 != other.original_sha256))
        .filter(|other| seen_releases.insert(other.original_sha256))
        .map(|other| RequiredOriginal {
            release: other.release.as_ref().map(|label| label.as_str().to_owned()),
            sha256: ModuleHash(other.original_sha256.0),
        })
        .collect()
}
