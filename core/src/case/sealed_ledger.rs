//! Proves that a receipt is included in a seal, and dates it by the seal's token.

use std::collections::HashSet;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::error::SealError;
use super::leaf_list::{LeafList, hash_receipt};
use super::merkle::{self, NodeHash};
use super::seal::Seal;
use super::token::{RootCertificates, Token, TokenError};
use crate::record::fields::Hex;
use crate::record::{Ledger, Receipt};
use crate::report::model::SealReference;
use crate::report::{Dating, Report, TimeStamp};

/// A receipt's leaf index and Merkle audit path.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct InclusionProof {
    index: u64,
    path: Vec<Hex<32>>,
}

impl InclusionProof {
    /// A path does not authenticate the size of its tree, so the size is taken from the signed seal.
    pub fn is_valid_for(&self, receipt: &Receipt, seal: &Seal) -> bool {
        let path: Vec<NodeHash> = self.path.iter().map(|sibling| sibling.0).collect();
        let root = merkle::evaluate_audit_path(hash_receipt(&receipt.fields), self.index, seal.receipt_count(), &path);
        receipt.public_key() == seal.public_key() && root == Some(seal.merkle_root())
    }
}

/// A seal and, optionally, a token whose message imprint matches it.
pub(super) struct TimestampedSeal {
    pub seal: Seal,
    pub token: Option<Token>,
}

impl TimestampedSeal {
    pub fn new(seal: Seal, token: Option<Token>) -> Result<Self, TokenError> {
        token.iter().try_for_each(|token| token.verify_imprint(seal.to_json().as_bytes()))?;
        Ok(Self { seal, token })
    }

    /// Returns the dating of every receipt in the seal.
    pub fn evaluate_dating(&self, roots: Option<&RootCertificates>) -> Dating {
        let Some(token) = &self.token else { return Dating::NoToken };
        let stamp = TimeStamp { stated_time: token.time(), authority: token.format_authority() };
        match roots.map(|roots| token.validate_path(roots)) {
            None => Dating::Unchecked(stamp),
            Some(Ok(root)) => Dating::Trusted { stamp, root },
            Some(Err(error)) => Dating::Untrusted { stamp, reason: error.to_string() },
        }
    }

    /// Sets the dating of each entry of `report`, according to `is_sealed`.
    pub fn date_report(
        &self,
        report: &mut Report<'_>,
        roots: Option<&RootCertificates>,
        is_sealed: impl Fn(&Receipt) -> bool,
    ) {
        let dating = self.evaluate_dating(roots);
        for entry in &mut report.entries {
            entry.dating = if entry.receipt.is_some_and(&is_sealed) { dating.clone() } else { Dating::NotSealed };
        }
        report.seal = Some(SealReference {
            hash: self.seal.compute_hash(),
            receipt_count: self.seal.receipt_count().try_into().unwrap_or(usize::MAX),
        });
    }
}

/// A seal with its leaf list, from which the inclusion proof of any sealed receipt can be built.
pub struct SealedLedger {
    pub(super) timestamped_seal: TimestampedSeal,
    leaf_list: LeafList,
}

impl SealedLedger {
    /// Checks that `seal` covers receipts of `ledger`. Without a `leaf_list`, the list is recovered from the ledger.
    ///
    /// Moves the sealed lines to the front of `ledger`, so that a trace cites a sealed receipt where a mark has several.
    ///
    /// # Errors
    ///
    /// Fails if `leaf_list` belongs to another seal, if `ledger` has no sealed receipt, or if there is no list and
    /// `ledger` does not begin with the sealed receipts.
    pub fn open(seal: Seal, leaf_list: Option<LeafList>, ledger: &mut Ledger) -> Result<Self, SealError> {
        let seal_key = Hex(seal.public_key().0.to_bytes());
        let line_leaves: Vec<Option<NodeHash>> = (ledger.lines.par_iter())
            .map(|line| (line.fields.public_key == seal_key).then(|| hash_receipt(&line.fields)))
            .collect();
        let leaf_list = match leaf_list {
            Some(leaf_list) => leaf_list.verify(&seal)?,
            None => LeafList::recover(&seal, &Vec::from_iter(line_leaves.iter().flatten().copied()))
                .ok_or(SealError::LedgerMismatch(seal.receipt_count()))?,
        };
        let sealed_leaves: HashSet<&NodeHash> = leaf_list.leaves.iter().collect();
        let mut is_sealed = line_leaves.iter().map(|leaf| leaf.is_some_and(|leaf| sealed_leaves.contains(&leaf)));
        if !is_sealed.clone().any(|is_sealed| is_sealed) {
            return Err(SealError::NoSealedReceipt(seal.receipt_count()));
        }
        let unsealed_lines: Vec<_> = ledger.lines.extract_if(.., |_| is_sealed.next() == Some(false)).collect();
        ledger.lines.extend(unsealed_lines);
        Ok(Self { timestamped_seal: TimestampedSeal { seal, token: None }, leaf_list })
    }

    /// Adds the token that an authority issued for the seal.
    ///
    /// # Errors
    ///
    /// Fails if the token's message imprint is not the hash of the seal.
    pub fn with_token(self, token: Token) -> Result<Self, TokenError> {
        Ok(Self { timestamped_seal: TimestampedSeal::new(self.timestamped_seal.seal, Some(token))?, ..self })
    }

    /// The given or recovered leaf list.
    pub fn leaf_list(&self) -> &LeafList {
        &self.leaf_list
    }

    /// Records in `report` which of its receipts are sealed, and when. A date is trusted only under `roots`.
    pub fn date_report(&self, report: &mut Report<'_>, roots: Option<&RootCertificates>) {
        self.timestamped_seal.date_report(report, roots, |receipt| self.find_leaf_index(receipt).is_some());
    }

    pub(super) fn build_inclusion_proof(&self, receipt: &Receipt) -> Option<InclusionProof> {
        let index = self.find_leaf_index(receipt)?;
        let path = merkle::build_audit_path(&self.leaf_list.leaves, index);
        Some(InclusionProof { index: index as u64, path: path.into_iter().map(Hex).collect() })
    }

    fn find_leaf_index(&self, receipt: &Receipt) -> Option<usize> {
        let receipt_leaf = hash_receipt(&receipt.fields);
        self.leaf_list.leaves.iter().position(|leaf| *leaf == receipt_leaf)
    }
}
