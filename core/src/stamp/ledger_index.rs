//! An index of a ledger's lines for one key and one release, and of the hashes that the whole ledger records.

use foldhash::{HashMap, HashSet};
use wasmtint_engine::format::ModuleHash;

use crate::record::fields::ReceiptFields;
use crate::record::{Ledger, Receipt};
use crate::{Message, PublicKey};

#[derive(Default)]
pub(super) struct LedgerIndex {
    /// Unverified lines of this key and release, in ledger order.
    lines_by_recipient: HashMap<Message, Vec<ReceiptFields>>,
    original_hashes: HashSet<[u8; 32]>,
    copy_hashes: Vec<[u8; 32]>,
    /// The label of the first valid receipt of this key and release.
    pub first_label: Option<Message>,
}

impl LedgerIndex {
    pub fn new(ledger: &Ledger, key: &PublicKey, release_hash: ModuleHash) -> Self {
        let mut index = Self::default();
        for fields in ledger.lines.iter().map(|line| &line.fields) {
            index
                .original_hashes
                .extend(fields.original_parts.iter().chain([&fields.original_sha256]).map(|hash| hash.0));
            index.copy_hashes.push(fields.marked_sha256.0);
            if fields.public_key.0 != *key.0.as_bytes() || fields.original_sha256.0 != release_hash.0 {
                continue;
            }
            if index.first_label.is_none() && fields.release.is_some() && Receipt::authenticate(fields).is_ok() {
                index.first_label.clone_from(&fields.release);
            }
            index.lines_by_recipient.entry(fields.message.clone()).or_default().push(fields.clone());
        }
        index.copy_hashes.sort_unstable();
        index
    }

    /// The number of lines in the whole ledger.
    pub fn line_count(&self) -> usize {
        self.copy_hashes.len()
    }

    pub fn has_recipient(&self, recipient: &Message) -> bool {
        self.lines_by_recipient.contains_key(recipient)
    }

    /// Returns whether any line records `hash` as a release, or as a module of one.
    pub fn has_original(&self, hash: ModuleHash) -> bool {
        self.original_hashes.contains(&hash.0)
    }

    /// Returns whether any line records `hash` as a whole copy.
    pub fn has_copy(&self, hash: ModuleHash) -> bool {
        self.copy_hashes.binary_search(&hash.0).is_ok()
    }

    /// Iterates over the valid receipts for `recipient` and `copy_hash`, oldest first.
    pub fn find_receipts(&self, recipient: &Message, copy_hash: ModuleHash) -> impl Iterator<Item = Receipt> {
        (self.lines_by_recipient.get(recipient).into_iter().flatten())
            .filter(move |fields| fields.marked_sha256.0 == copy_hash.0)
            .filter_map(|fields| Receipt::authenticate(fields).ok())
    }

    /// Returns the label of the copy mark of `recipient`, if one is recorded and no line for it has `label`.
    pub fn find_conflicting_label(&self, recipient: &Message, label: &Message) -> Option<&Message> {
        let lines = self.lines_by_recipient.get(recipient)?;
        if lines.iter().any(|fields| fields.release.as_ref() == Some(label)) {
            return None;
        }
        lines.iter().filter(|fields| Receipt::authenticate(fields).is_ok()).find_map(|fields| fields.release.as_ref())
    }
}
