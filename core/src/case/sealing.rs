//! The workflow of `seal`: verifies a ledger, seals it, and reconciles the result with the files of an earlier seal.
//!
//! Sealing is idempotent. Repeating it restores a missing leaf list or request, and verifies the token.

use std::collections::HashSet;
use std::io::BufRead;

use rayon::prelude::*;
use serde::Serialize;

use super::error::SealError;
use super::leaf_list::{LeafList, hash_receipt};
use super::merkle::NodeHash;
use super::seal::Seal;
use super::sealed_ledger::TimestampedSeal;
use super::token::{RootCertificates, Token};
use crate::examine::formatting::format_quantity;
use crate::record::{InvalidLine, Ledger, LedgerError, LedgerLine, ModuleHash};
use crate::report::Dating;
use crate::report::text::format_time;
use crate::{PublicKey, SecretKey};

/// The number of ledger lines that are in memory at once, for their signatures to be verified in parallel.
const BATCH_LINE_COUNT: usize = 1024;

/// The files that already exist at the seal's paths.
#[derive(Default)]
pub struct ExistingSealFiles {
    /// The seal.
    pub seal: Option<Seal>,
    /// Its leaf list.
    pub leaf_list: Option<LeafList>,
    /// Its time-stamp token.
    pub token: Option<Token>,
}

/// The paths of a seal's files, for display.
#[derive(Clone, Debug, Serialize)]
pub struct SealPaths {
    /// The seal.
    pub seal_file: String,
    /// The time-stamp request.
    pub request_file: String,
    /// The leaf list.
    pub leaf_list_file: String,
    /// The time-stamp token.
    pub token_file: String,
}

/// The new seal, or the existing one, with its leaf list.
pub struct SealingResult {
    timestamped_seal: TimestampedSeal,
    leaf_list: LeafList,
    ledger: LedgerLeaves,
}

/// The result of `seal`, which serializes to its JSON output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SealSummary {
    /// The paths of the files.
    #[serde(flatten)]
    pub paths: SealPaths,
    /// The number of sealed receipts.
    #[serde(rename = "receipts")]
    pub receipt_count: u64,
    /// The number of receipts that are omitted because other keys issued them.
    #[serde(rename = "other_keys")]
    pub other_key_receipt_count: usize,
    /// The fingerprint of the key.
    #[serde(rename = "key")]
    pub key_fingerprint: String,
    /// The hash of the seal.
    pub sha256: ModuleHash,
    /// The result of verifying the token.
    pub dating: Dating,
    /// The heading of the text output.
    #[serde(skip)]
    pub headline: String,
    /// The labeled rows of the text output.
    #[serde(skip)]
    pub rows: Vec<(&'static str, String)>,
    /// The ledger lines that the seal omits.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// The next step, unless the date is verified.
    #[serde(skip)]
    pub next_step: Option<String>,
}

/// The leaf hashes of one key's receipts, in ledger order, and the lines that have none.
#[derive(Default)]
struct LedgerLeaves {
    leaves: Vec<NodeHash>,
    other_key_receipt_count: usize,
    /// The incomplete last line that an interrupted process left.
    torn_line: Option<InvalidLine>,
}

/// Verifies every line of `ledger`, and seals the receipts of `key`. An `existing` seal is never superseded.
///
/// Write the files of the result that do not exist yet, and then call [`SealingResult::summarize`].
///
/// # Errors
///
/// Fails if the ledger has an invalid line or no receipt of `key`, or if an `existing` file belongs to another seal.
pub fn seal_ledger(
    ledger: impl BufRead,
    key: &SecretKey,
    existing: ExistingSealFiles,
) -> Result<SealingResult, SealError> {
    let ledger = LedgerLeaves::read(ledger, key.public_key())?;
    let seal = existing.seal.unwrap_or_else(|| Seal::sign(&ledger.leaves, key));
    let leaf_list = match existing.leaf_list {
        Some(leaf_list) => leaf_list.verify(&seal)?,
        None => LeafList::recover(&seal, &ledger.leaves).ok_or_else(|| ledger.describe_conflict(&seal))?,
    };
    Ok(SealingResult { timestamped_seal: TimestampedSeal::new(seal, existing.token)?, leaf_list, ledger })
}

impl LedgerLeaves {
    fn read(ledger: impl BufRead, public_key: PublicKey) -> Result<Self, SealError> {
        let (mut result, mut lines, mut first_other_key) = (Self::default(), Ledger::read_lines(ledger), None);
        let verify_line = |line: Result<LedgerLine, InvalidLine>| {
            line?.authenticate().map(|receipt| (receipt.public_key(), hash_receipt(&receipt.fields)))
        };
        loop {
            let batch = lines.by_ref().take(BATCH_LINE_COUNT).collect::<Result<Vec<_>, _>>()?;
            if batch.is_empty() {
                break;
            }
            for verified_line in batch.into_par_iter().map(verify_line).collect::<Vec<_>>() {
                match verified_line {
                    Ok((issuer, leaf)) if issuer == public_key => result.leaves.push(leaf),
                    Ok((issuer, _)) => {
                        result.other_key_receipt_count += 1;
                        first_other_key.get_or_insert(issuer);
                    }
                    Err(error) if error.is_torn() => result.torn_line = Some(error),
                    Err(error) => return Err(SealError::InvalidLine(error)),
                }
            }
        }
        if result.leaves.is_empty() {
            let error = first_other_key.map_or(LedgerError::Empty, |key| LedgerError::OtherKey(key.fingerprint()));
            return Err(error.into());
        }
        Ok(result)
    }

    fn describe_conflict(&self, existing_seal: &Seal) -> SealError {
        SealError::ConflictingSeal { sealed_count: existing_seal.receipt_count(), ledger_count: self.leaves.len() }
    }

    /// Whether `leaves` are the same set, regardless of order and duplicates.
    fn has_same_receipts(&self, leaves: &[NodeHash]) -> bool {
        self.leaves == leaves || HashSet::<_>::from_iter(&self.leaves) == HashSet::from_iter(leaves)
    }

    fn list_omissions(&self) -> Vec<String> {
        let torn_line = self.torn_line.iter().map(|error| format!("skipped the ledger's {error}"));
        let other_keys = (self.other_key_receipt_count > 0).then(|| {
            let receipts = format_quantity(self.other_key_receipt_count, "receipt");
            format!("omitted {receipts} of other keys. Each key needs a seal of its own")
        });
        torn_line.chain(other_keys).collect()
    }
}

impl SealingResult {
    /// The seal.
    pub fn seal(&self) -> &Seal {
        &self.timestamped_seal.seal
    }

    /// The seal's leaf list.
    pub fn leaf_list(&self) -> &LeafList {
        &self.leaf_list
    }

    /// Checks that the token can be trusted, and that the seal covers exactly the ledger's receipts.
    ///
    /// # Errors
    ///
    /// Fails if the token fails path validation under `roots`, or would under any root, or if the seal is an existing
    /// one of other receipts. The leaf list is valid even then.
    pub fn summarize(&self, paths: SealPaths, roots: Option<&RootCertificates>) -> Result<SealSummary, SealError> {
        let (seal, dating) = (self.seal(), self.timestamped_seal.evaluate_dating(roots));
        if let Some(token) = &self.timestamped_seal.token {
            token.validate_signer().map_err(|error| SealError::UntrustedToken(error.to_string()))?;
        }
        if let Dating::Untrusted { reason, .. } = dating {
            return Err(SealError::UntrustedToken(reason));
        }
        if !self.ledger.has_same_receipts(&self.leaf_list.leaves) {
            return Err(self.ledger.describe_conflict(seal));
        }
        let (key_fingerprint, sha256) = (seal.public_key().fingerprint(), seal.compute_hash());
        let mut rows = vec![
            ("Key", key_fingerprint.clone()),
            ("SHA-256", sha256.to_string()),
            ("Request", paths.request_file.clone()),
            ("Leaf list", format!("{} (private; keep it with the seal)", paths.leaf_list_file)),
        ];
        if let Dating::Unchecked(stamp) | Dating::Trusted { stamp, .. } = &dating {
            let time = format_time(stamp.stated_time);
            rows.push(("Token", format!("{}: {time}, validly signed by {:?}", paths.token_file, stamp.authority)));
        }
        if let Dating::Trusted { root, .. } = &dating {
            rows.push(("Root", format!("{root:?}")));
        }
        let next_step = match dating {
            Dating::NoToken => Some(format!(
                "To date the seal, send the request to a time-stamping authority, and save the response as {}. \
                 Then repeat this command to verify the response.",
                paths.token_file
            )),
            Dating::Unchecked(_) => {
                Some("To verify the authority's certificate chain, add --tsa-root FILE.pem.".into())
            }
            _ => None,
        };
        Ok(SealSummary {
            headline: format!(
                "Sealed {} in {}",
                format_quantity(self.leaf_list.leaves.len(), "receipt"),
                paths.seal_file
            ),
            paths,
            receipt_count: seal.receipt_count(),
            other_key_receipt_count: self.ledger.other_key_receipt_count,
            key_fingerprint,
            sha256,
            dating,
            rows,
            warnings: self.ledger.list_omissions(),
            next_step,
        })
    }
}
