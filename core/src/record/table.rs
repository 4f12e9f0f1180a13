//! Parses CSV and TSV as spreadsheets and CRMs export them: dialect sniffing, header detection and column extraction.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

use super::error::{RecipientsError, RowError};

/// Candidate separators. On a tie the earlier one is chosen, because it is less likely to occur in an ID.
const SEPARATORS: [u8; 4] = *b"\t;,|";
/// A separator that occurs in no valid list, and therefore yields one cell per row.
const UNUSED_SEPARATOR: u8 = 0x1f;
/// Appended as a last row. If it is not parsed as a row of its own, a quotation mark was left open.
const SENTINEL_ROW: &str = "\u{1e}";
/// Headings that identify a header row when nothing else indicates a table.
const COMMON_HEADINGS: [&str; 7] = ["id", "name", "email", "e-mail", "customer", "company", "recipient"];
/// Labels that spreadsheets give to summary rows.
const SUMMARY_LABELS: [&str; 14] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "count",
    "average",
    "summe",
    "gesamt",
    "ergebnis",
    "gesamtergebnis",
    "total général",
    "total general",
    "totale",
];

/// The unvalidated text of one ID, and its line number.
pub(super) struct IdCell {
    pub text: String,
    pub line: usize,
}

struct Row {
    line: usize,
    cells: Vec<String>,
}

impl Row {
    fn nonempty_cells(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    /// The cell count without trailing empty cells.
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |index| index + 1)
    }

    /// Returns the label of a summary row: its only cell with a word. A customer named Total has other text in its row.
    fn find_summary_label(&self) -> Option<&String> {
        let is_amount = |cell: &String| {
            cell.starts_with('=')
                || cell.contains(|character: char| character.is_numeric())
                    && cell.chars().filter(|character| character.is_alphabetic()).count() <= 3
        };
        let label = self.nonempty_cells().find(|cell| is_summary_label(cell))?;
        let has_number_before_label = self.nonempty_cells().next() != Some(label);
        let has_other_text = self.nonempty_cells().any(|cell| cell != label && !is_amount(cell));
        (!has_number_before_label && !has_other_text).then_some(label)
    }
}

/// Returns whether `text` is a label such as `Total`, `Total:` or `Total: 3`.
pub(super) fn is_summary_label(text: &str) -> bool {
    let label = text.split([':', '(', '\t']).next().unwrap_or_default().trim();
    SUMMARY_LABELS.contains(&label.to_lowercase().as_str())
}

/// Any text with LF line endings, parsed as a table. Empty rows are dropped.
pub(super) struct Table<'a> {
    text: &'a str,
    separator: u8,
    has_separator_directive: bool,
    rows: Vec<Row>,
    unclosed_quote_line: Option<usize>,
}

impl<'a> Table<'a> {
    pub fn parse(text: &'a str) -> Self {
        let first_line = text.lines().next().unwrap_or_default().trim_matches('"').to_ascii_lowercase();
        if let [b's', b'e', b'p', b'=', separator, ..] = *first_line.as_bytes() {
            let mut table = Self { has_separator_directive: true, ..Self::parse_with_separator(text, separator) };
            table.rows.retain(|row| row.line > 1);
            return table;
        }
        (SEPARATORS.into_iter().rev().filter(|separator| text.as_bytes().contains(separator)))
            .map(|separator| Self::parse_with_separator(text, separator))
            .max_by_key(Self::count_uniform_rows)
            .filter(|table| 2 * table.count_uniform_rows() >= table.rows.len().max(1))
            .unwrap_or_else(|| Self::parse_with_separator(text, UNUSED_SEPARATOR))
    }

    fn parse_with_separator(text: &'a str, separator: u8) -> Self {
        let input = [&strip_padding_before_quotes(text, separator)[..], b"\n", SENTINEL_ROW.as_bytes()].concat();
        let reader =
            csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(&input[..]);
        let to_row = |record: csv::StringRecord| {
            // The reported position precedes any blank lines before the row.
            let (offset, line) = record.position().map_or((0, 1), |position| (position.byte(), position.line()));
            let blank_line_count = input.iter().skip(offset as usize).take_while(|&&byte| byte == b'\n').count();
            let cells = record.iter().map(|cell| cell.trim_start_matches('\u{feff}').trim().to_owned()).collect();
            Row { line: line as usize + blank_line_count, cells }
        };
        let mut rows: Vec<Row> = reader.into_records().flatten().map(to_row).filter(|row| row.width() > 0).collect();
        let unclosed_quote_line = rows.pop().filter(|row| row.cells != [SENTINEL_ROW]).map(|row| row.line);
        Self { text, separator, has_separator_directive: false, rows, unclosed_quote_line }
    }

    /// Counts the rows that have the most frequent cell count above one.
    fn count_uniform_rows(&self) -> usize {
        let mut histogram = BTreeMap::new();
        for row in self.rows.iter().filter(|row| row.cells.len() > 1) {
            *histogram.entry(row.cells.len()).or_insert(0) += 1;
        }
        histogram.into_values().max().unwrap_or(0)
    }

    /// Prose has a space after a comma, and generated CSV does not.
    fn has_unspaced_separator(&self, line: &str) -> bool {
        line.as_bytes().array_windows().any(|&[byte, next]| byte == self.separator && next != b' ')
    }

    /// Returns whether the text is more likely a table than a plain list whose IDs contain commas.
    pub fn is_likely_table(&self, file_name: &str) -> bool {
        let Some(first_row) = self.rows.first() else { return false };
        let extension = file_name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        let lines = self.text.lines().map(str::trim).filter(|line| !line.is_empty());
        let is_quoted = |line: &str| line.len() > 1 && line.starts_with('"') && line.ends_with('"');
        let needs_quotes = |line: &str| is_quoted(line) && (line.contains([',', ';']) || line.contains("\"\""));
        let is_heading = |cell: &String| COMMON_HEADINGS.iter().any(|heading| cell.eq_ignore_ascii_case(heading));
        let has_columns = self.count_uniform_rows() > 1
            && (2 * lines.clone().filter(|line| self.has_unspaced_separator(line)).count() >= self.rows.len()
                || first_row.cells.len() > 1 && first_row.cells.iter().any(is_heading));
        self.has_separator_directive
            || matches!(extension.as_deref(), Some("csv" | "tsv"))
            || has_columns
            || lines.clone().any(needs_quotes)
            || lines.clone().all(is_quoted)
    }

    /// Returns whether the text is one line such as `a,b` or `a, b, c`, as opposed to `Acme, Inc.`.
    pub fn is_delimited_line(&self) -> bool {
        matches!(&self.rows[..], [row] if row.width() > 2 || row.width() == 2 && self.has_unspaced_separator(self.text))
    }

    /// Counts the title rows: those before the first row that is more than half as full as the fullest.
    fn count_title_rows(&self) -> usize {
        let cell_counts = self.rows.iter().map(|row| row.nonempty_cells().count());
        let max_cell_count = cell_counts.clone().max().unwrap_or(0);
        cell_counts.take_while(|cell_count| 2 * cell_count <= max_cell_count).count()
    }

    pub fn collect_headings(&self) -> Vec<String> {
        self.rows.get(self.count_title_rows()).into_iter().flat_map(Row::nonempty_cells).cloned().collect()
    }

    /// Extracts the cells of `column`, which is a heading or a number from 1.
    pub fn extract_column(&self, column: &str) -> Result<Vec<IdCell>, RecipientsError> {
        if let Some(line) = self.unclosed_quote_line {
            return Err(RowError::UnclosedQuote.at_line(line));
        }
        let max_width = self.rows.iter().map(Row::width).max().ok_or(RecipientsError::Empty)?;
        let (header, rows, column_index) = match column.trim().parse::<usize>() {
            Ok(number) if (1..=max_width).contains(&number) => (None, &self.rows[..], number - 1),
            _ => {
                let (row_index, column_index) = self.find_heading(column)?;
                (Some(&self.rows[row_index]), &self.rows[row_index + 1..], column_index)
            }
        };
        let mut cells = Vec::new();
        // Concatenated exports repeat their header.
        for row in rows.iter().filter(|row| header.is_none_or(|header| header.cells != row.cells)) {
            // In a single column, only the position distinguishes a summary from a customer named Total.
            let may_be_summary =
                max_width > 1 || rows.len() > 1 && rows.last().is_some_and(|last| last.line == row.line);
            let text = match row.find_summary_label().filter(|_| may_be_summary) {
                Some(label) => Err(RowError::SummaryRow(label.clone())),
                None => extract_id(row, column_index, header),
            };
            cells.push(IdCell { text: text.map_err(|error| error.at_line(row.line))?, line: row.line });
        }
        Ok(cells)
    }

    /// Returns the row index and the column index of the heading `column`. Title rows are searched last.
    fn find_heading(&self, column: &str) -> Result<(usize, usize), RecipientsError> {
        let (heading, title_row_count) = (normalize_heading(column), self.count_title_rows());
        for row_index in (title_row_count..self.rows.len()).chain(0..title_row_count) {
            let Row { line, cells } = &self.rows[row_index];
            let mut column_indices = (0..cells.len()).filter(|&index| normalize_heading(&cells[index]) == heading);
            match (column_indices.next(), column_indices.next()) {
                (Some(column_index), None) => return Ok((row_index, column_index)),
                (Some(_), Some(_)) => return Err(RowError::DuplicateHeading(column.into()).at_line(*line)),
                (None, _) => {}
            }
        }
        Err(RecipientsError::UnknownColumn { column: column.into(), headings: self.collect_headings() })
    }
}

/// Removes blanks between a separator and an opening quotation mark, which RFC 4180 would treat as literal text.
fn strip_padding_before_quotes(text: &str, separator: u8) -> Vec<u8> {
    let mut output = Vec::with_capacity(text.len());
    let (mut cell_start, mut is_quoted_cell, mut is_inside_quotes) = (0, false, false);
    let mut is_blank_so_far = true;
    for byte in text.bytes() {
        if byte == b'"' && is_blank_so_far {
            output.truncate(cell_start);
            is_quoted_cell = true;
        }
        output.push(byte);
        is_inside_quotes ^= byte == b'"' && is_quoted_cell;
        is_blank_so_far &= matches!(byte, b' ' | b'\t');
        if !is_inside_quotes && (byte == separator || byte == b'\n') {
            (cell_start, is_quoted_cell, is_blank_so_far) = (output.len(), false, true);
        }
    }
    output
}

fn normalize_heading(heading: &str) -> String {
    join_lines(heading).to_lowercase().nfc().collect()
}

fn join_lines(cell: &str) -> String {
    cell.trim().split('\n').map(str::trim).collect::<Vec<_>>().join(" ")
}

fn extract_id(row: &Row, column_index: usize, header: Option<&Row>) -> Result<String, RowError> {
    let cell = row.cells.get(column_index).filter(|cell| !cell.is_empty()).ok_or(RowError::EmptyCell)?;
    if header.is_some_and(|header| row.width() > header.cells.len()) {
        return Err(RowError::ExtraCells);
    }
    if header.is_some_and(|header| row.cells.len() == 1 && header.nonempty_cells().count() > 1) {
        return Err(RowError::Footnote(cell.clone()));
    }
    if cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok() {
        return Err(RowError::RoundedNumber(cell.clone()));
    }
    // Exports write ="007" so that a spreadsheet keeps the leading zeros.
    Ok(join_lines(cell.strip_prefix("=\"").and_then(|quoted| quoted.strip_suffix('"')).unwrap_or(cell)))
}
