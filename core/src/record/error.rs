//! Errors from parsing keys, receipts and recipient lists.

use wasmtint_engine::format::{Message, MessageError, ModuleHash};

use crate::input::TextError;
use crate::remedy::{Action, Advice, Remedy};

/// An error from parsing a key file. No message quotes the file's contents.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The file contains only whitespace.
    #[error("the key file is empty. Restore it from a backup")]
    Empty,
    /// The file is UTF-16 text.
    #[error("the key file is UTF-16. Save it as UTF-8")]
    Utf16,
    /// The file has none of the supported formats.
    #[error("not a key file: expected a PEM, DER or OpenSSH key")]
    NotAKey,
    /// A secret key was expected.
    #[error("expected a secret key, but found a public key. The secret key is usually the file without .pub")]
    PublicForSecret,
    /// A public key was expected.
    #[error("expected a public key, but found a secret key. Pass the .pub file, and keep the secret key private")]
    SecretForPublic,
    /// The key uses the named algorithm.
    #[error("the key's algorithm is {0}, but only Ed25519 is supported")]
    Algorithm(&'static str),
    /// The key is truncated or corrupt.
    #[error("the key is truncated or corrupt. Copy the whole file again, or restore it from a backup")]
    Malformed,
    /// The key is encrypted, and no passphrase was passed.
    #[error("the key is encrypted, and needs a passphrase")]
    PassphraseNeeded,
    /// Decryption failed.
    #[error("cannot decrypt the key: the passphrase is wrong, or the key is corrupt")]
    WrongPassphrase,
    /// The cipher is obsolete, or key derivation would take minutes or gigabytes.
    #[error(
        "the key's cipher is obsolete, or its key derivation is too expensive. Encrypt it again with \
         `openssl pkey -aes256` or `ssh-keygen -p`"
    )]
    Encryption,
    /// The key needs the `protected-keys` feature.
    #[error("OpenSSH and encrypted secret keys are not supported in this build. Pass an unencrypted PEM key")]
    Unsupported,
}

impl Advice for KeyError {
    fn remedies(&self) -> Vec<Remedy> {
        let needs_new_key = matches!(self, Self::Empty | Self::NotAKey | Self::Algorithm(_));
        needs_new_key.then(|| Remedy::new("generate a new key", Action::Keygen)).into_iter().collect()
    }
}

/// An error from parsing or verifying a receipt.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReceiptError {
    /// The file contains only whitespace.
    #[error("the receipt file is empty. Obtain the receipt again")]
    Empty,
    /// The file is not UTF-8.
    #[error("not a receipt: {0}")]
    Text(#[from] TextError),
    /// The text does not start with a JSON object.
    #[error("not a receipt: expected one JSON object, with no text, comment or array around it")]
    NotAReceipt,
    /// The JSON ends early.
    #[error("the receipt is truncated. Obtain it again")]
    Truncated,
    /// The last line of a ledger ends early, and has no line terminator.
    #[error("the line is incomplete, because a write was interrupted")]
    Interrupted,
    /// The JSON is invalid, or a field is missing or has the wrong type.
    #[error("the receipt is malformed: {0}. Obtain it again")]
    Malformed(String),
    /// The input contains more than one receipt.
    #[error("expected one receipt, but found several. A ledger has one receipt per line")]
    Several,
    /// The `version` field has an unknown value.
    #[error("the receipt has version {0}, but only versions 1 and 2 are supported. Update wasmtint")]
    Version(u64),
    /// A signature does not verify under the receipt's own key.
    #[error("the receipt's signature is not valid: the receipt is corrupt, edited or forged. Obtain it again")]
    Signature,
    /// The signatures verify, but the signer is not an expected key.
    #[error(
        "the receipt is validly signed by the key {issuer}, but the expected key is {expected}. Check that the \
         receipt and the key both come from the owner"
    )]
    OtherKey {
        /// The fingerprint of the signer.
        issuer: String,
        /// The fingerprints of the expected keys.
        expected: String,
    },
    /// The original does not have a hash that the receipt records.
    #[error(
        "the original has SHA-256 {given}, but the receipt records {recorded}. Pass the exact release that was marked"
    )]
    OtherOriginal {
        /// The hash of the original that was passed.
        given: ModuleHash,
        /// The receipt's `original_sha256`.
        recorded: ModuleHash,
    },
}

impl Advice for ReceiptError {
    fn remedies(&self) -> Vec<Remedy> {
        matches!(self, Self::Several).then(|| Remedy::new("test all of them", Action::Trace)).into_iter().collect()
    }
}

/// An error from parsing a recipient list. Line numbers start at 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum RecipientsError {
    /// The file is neither UTF-8 nor UTF-16.
    #[error(transparent)]
    Text(#[from] TextError),
    /// The file contains no ID.
    #[error("the recipient list is empty. Write one recipient per line")]
    Empty,
    /// The file is a key, whose lines must not become IDs and file names.
    #[error("expected a recipient list, but found a key. Pass a text file with one recipient per line")]
    Key,
    /// The file has the named format, whose markup would become IDs.
    #[error("expected a recipient list, but found {0}. Save it as CSV, or as plain text with one recipient per line")]
    Document(&'static str),
    /// The file is a table, and no column was selected.
    #[error("{}", match &headings[..] {
        [heading] => format!("the list is a table with one column, and its first row, {heading:?}, may be a header"),
        _ => format!("the list is a table. Select one of its columns: {}", format_headings(headings)),
    })]
    ColumnRequired { headings: Vec<String> },
    /// The table does not have the selected column.
    #[error("the table has no column {column:?}. Its columns are {}", format_headings(headings))]
    UnknownColumn { column: String, headings: Vec<String> },
    /// A line or row does not contain exactly one unambiguous ID.
    #[error("line {line}: {error}")]
    Row { line: usize, error: RowError },
    /// Two IDs differ, but are visually confusable, so a verdict on either would be ambiguous.
    #[error(
        "lines {first_line} and {line} look identical, but differ in whitespace, invisible characters or letters of \
         another script: line {line} is \"{}\". Delete one, or make them visibly different",
        id.as_str().escape_default()
    )]
    Confusable { first_line: usize, line: usize, id: Message },
}

/// The reason why one line or row of a recipient list is rejected.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RowError {
    /// A quoted cell extends to the end of the file.
    #[error("a quotation mark is never closed. Close it")]
    UnclosedQuote,
    /// The selected heading occurs twice.
    #[error("two columns have the heading {0:?}. Rename one")]
    DuplicateHeading(String),
    /// The ID cell is empty or missing.
    #[error("the selected column is empty. Fill it in, or delete the row")]
    EmptyCell,
    /// The row has more cells than the header.
    #[error("the row has more cells than the header. Quote each cell that contains the separator")]
    ExtraCells,
    /// The row has one cell, and the header has several.
    #[error("the row has only the cell {0:?}, like a footnote. Delete it, or fill in its other cells")]
    Footnote(String),
    /// The row is a spreadsheet's total or subtotal.
    #[error(
        "{0:?} looks like a spreadsheet's summary row. Delete it. If it is a recipient, add a cell with text to its \
         row or, in a one-column list, move it up"
    )]
    SummaryRow(String),
    /// The ID is in scientific notation.
    #[error("the spreadsheet has rounded the ID to {0}. Format the column as text, and export it again")]
    RoundedNumber(String),
    /// The ID is itself a list.
    #[error("{0:?} looks like several recipients. Write one recipient per line")]
    SeveralRecipients(String),
    /// A line of a plain list ends with a comma or a semicolon.
    #[error("{0:?} ends with a separator. Remove it")]
    TrailingSeparator(String),
    /// The ID contains a control character other than a tab.
    #[error("the ID contains the control character {0:?}. Remove it, or save the list as UTF-8 text")]
    ControlCharacter(char),
    /// The ID exceeds the maximum length of a message.
    #[error("{0}")]
    TooLong(String),
}

impl From<MessageError> for RowError {
    fn from(error: MessageError) -> Self {
        Self::TooLong(error.to_string())
    }
}

impl RowError {
    pub(super) fn at_line(self, line: usize) -> RecipientsError {
        RecipientsError::Row { line, error: self }
    }
}

impl Advice for RecipientsError {
    fn remedies(&self) -> Vec<Remedy> {
        let Self::ColumnRequired { headings } = self else { return Vec::new() };
        vec![
            Remedy::new("read the IDs under a header", Action::Column(headings.first().cloned().unwrap_or_default())),
            Remedy::new("read the first column of a file with no header", Action::Column("1".into())),
        ]
    }
}

fn format_headings(headings: &[String]) -> String {
    headings.iter().take(40).map(|heading| format!("\"{heading:.60}\"")).collect::<Vec<_>>().join(", ")
}
