//! Parses a ledger: an append-only JSON Lines file of receipts, whose last line a crash may have torn.

use std::fmt;
use std::io::{self, BufRead, Read};

use wasmtint_engine::format::ModuleHash;

use super::MAX_RECORD_BYTES;
use super::error::ReceiptError;
use super::fields::ReceiptFields;
use super::receipt::Receipt;
use crate::input::{TextError, decode_utf8, strip_bom};
use crate::remedy::{Action, Advice, Remedy};

/// The next writer appends this to a torn last line, which distinguishes that line from a corrupt receipt.
const TORN_LINE_SUFFIX: &str = " (interrupted)";

/// A file with more invalid lines than this before its first receipt is not a ledger.
const MAX_LEADING_INVALID_LINES: usize = 1000;

/// An error that makes a whole ledger unusable.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    /// The reader failed.
    #[error(transparent)]
    Read(#[from] io::Error),
    /// The line with this number exceeds [`MAX_RECORD_BYTES`].
    #[error(
        "line {0} exceeds the limit of {MAX_RECORD_BYTES} bytes. A ledger has one receipt per line, and its lines end \
         in LF or CRLF"
    )]
    LineTooLong(usize),
    /// No line is a valid receipt. The value is the first invalid line.
    #[error(
        "no line of the ledger is a valid receipt. A ledger is UTF-8, with one receipt per line and LF or CRLF line \
         endings. At {0}"
    )]
    Unusable(InvalidLine),
    /// The ledger has no receipt to trace against.
    #[error("the ledger is empty: it contains no receipts")]
    Empty,
    /// No line has an expected `public_key`. The value is the fingerprint of the first line's key.
    #[error("no receipt in the ledger is signed by an expected key. The first receipt has the key {0}")]
    OtherKey(String),
    /// No line records the original with this hash.
    #[error("no receipt in the ledger records an original with SHA-256 {0}. Pass the exact release that was marked")]
    OtherOriginal(ModuleHash),
}

impl Advice for LedgerError {
    fn remedies(&self) -> Vec<Remedy> {
        match self {
            Self::Empty => vec![Remedy::new("issue copies and record them", Action::Stamp)],
            Self::OtherKey(_) => vec![Remedy::new("test the marks of that key", Action::PublicKey)],
            _ => Vec::new(),
        }
    }
}

/// A ledger line that is not a valid receipt.
#[derive(Clone, Debug)]
pub struct InvalidLine {
    /// The line number, from 1.
    pub line_number: usize,
    /// The cause.
    pub error: ReceiptError,
}

impl InvalidLine {
    /// Returns whether this is the torn last line of an interrupted write, for which no copy was written. Any other
    /// invalid line stands for a mark that cannot be tested.
    pub fn is_torn(&self) -> bool {
        matches!(self.error, ReceiptError::Interrupted)
    }
}

impl fmt::Display for InvalidLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "line {}: {}", self.line_number, self.error)
    }
}

/// A ledger line that is syntactically a receipt. Its signatures have not been verified.
pub struct LedgerLine {
    /// The line number, from 1.
    pub number: usize,
    pub(crate) fields: ReceiptFields,
}

impl LedgerLine {
    /// Verifies the line's signatures.
    ///
    /// # Errors
    ///
    /// Returns [`ReceiptError::Signature`], with the line number, if either is invalid.
    pub fn authenticate(&self) -> Result<Receipt, InvalidLine> {
        Receipt::authenticate(&self.fields).map_err(|error| InvalidLine { line_number: self.number, error })
    }
}

/// An iterator over the non-blank lines of a ledger. Stop at the first [`LedgerError`].
pub struct LedgerLines<R> {
    reader: R,
    line_number: usize,
    buffer: Vec<u8>,
    /// Whether `buffer` contains a line that was read ahead and not yet returned.
    has_lookahead: bool,
}

impl<R: BufRead> Iterator for LedgerLines<R> {
    type Item = Result<Result<LedgerLine, InvalidLine>, LedgerError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.parse_next_line().transpose()
    }
}

impl<R: BufRead> LedgerLines<R> {
    fn parse_next_line(&mut self) -> Result<Option<Result<LedgerLine, InvalidLine>>, LedgerError> {
        while std::mem::take(&mut self.has_lookahead) || self.fill_buffer()? {
            let (number, line) = (self.line_number, strip_bom(&self.buffer).trim_ascii_end());
            let error = match ReceiptFields::parse(line) {
                Err(_) if line.ends_with(TORN_LINE_SUFFIX.as_bytes()) => continue,
                Ok(fields) => return Ok(Some(Ok(LedgerLine { number, fields }))),
                Err(_) if is_torn_write(&self.buffer) => ReceiptError::Interrupted,
                // Truncation inside a multi-byte character is not an encoding error.
                Err(ReceiptError::Truncated) => ReceiptError::Truncated,
                Err(_) if decode_utf8(line).is_err() => TextError(number).into(),
                Err(error) => error,
            };
            if matches!(error, ReceiptError::Truncated) && identifies_message_mark(line) {
                let prefix = line.to_vec();
                self.has_lookahead = self.fill_buffer()?;
                if self.has_lookahead && self.buffer.starts_with(&prefix) {
                    continue;
                }
            }
            return Ok(Some(Err(InvalidLine { line_number: number, error })));
        }
        Ok(None)
    }

    /// Reads the next non-blank line into `buffer`. Returns `false` at the end of the input.
    fn fill_buffer(&mut self) -> Result<bool, LedgerError> {
        loop {
            self.buffer.clear();
            self.line_number += 1;
            match self.reader.by_ref().take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', &mut self.buffer)? {
                0 => return Ok(false),
                length if length > MAX_RECORD_BYTES => return Err(LedgerError::LineTooLong(self.line_number)),
                _ if strip_bom(&self.buffer).trim_ascii().is_empty() => {}
                _ => return Ok(true),
            }
        }
    }
}

/// Returns whether `line` is an unterminated prefix of a receipt. After a power failure, zeros may replace the rest.
fn is_torn_write(line: &[u8]) -> bool {
    let written = &line[..line.iter().rposition(|&byte| byte != 0).map_or(0, |offset| offset + 1)];
    !line.ends_with(b"\n")
        && (written.is_empty() || matches!(ReceiptFields::parse(written), Err(ReceiptError::Truncated)))
}

/// Returns whether a truncated version 1 line includes its whole `message`. Version 0.1 resumed by writing the complete
/// line after the torn one, so such a pair loses no receipt.
fn identifies_message_mark(prefix: &[u8]) -> bool {
    prefix.starts_with(br#"{"version":1,"message":""#) && memchr::memmem::find(prefix, br#"",""#).is_some()
}

/// A parsed ledger. Signatures are verified lazily, so that a long ledger loads quickly.
#[derive(Default)]
pub struct Ledger {
    pub(crate) lines: Vec<LedgerLine>,
    pub(crate) invalid_lines: Vec<InvalidLine>,
}

impl Ledger {
    /// Parses every line. Invalid lines are skipped, and listed in [`Ledger::invalid_lines`].
    ///
    /// # Errors
    ///
    /// Returns an error if `reader` fails, if a line exceeds [`MAX_RECORD_BYTES`], or if the input is not a ledger.
    pub fn read(reader: impl BufRead) -> Result<Self, LedgerError> {
        let mut ledger = Self::default();
        for line in Self::read_lines(reader) {
            match line? {
                Ok(line) => ledger.lines.push(line),
                Err(invalid_line) => ledger.invalid_lines.push(invalid_line),
            }
            if ledger.lines.is_empty() && ledger.invalid_lines.len() > MAX_LEADING_INVALID_LINES {
                break;
            }
        }
        let is_truncated =
            |line: &InvalidLine| matches!(line.error, ReceiptError::Truncated | ReceiptError::Interrupted);
        match ledger.invalid_lines.iter().find(|line| !is_truncated(line)) {
            Some(invalid_line) if ledger.lines.is_empty() => Err(LedgerError::Unusable(invalid_line.clone())),
            _ => Ok(ledger),
        }
    }

    /// Parses a ledger as a stream, in constant memory.
    pub fn read_lines<R: BufRead>(reader: R) -> LedgerLines<R> {
        LedgerLines { reader, line_number: 0, buffer: Vec::new(), has_lookahead: false }
    }

    /// Returns the text to write before the first appended line, if the file does not end with a line feed.
    pub fn build_line_terminator(&self) -> String {
        let is_torn = self.invalid_lines.last().is_some_and(InvalidLine::is_torn);
        format!("{}\n", if is_torn { TORN_LINE_SUFFIX } else { "" })
    }

    /// Returns whether no line is syntactically a receipt.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The lines that could not be parsed.
    pub fn invalid_lines(&self) -> &[InvalidLine] {
        &self.invalid_lines
    }
}
