//! The signed record of one marked copy.

use std::fmt;

use ed25519_dalek::{Signature, Signer};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use wasmtint_engine::format::ModuleHash;

use super::error::ReceiptError;
use super::fields::{COPY_VERSION, Hex, MESSAGE_VERSION, ReceiptFields};
use crate::input::decode_utf8;
use crate::{Mark, Message, PublicKey, SecretKey};

/// The contents of a copy mark's receipt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CopyRecord<'a> {
    pub recipient: &'a Message,
    /// The release's label.
    pub label: &'a Message,
    /// The time of issue. It is truncated to whole seconds.
    pub time: Timestamp,
    pub release_hash: ModuleHash,
    pub copy_hash: ModuleHash,
    /// The hashes of a package's modules before they were marked, and of linked modules in redacted form.
    pub original_parts: &'a [ModuleHash],
    /// For a package, the hashes of the marked modules and of the files that changed.
    pub marked_parts: &'a [ModuleHash],
}

/// The signed record with which a third party can verify one copy's mark. It is confidential, because it is enough to
/// reproduce that mark.
///
/// Both signatures of a `Receipt` are valid under its embedded key. [`Receipt::check_key`] authenticates that key.
///
/// ```
/// use wasmtint_core::record::{ModuleHash, Receipt};
/// use wasmtint_core::{Message, SecretKey};
///
/// let key = SecretKey::from_seed(&[7; 32]);
/// let (original, marked) = (ModuleHash::of(b"original"), ModuleHash::of(b"marked"));
/// let json = Receipt::issue(&key, &key.sign(&Message::new("customer-1")?), original, marked).to_json();
///
/// let receipt = Receipt::parse(json.as_bytes())?;
/// receipt.check_key(&key.public_key())?;
/// assert_eq!(receipt.message().as_str(), "customer-1");
/// assert!(Receipt::parse(json.replace("customer-1", "customer-2").as_bytes()).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Receipt {
    pub(crate) fields: ReceiptFields,
    key: PublicKey,
}

impl Receipt {
    /// Signs a receipt for `mark`, which `key` embedded in the module with the hash `original`, producing `marked`.
    ///
    /// For a copy mark, prefer [`Stamper`](crate::stamp::Stamper), which records a label and a time. Here they are the
    /// release's hash and the Unix epoch, and `original` is replaced by the release that the mark signs.
    pub fn issue(key: &SecretKey, mark: &Mark, original: ModuleHash, marked: ModuleHash) -> Self {
        let Some(release) = mark.release else {
            return Self::sign(key, build_unsigned_fields(key, mark, original, marked));
        };
        let label = &Message::new(&release.to_string()).expect("64 digits fit");
        let record = CopyRecord {
            recipient: &mark.message,
            label,
            time: Timestamp::UNIX_EPOCH,
            release_hash: release,
            copy_hash: marked,
            original_parts: &[],
            marked_parts: &[],
        };
        Self::issue_copy(key, &record)
    }

    /// Signs the receipt of a copy with the mark from [`SecretKey::sign_copy`].
    pub(crate) fn issue_copy(key: &SecretKey, record: &CopyRecord<'_>) -> Self {
        let to_hex = |hashes: &[ModuleHash]| hashes.iter().map(|hash| Hex(hash.0)).collect();
        let fields = ReceiptFields {
            version: COPY_VERSION,
            release: Some(record.label.clone()),
            issued_at: Timestamp::from_second(record.time.as_second()).ok(),
            original_parts: to_hex(record.original_parts),
            marked_parts: to_hex(record.marked_parts),
            ..build_unsigned_fields(
                key,
                &key.sign_copy(record.recipient, record.release_hash),
                record.release_hash,
                record.copy_hash,
            )
        };
        Self::sign(key, fields)
    }

    fn sign(key: &SecretKey, mut fields: ReceiptFields) -> Self {
        fields.receipt_signature = Hex(key.0.sign(&fields.encode_for_signing()).to_bytes());
        Self { fields, key: key.public_key() }
    }

    /// Parses a receipt or one ledger line, and verifies its signatures.
    ///
    /// # Errors
    ///
    /// Returns an error if `file` is not exactly one receipt of a known version, or if a signature is invalid.
    pub fn parse(file: &[u8]) -> Result<Self, ReceiptError> {
        if decode_utf8(file)?.trim().is_empty() {
            return Err(ReceiptError::Empty);
        }
        Self::authenticate(&ReceiptFields::parse(file)?)
    }

    pub(crate) fn authenticate(fields: &ReceiptFields) -> Result<Self, ReceiptError> {
        let key = PublicKey::from_point(&fields.public_key.0).ok_or(ReceiptError::Signature)?;
        let signature = Signature::from_bytes(&fields.receipt_signature.0);
        let is_valid = key.0.verify_strict(&fields.encode_for_signing(), &signature).is_ok()
            && fields.to_mark().is_signed_by(&key);
        if is_valid { Ok(Self { fields: fields.clone(), key }) } else { Err(ReceiptError::Signature) }
    }

    /// Serializes the receipt as one line of JSON, with its line feed.
    pub fn to_json(&self) -> String {
        self.fields.to_json()
    }

    /// Adds the copy's file name, which makes the receipt a ledger line.
    pub fn with_file(mut self, file_name: String) -> Self {
        self.fields.file = Some(file_name);
        self
    }

    /// Removes the copy's file name.
    pub(crate) fn without_file(mut self) -> Self {
        self.fields.file = None;
        self
    }

    /// Returns whether both receipts record the same mark in the same bytes. Their labels and times may differ.
    pub(crate) fn is_for_same_copy(&self, other: &Self) -> bool {
        let get_identity =
            |Self { fields, .. }: &Self| (fields.signature, fields.original_sha256, fields.marked_sha256);
        get_identity(self) == get_identity(other)
    }

    /// The copy's file name, if this is a ledger line. No signature covers it.
    pub fn file(&self) -> Option<&str> {
        self.fields.file.as_deref()
    }

    /// The mark that the receipt records.
    pub fn mark(&self) -> Mark {
        self.fields.to_mark()
    }

    /// The release's label, or `None` for a message mark.
    pub fn release(&self) -> Option<&str> {
        self.fields.release.as_ref().map(Message::as_str)
    }

    /// The time of issue according to the issuer, or `None` for a message mark. Only a seal proves a date.
    pub fn issued_at(&self) -> Option<Timestamp> {
        self.fields.issued_at
    }

    /// The SHA-256 of the signed fields. It is independent of the JSON's formatting and of `file`.
    pub fn digest(&self) -> [u8; 32] {
        Sha256::new_with_prefix(self.fields.encode_for_signing()).finalize().into()
    }

    /// Returns whether `hash` is that of the copy, or of a module or file that marking changed in it.
    pub fn has_copy_hash(&self, hash: ModuleHash) -> bool {
        self.fields.has_copy_hash(hash)
    }

    /// Returns whether `hash` is that of the release, or of a module in it that was marked.
    pub fn has_original_hash(&self, hash: ModuleHash) -> bool {
        self.fields.has_original_hash(hash)
    }

    /// The mark's message, which for a copy mark is the recipient.
    pub fn message(&self) -> &Message {
        &self.fields.message
    }

    /// The key that signed the receipt.
    pub fn public_key(&self) -> PublicKey {
        self.key
    }

    /// The hash of the whole release, before marking.
    pub fn original_hash(&self) -> ModuleHash {
        ModuleHash(self.fields.original_sha256.0)
    }

    /// The hash of the whole copy.
    pub fn marked_hash(&self) -> ModuleHash {
        ModuleHash(self.fields.marked_sha256.0)
    }

    /// Checks that the receipt was issued by `expected`. Anyone can issue valid receipts with a key of their own.
    ///
    /// # Errors
    ///
    /// Returns [`ReceiptError::OtherKey`] if another key signed it.
    pub fn check_key(&self, expected: &PublicKey) -> Result<(), ReceiptError> {
        self.select_key(std::slice::from_ref(expected)).map(drop)
    }

    /// Returns the key in `trusted_keys` that signed the receipt.
    ///
    /// # Errors
    ///
    /// Returns [`ReceiptError::OtherKey`] if none of them did.
    pub fn select_key(&self, trusted_keys: &[PublicKey]) -> Result<PublicKey, ReceiptError> {
        if trusted_keys.contains(&self.key) {
            return Ok(self.key);
        }
        let expected =
            trusted_keys.iter().map(PublicKey::fingerprint).reduce(|left, right| format!("{left} or {right}"));
        Err(ReceiptError::OtherKey {
            issuer: self.key.fingerprint(),
            expected: expected.unwrap_or_else(|| "missing".into()),
        })
    }

    /// Checks that `original` is the module that was marked. A forged original could assign arbitrary site IDs.
    ///
    /// # Errors
    ///
    /// Returns [`ReceiptError::OtherOriginal`] if the receipt does not record its hash.
    pub fn check_original(&self, original: &[u8]) -> Result<(), ReceiptError> {
        let (given, recorded) = (ModuleHash::of(original), self.original_hash());
        if self.has_original_hash(given) { Ok(()) } else { Err(ReceiptError::OtherOriginal { given, recorded }) }
    }
}

fn build_unsigned_fields(key: &SecretKey, mark: &Mark, original: ModuleHash, marked: ModuleHash) -> ReceiptFields {
    ReceiptFields {
        version: MESSAGE_VERSION,
        message: mark.message.clone(),
        file: None,
        release: None,
        issued_at: None,
        public_key: Hex(key.public_key().0.to_bytes()),
        layout_key: Hex(*mark.layout_key.0),
        signature: Hex(mark.signature),
        original_sha256: Hex(original.0),
        marked_sha256: Hex(marked.0),
        original_parts: Box::default(),
        marked_parts: Box::default(),
        receipt_signature: Hex([0; 64]),
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Receipt").field("message", self.message()).finish_non_exhaustive()
    }
}
