//! The errors of sealing a ledger, and of building and auditing a case.

use super::token::TokenError;
use crate::record::{InvalidLine, LedgerError};
use crate::remedy::{Action, Advice, Remedy};

/// The maximum number of findings in a case. An audit examines the suspect once for each.
pub(super) const MAX_FINDING_COUNT: usize = 100;
/// The maximum total size of a case's members.
pub(super) const MAX_CASE_BYTES: u64 = 1_000_000_000;

/// Why a case cannot be built, or fails its audit.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CaseError {
    /// The file is not a zip archive with the members of a case.
    #[error("the file is not a case, or is corrupt: {0}. Get a new copy of it")]
    NotACase(String),
    /// The case has an unknown format version.
    #[error("the case has format version {0}, which this wasmtint does not support. Update wasmtint")]
    UnsupportedVersion(u32),
    /// A member is missing, unexpected, or inconsistent with the other members.
    #[error("the case was modified or is corrupt, and cannot be relied on. Its member {member} is wrong: {reason}")]
    InvalidMember {
        /// The member's path in the archive.
        member: String,
        /// The check that failed.
        reason: String,
    },
    /// A receipt is valid, but is signed by the key with this fingerprint, which is not among the expected keys.
    #[error("the case's receipt is signed by the key {0}, which you did not give. Get the public key from the owner")]
    UnexpectedKey(String),
    /// The report has no finding.
    #[error("the trace identified no recipient, so a case would have no finding")]
    NoFindings,
    /// This recipient's mark is found only with an original, and the case includes none.
    #[error("the mark of {0:?} is found only with the original, which the case would not contain")]
    OriginalRequired(String),
    /// This recipient's mark is found only with an original that cannot be disclosed.
    #[error(
        "the mark of {0:?} is found only with the original, which contains a linked module. A case never contains \
         relocations, and the receipt records no redacted module. Hand over a report instead"
    )]
    OriginalWithheld(String),
    /// This recipient's mark is below the threshold after the Bonferroni correction for every receipt in the seal.
    #[error("the mark of {0:?} is not found once the evidence is corrected for every receipt in the seal")]
    InsufficientEvidence(String),
    /// The file at this path does not have the hash that it had during the trace.
    #[error("{0} has changed since it was examined. Trace it again")]
    InputChanged(String),
    /// The case exceeds the limit on findings or on size.
    #[error(
        "a case has at most {MAX_FINDING_COUNT} findings and {} MB. Create one case for each file",
        MAX_CASE_BYTES / 1_000_000
    )]
    TooLarge,
}

impl CaseError {
    pub(super) fn invalid_member(member: &str, reason: impl ToString) -> Self {
        Self::InvalidMember { member: member.into(), reason: reason.to_string() }
    }
}

impl Advice for CaseError {
    fn remedies(&self) -> Vec<Remedy> {
        match self {
            Self::OriginalRequired(_) => vec![Remedy::new("include the original", Action::WithOriginal)],
            _ => Vec::new(),
        }
    }
}

/// Why a seal cannot be created or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SealError {
    /// The ledger cannot be read, or has no receipt of the key.
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    /// A line of the ledger is not a valid receipt.
    #[error("{0}. Only a ledger with a valid receipt on every line can be sealed: restore that line, or remove it")]
    InvalidLine(InvalidLine),
    /// The file does not have the fields of a seal.
    #[error("the file is not a seal, or is corrupt. Get a new copy of it")]
    Malformed,
    /// The seal or its leaf list has an unknown format version.
    #[error("the file has format version {0}, which this wasmtint does not support. Update wasmtint")]
    UnsupportedVersion(u32),
    /// The signature is invalid under the seal's own key.
    #[error("the seal's signature is invalid: the seal is corrupt, modified or forged. Get a new copy of it")]
    InvalidSignature,
    /// The file does not have the fields of a leaf list.
    #[error(
        "the file is not a seal's leaf list, or is corrupt. Restore it, or remove it if the ledger still begins with \
         the sealed receipts"
    )]
    MalformedLeafList,
    /// The Merkle root of the leaf list is not the seal's.
    #[error(
        "the leaf list (.leaves) with {leaf_count} hashes belongs to another seal than this one of {receipt_count} \
         receipts, or is corrupt. Keep each seal with its own leaf list, under a file name of its own"
    )]
    LeafListMismatch {
        /// The length of the leaf list.
        leaf_count: usize,
        /// The number of receipts that the seal covers.
        receipt_count: u64,
    },
    /// There is no leaf list, and the ledger does not begin with the seal's receipts, of which there are this many.
    #[error(
        "the seal is not of this ledger, or a line was changed, moved or removed since. Put the seal's leaf list \
         (.leaves) beside it. Without that list, the ledger must begin with the {0} sealed receipts of the seal's key"
    )]
    LedgerMismatch(u64),
    /// The ledger has none of the seal's receipts, of which there are this many.
    #[error("the seal is not of this ledger, which has none of the {0} sealed receipts. Give a seal of this ledger")]
    NoSealedReceipt(u64),
    /// An existing seal covers other receipts than those that the ledger has now.
    #[error(
        "the file contains another seal, of {sealed_count} receipts, whose date would be lost. \
         Keep every seal, and give the new seal of {ledger_count} receipts a file name of its own"
    )]
    ConflictingSeal {
        /// The number of receipts that the existing seal covers.
        sealed_count: u64,
        /// The number of receipts of the key in the ledger.
        ledger_count: usize,
    },
    /// The existing token is not for the seal.
    #[error(transparent)]
    Token(#[from] TokenError),
    /// The existing token fails certificate path validation, for this reason.
    #[error("the seal's time-stamp token (.tsr) is not trusted: {0}. Check the root certificate, or get a new token")]
    UntrustedToken(String),
}
