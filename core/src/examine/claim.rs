//! The hypothesis that `verify` tests, and its expansion into weighted candidate marks.

use super::ExamineError;
use super::original::OriginalRelease;
use crate::record::{Receipt, ReceiptError};
use crate::{Mark, Message, PublicKey, SecretKey};

/// The Bonferroni weight of the message marks when copy marks for the same text are tested too.
const MESSAGE_MARK_WEIGHT: f64 = 0.75;

/// Specifies the mark to verify, and the key that made it.
#[derive(Clone, Debug)]
pub struct Claim {
    source: MarkSource,
    pub(super) hypothesis_count: usize,
}

#[derive(Clone, Debug)]
enum MarkSource {
    Message(Box<SecretKey>, Message),
    Receipt(Box<Receipt>),
}

/// One of the marks that satisfy a claim.
pub(super) struct CandidateMark {
    pub mark: Mark,
    /// The Bonferroni weight. The weights of a claim's candidates sum to 1.
    pub weight: f64,
    /// The weight in the evidence without an original. Only message marks can be tested in that case.
    pub blind_weight: f64,
    /// For a copy mark derived from an original, the index of that original. No other original applies to it.
    pub original_index: Option<usize>,
}

impl Claim {
    /// Claims the message mark of `message`. If the examiner has originals, the claim also covers the copy mark of each
    /// original for the recipient `message`. The message is tested with and without surrounding whitespace.
    pub fn from_message(key: &SecretKey, message: &Message) -> Self {
        Self { source: MarkSource::Message(Box::new(key.clone()), message.clone()), hypothesis_count: 1 }
    }

    /// Claims the mark that `receipt` records.
    ///
    /// # Errors
    ///
    /// Fails if `receipt` was not signed by `expected_key`. Anyone can issue a valid receipt with another key.
    pub fn from_receipt(receipt: Receipt, expected_key: &PublicKey) -> Result<Self, ReceiptError> {
        receipt.check_key(expected_key)?;
        Ok(Self { source: MarkSource::Receipt(Box::new(receipt)), hypothesis_count: 1 })
    }

    /// Applies a Bonferroni correction for `hypothesis_count` marks. With the number of marks in a ledger, verifying a
    /// receipt reproduces the evidence that tracing reported.
    #[must_use]
    pub fn with_hypothesis_count(self, hypothesis_count: usize) -> Self {
        Self { hypothesis_count, ..self }
    }

    pub(super) fn claimed_message(&self) -> &Message {
        match &self.source {
            MarkSource::Message(_, message) => message,
            MarkSource::Receipt(receipt) => receipt.message(),
        }
    }

    pub(super) fn public_key(&self) -> PublicKey {
        match &self.source {
            MarkSource::Message(key, _) => key.public_key(),
            MarkSource::Receipt(receipt) => receipt.public_key(),
        }
    }

    pub(super) fn given_receipt(&self) -> Option<&Receipt> {
        match &self.source {
            MarkSource::Message(..) => None,
            MarkSource::Receipt(receipt) => Some(receipt),
        }
    }

    /// Returns at least one candidate, the most likely first. All candidates have the same layout key.
    pub(super) fn build_candidates(&self, originals: &[OriginalRelease]) -> Result<Vec<CandidateMark>, ExamineError> {
        let (key, message) = match &self.source {
            MarkSource::Message(key, message) => (key, message),
            MarkSource::Receipt(receipt) => {
                originals.iter().try_for_each(|original| original.check_receipt(receipt))?;
                let mark = receipt.mark();
                return Ok(vec![CandidateMark { mark, weight: 1.0, blind_weight: 1.0, original_index: None }]);
            }
        };
        // Embedding trims the message, but marks stored in format 1 may include the whitespace.
        let trimmed = Message::from_user_input(message.as_str()).unwrap_or_else(|_| message.clone());
        let variants = if trimmed == *message { vec![&trimmed] } else { vec![&trimmed, message] };
        let variant_weight = 1.0 / variants.len() as f64;
        let message_weight = if originals.is_empty() { 1.0 } else { MESSAGE_MARK_WEIGHT };
        let message_marks = variants.into_iter().map(|variant| CandidateMark {
            mark: key.sign(variant),
            weight: message_weight * variant_weight,
            blind_weight: variant_weight,
            original_index: None,
        });

        let release_hashes: Vec<_> = (originals.iter().enumerate())
            .flat_map(|(index, original)| original.signable_hashes().into_iter().map(move |hash| (index, hash)))
            .collect();
        let copy_weight = (1.0 - message_weight) / release_hashes.len().max(1) as f64;
        let copy_marks = release_hashes.into_iter().map(|(index, hash)| CandidateMark {
            mark: key.sign_copy(&trimmed, hash),
            weight: copy_weight,
            blind_weight: copy_weight,
            original_index: Some(index),
        });
        Ok(message_marks.chain(copy_marks).collect())
    }
}
