//! Parses a recipient list: plain text with one ID per line, or one column of a table.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::fmt;

use wasmtint_engine::format::MessageInputError;

use super::error::{RecipientsError, RowError};
use super::key_file::is_key_file;
use super::table::{IdCell, Table, is_summary_label};
use crate::Message;
use crate::input::decode_utf8;

/// A repeated occurrence of a recipient.
#[derive(Clone, Debug, serde::Serialize)]
pub struct DuplicateRecipient {
    /// The recipient's ID.
    pub message: Message,
    /// The line number of the repetition.
    pub line: usize,
    /// The line number of the first occurrence.
    pub first_line: usize,
}

impl fmt::Display for DuplicateRecipient {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { message, line, first_line } = self;
        write!(formatter, "line {line} is a duplicate of line {first_line}, so \"{}\" gets one copy", message.as_str())
    }
}

/// A parsed recipient list.
#[derive(Debug)]
pub struct Recipients {
    pub(crate) ids: Vec<Message>,
    pub(crate) duplicates: Vec<DuplicateRecipient>,
    /// The decoded file with LF line endings. No copy may contain it.
    pub(crate) source_text: String,
}

impl Recipients {
    /// Parses a plain list or, if `column` is a heading or a number from 1, a CSV or TSV table. Only the extension of
    /// `file_name` is used. Blank lines, line endings and whitespace around an ID are ignored.
    ///
    /// ```
    /// # use wasmtint_core::record::Recipients;
    /// let table = b"Company;ID\r\n\"Acme; Ltd\";1001\r\n";
    /// assert_eq!(Recipients::read(table, "export.csv", Some("id"))?.ids()[0].as_str(), "1001");
    /// assert!(Recipients::read(table, "export.csv", None).is_err());
    /// # Ok::<(), wasmtint_core::record::RecipientsError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns an error if the file is empty, has another format, is a table and `column` is `None`, or has a line that
    /// does not contain exactly one unambiguous ID.
    pub fn read(file: &[u8], file_name: &str, column: Option<&str>) -> Result<Self, RecipientsError> {
        let source_text = decode_text(file)?.replace("\r\n", "\n").replace('\r', "\n");
        if let Some(format) = detect_markup_format(&source_text) {
            return Err(RecipientsError::Document(format));
        }
        if source_text.contains("-----") && is_key_file(source_text.as_bytes()) {
            return Err(RecipientsError::Key);
        }
        let table = Table::parse(&source_text);
        let cells = match column {
            Some(column) => table.extract_column(column)?,
            None if table.is_likely_table(file_name) => {
                return Err(RecipientsError::ColumnRequired { headings: table.collect_headings() });
            }
            None => split_plain_list(&source_text, &table)?,
        };
        Self::from_cells(cells, source_text)
    }

    /// The distinct IDs, in file order. There is at least one.
    pub fn ids(&self) -> &[Message] {
        &self.ids
    }

    /// The lines that were skipped because they repeat an ID.
    pub fn duplicates(&self) -> &[DuplicateRecipient] {
        &self.duplicates
    }

    fn from_cells(cells: Vec<IdCell>, source_text: String) -> Result<Self, RecipientsError> {
        let (mut ids, mut duplicates) = (Vec::new(), Vec::new());
        let mut ids_by_skeleton: HashMap<String, Vec<(Message, usize)>> = HashMap::new();
        for IdCell { text, line } in cells {
            let Some(id) = parse_id(&text).map_err(|error| error.at_line(line))? else { continue };
            let visible_id = strip_invisible(id.as_str());
            let similar_ids = ids_by_skeleton.entry(unicode_security::skeleton(&visible_id).collect()).or_default();
            match similar_ids.iter().find(|(other, _)| is_confusable(&strip_invisible(other.as_str()), &visible_id)) {
                Some(&(ref first_id, first_line)) if *first_id == id => {
                    duplicates.push(DuplicateRecipient { message: id, line, first_line });
                }
                Some(&(_, first_line)) => return Err(RecipientsError::Confusable { first_line, line, id }),
                None => {
                    similar_ids.push((id.clone(), line));
                    ids.push(id);
                }
            }
        }
        if ids.is_empty() { Err(RecipientsError::Empty) } else { Ok(Self { ids, duplicates, source_text }) }
    }
}

fn split_plain_list(source_text: &str, table: &Table<'_>) -> Result<Vec<IdCell>, RecipientsError> {
    let lines = source_text.lines().map(str::trim).zip(1..).filter(|(text, _)| !text.is_empty());
    let cells: Vec<_> = lines.map(|(text, line)| IdCell { text: text.into(), line }).collect();
    if let Some(cell) = cells.iter().find(|cell| cell.text.ends_with([',', ';'])) {
        return Err(RowError::TrailingSeparator(cell.text.clone()).at_line(cell.line));
    }
    match &cells[..] {
        [cell] if table.is_delimited_line() => Err(RowError::SeveralRecipients(cell.text.clone()).at_line(cell.line)),
        [_, .., last] if is_summary_label(&last.text) => {
            Err(RowError::SummaryRow(last.text.clone()).at_line(last.line))
        }
        _ => Ok(cells),
    }
}

/// Returns `None` if `text` is blank.
fn parse_id(text: &str) -> Result<Option<Message>, RowError> {
    if count_email_addresses(text) > 1 {
        return Err(RowError::SeveralRecipients(format!("{text:.80}")));
    }
    let id = match Message::from_user_input(text) {
        Ok(id) => id,
        Err(MessageInputError::Empty) => return Ok(None),
        Err(MessageInputError::TooLong(error)) => return Err(error.into()),
    };
    match id.as_str().chars().find(|&character| character.is_control() && character != '\t') {
        Some(character) => Err(RowError::ControlCharacter(character)),
        None => Ok(Some(id)),
    }
}

/// Counts distinct addresses, because mail clients write one recipient as `a@example.com <a@example.com>`.
fn count_email_addresses(text: &str) -> usize {
    let tokens = text.split(|character: char| character.is_whitespace() || ",;|<>()\"'".contains(character));
    let is_address =
        |token: &&str| token.split_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty());
    tokens.filter(is_address).collect::<BTreeSet<_>>().len()
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark, which Excel saves as "Unicode text".
fn decode_text(file: &[u8]) -> Result<Cow<'_, str>, RecipientsError> {
    if file.starts_with(b"PK\x03\x04") || file.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(RecipientsError::Document("a workbook or an archive"));
    }
    match encoding_rs::UTF_8.decode(file) {
        (decoded, _, false) => Ok(decoded),
        _ => Ok(decode_utf8(file)?.into()),
    }
}

/// Returns the name of the document format of `text`, if its markup would otherwise be parsed as IDs.
fn detect_markup_format(text: &str) -> Option<&'static str> {
    let text = text.trim_start();
    let mut json_values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let is_json = text.starts_with(['[', '{'])
        && (text.lines().next().is_some_and(|line| line.trim_end().len() == 1 || line.starts_with("{\""))
            || json_values.all(|value| value.is_ok()));
    let has_prefix = |prefix: &str| text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    if is_json {
        Some("JSON")
    } else if has_prefix("{\\rtf") {
        Some("rich text (RTF)")
    } else {
        ["<?xml", "<!doctype", "<html"].into_iter().any(has_prefix).then_some("XML or HTML")
    }
}

/// Removes default-ignorable code points, and collapses whitespace to single spaces.
fn strip_invisible(id: &str) -> String {
    let is_invisible = |character: char| {
        matches!(character, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180b}'..='\u{180f}')
            || matches!(character, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
            || matches!(character, '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}')
    };
    id.replace(is_invisible, "").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns whether two IDs with the same UTS #39 skeleton are indistinguishable. The skeleton also maps `1` to `l` and
/// `0` to `O`, which IDs use as distinct characters, so a difference only in ASCII counts as visible.
fn is_confusable(left: &str, right: &str) -> bool {
    let filter_non_ascii = |id| str::chars(id).filter(|character| !character.is_ascii());
    left == right || !filter_non_ascii(left).eq(filter_non_ascii(right))
}
