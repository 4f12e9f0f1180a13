//! Detects a list of recipients, as opposed to a mention of one or a coincidence.
//!
//! An ID counts only as a whole field: between delimiters such as line breaks, commas or quotation marks. A list is a
//! cluster of such fields that covers enough distinct IDs. Short and numeric IDs occur in any package, so a list of
//! those is recognized only by the rows or the whole text of its file.

use foldhash::{HashMap, HashSet};
use memchr::memmem;

use super::values::BloomFilter;
use crate::input::strip_bom;
use crate::record::{Ledger, Recipients};

/// The minimum length of a pattern, and the length of the prefix by which patterns are indexed.
const PREFIX_BYTES: usize = 4;
const MAX_PATTERN_BYTES: usize = 255;
/// Shorter strings without a letter occur in ordinary numeric tables.
const MIN_NUMERIC_PATTERN_BYTES: usize = 9;
/// A shorter list file, such as `1\n2`, could equal an unrelated file.
const MIN_LIST_BYTES: usize = 8;
/// The maximum distance between consecutive matches of one cluster.
const MAX_GAP_BYTES: usize = 512;
/// A cluster is a list if it has half of a source's patterns, clamped to this range, or all of a smaller source.
const MIN_CLUSTER_SIZE: usize = 3;
const MAX_CLUSTER_SIZE: usize = 20;

/// Patterns are counted separately for the IDs of the list, the rows of its file, and the IDs of the ledger.
const SOURCE_COUNT: usize = 3;

pub(super) struct RecipientMatcher {
    /// For each pattern, which sources have it.
    patterns: HashMap<Box<[u8]>, [bool; SOURCE_COUNT]>,
    lengths_by_prefix: HashMap<[u8; PREFIX_BYTES], Vec<usize>>,
    prefix_filter: BloomFilter,
    /// For each source, the size of a cluster that is a list.
    thresholds: [usize; SOURCE_COUNT],
    /// The trimmed list file with LF and with CRLF line endings, if it has several recipients.
    list_texts: Vec<Vec<u8>>,
}

impl RecipientMatcher {
    pub fn new(ledger: &Ledger, recipients: Option<&Recipients>) -> Self {
        let recipients = recipients.filter(|recipients| recipients.ids.len() > 1);
        let list_text = recipients.map_or("", |recipients| recipients.source_text.trim());
        let sources: [Vec<&str>; SOURCE_COUNT] = [
            recipients.iter().flat_map(|recipients| &recipients.ids).map(|id| id.as_str()).collect(),
            list_text.lines().map(str::trim).collect(),
            ledger.lines.iter().map(|line| line.fields.message.as_str()).collect(),
        ];
        let mut patterns: HashMap<Box<[u8]>, [bool; SOURCE_COUNT]> = HashMap::default();
        let mut thresholds = [usize::MAX; SOURCE_COUNT];
        for (source_index, source) in sources.into_iter().enumerate() {
            let mut pattern_count = 0_usize;
            for pattern in source.into_iter().map(str::as_bytes).filter(|pattern| is_distinctive(pattern)) {
                let is_in_source = &mut patterns.entry(pattern.into()).or_default()[source_index];
                pattern_count += usize::from(!std::mem::replace(is_in_source, true));
            }
            if pattern_count > 1 {
                thresholds[source_index] =
                    pattern_count.div_ceil(2).clamp(MIN_CLUSTER_SIZE, MAX_CLUSTER_SIZE).min(pattern_count);
            }
        }
        patterns.retain(|_, sources| {
            sources.iter().zip(thresholds).any(|(&has, threshold)| has && threshold != usize::MAX)
        });

        let mut lengths_by_prefix: HashMap<_, Vec<usize>> = HashMap::default();
        let mut prefix_filter = BloomFilter::with_capacity(patterns.len());
        for pattern in patterns.keys() {
            let prefix = *pattern.first_chunk().expect("shorter patterns are not distinctive");
            prefix_filter.insert(u32::from_le_bytes(prefix).into());
            let lengths = lengths_by_prefix.entry(prefix).or_default();
            if !lengths.contains(&pattern.len()) {
                lengths.push(pattern.len());
            }
        }
        let list_texts = [list_text.into(), list_text.replace('\n', "\r\n").into_bytes()];
        let list_texts = list_texts.into_iter().filter(|_| list_text.len() >= MIN_LIST_BYTES).collect();
        Self { patterns, lengths_by_prefix, prefix_filter, thresholds, list_texts }
    }

    pub fn is_match(&self, bytes: &[u8]) -> bool {
        self.contains_list_file(bytes) || !self.patterns.is_empty() && self.contains_cluster(bytes)
    }

    /// A compiler concatenates string constants without delimiters, so the file may be a substring. A list without
    /// letters must be the whole stream.
    fn contains_list_file(&self, bytes: &[u8]) -> bool {
        self.list_texts.iter().filter(|text| text.len() <= bytes.len()).any(|text| {
            if has_letter(text) {
                memmem::find(bytes, text).is_some()
            } else {
                strip_bom(bytes).trim_ascii() == &text[..]
            }
        })
    }

    fn contains_cluster(&self, bytes: &[u8]) -> bool {
        let mut cluster: HashSet<&[u8]> = HashSet::default();
        let (mut cluster_end, mut counts) = (0, [0; SOURCE_COUNT]);
        for (start, prefix) in bytes.array_windows::<PREFIX_BYTES>().enumerate() {
            if !self.prefix_filter.may_contain(u32::from_le_bytes(*prefix).into()) {
                continue;
            }
            for length in
                self.lengths_by_prefix.get(prefix).filter(|_| is_field_start(&bytes[..start])).into_iter().flatten()
            {
                let Some((field, rest)) = bytes[start..].split_at_checked(*length) else { continue };
                let Some(sources) = is_field_end(rest).then(|| self.patterns.get(field)).flatten() else { continue };
                if start > cluster_end + MAX_GAP_BYTES {
                    (cluster, counts) = Default::default();
                }
                cluster_end = start + length;
                if cluster.insert(field) {
                    counts = std::array::from_fn(|index| counts[index] + usize::from(sources[index]));
                    if counts.iter().zip(&self.thresholds).any(|(count, threshold)| count >= threshold) {
                        return true;
                    }
                }
            }
        }
        false
    }
}

fn is_distinctive(pattern: &[u8]) -> bool {
    let min_length = if has_letter(pattern) { PREFIX_BYTES } else { MIN_NUMERIC_PATTERN_BYTES };
    (min_length..=MAX_PATTERN_BYTES).contains(&pattern.len())
}

fn has_letter(text: &[u8]) -> bool {
    text.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii())
}

fn is_delimiter(byte: u8) -> bool {
    byte.is_ascii_control() || b",;|\"'`<>[]=:".contains(&byte)
}

/// Accepts padding, a comment marker or a list bullet between the delimiter and the field.
fn is_field_start(before: &[u8]) -> bool {
    let is_padded = before.ends_with(b" ");
    match strip_bom(before).iter().rev().find(|&&byte| byte != b' ') {
        Some(b'#') | None => true,
        Some(byte) => is_delimiter(*byte) || is_padded && b"-*/".contains(byte),
    }
}

fn is_field_end(after: &[u8]) -> bool {
    after.iter().find(|&&byte| byte != b' ').is_none_or(|&byte| is_delimiter(byte))
}
