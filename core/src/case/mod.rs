//! Dated proof of a claim.
//!
//! A [`Seal`] is a signed Merkle commitment to a ledger, and an RFC 3161 [`Token`] dates the seal. A [`Case`] is a zip
//! archive of a suspect, the receipts of the marks found in it, and their inclusion proofs. It discloses no other
//! recipient, and anyone can [`audit()`] it offline. `docs/cases.md` specifies the formats.

mod archive;
mod audit;
mod builder;
mod directory_archive;
mod error;
mod leaf_list;
mod manifest;
mod merkle;
mod original;
mod seal;
mod sealed_ledger;
mod sealing;
mod token;
mod verification;

use std::io::{Read, Seek};

pub use audit::{Audit, AuditMatch, AuditedCase, audit};
pub use builder::{Case, CaseArchive};
pub use error::{CaseError, SealError};
pub use leaf_list::{LeafList, is_leaf_list};
pub use seal::Seal;
pub use sealed_ledger::SealedLedger;
pub use sealing::{ExistingSealFiles, SealPaths, SealSummary, SealingResult, seal_ledger};
pub use token::{RootCertificates, RootCertificatesError, Token, TokenError};

/// Whether `file` is a zip archive with the two members that every case has. It may still fail its audit.
pub fn is_case(file: impl Read + Seek) -> bool {
    archive::contains_members(file, &[manifest::MANIFEST_MEMBER, archive::CHECKSUM_MEMBER])
}
