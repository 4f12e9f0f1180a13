//! A character-frequency heuristic for scripts that contain a module in a custom encoding.

use std::ops::Range;

use memchr::memmem;

/// Minimum length of a suspicious string. A module that can carry a mark is larger, even when compressed.
const MIN_STRING_BYTES: usize = 1500;

/// These characters exceed one eighth of code, prose, lists and source maps, but not of encoded data.
const PUNCTUATION: &[u8] = b" ,._()\"'\\|";

/// Encoded data uses at least this many ASCII characters. Tables of numbers or escapes, and non-Latin text, use fewer.
const MIN_ALPHABET_SIZE: usize = 36;

/// Whether `script` uses WebAssembly and has a long string of encoded data outside `identified_ranges`.
pub(crate) fn may_contain_encoded_module(script: &[u8], identified_ranges: &[Range<usize>]) -> bool {
    if memmem::find(script, b"WebAssembly").is_none() {
        return false;
    }
    let mut is_block_identified = vec![false; script.len() / MIN_STRING_BYTES + 2];
    for range in identified_ranges {
        is_block_identified[range.start / MIN_STRING_BYTES..range.end.div_ceil(MIN_STRING_BYTES)].fill(true);
    }
    let build_histogram = |range: Range<usize>| {
        let is_identified = is_block_identified[range.start.midpoint(range.end) / MIN_STRING_BYTES];
        (!is_identified).then(|| ByteHistogram::new(&script[range]))
    };
    let mut literals = ["\"", "'", "`", "\\\""].into_iter().flat_map(|quote| find_long_literals(script, quote));
    // A string that is split into short literals is still detected if its characters are uniformly distributed.
    let mut blocks = (MIN_STRING_BYTES..script.len()).step_by(MIN_STRING_BYTES).map(|end| end - MIN_STRING_BYTES..end);
    literals.any(|range| build_histogram(range).is_some_and(|histogram| histogram.is_encoded_data()))
        || blocks.any(|range| {
            build_histogram(range).is_some_and(|histogram| histogram.is_encoded_data() && histogram.is_uniform())
        })
}

/// Returns the long ranges between consecutive quotes that are in expression position. The other ranges between quotes
/// are code between two literals.
fn find_long_literals<'a>(script: &'a [u8], quote: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let mut start = None;
    let is_unescaped =
        |&offset: &usize| script[..offset].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0;
    memmem::find_iter(script, quote).filter(is_unescaped).filter_map(move |end| {
        let range = start.replace(end + quote.len())?..end;
        if range.len() < MIN_STRING_BYTES {
            return None;
        }
        let preceding = script[..range.start - quote.len()].trim_ascii_end();
        let can_open = [&b"return"[..], b"default", b"raw"].iter().any(|keyword| preceding.ends_with(keyword))
            || preceding.last().is_some_and(|byte| b"=(,[:+>?".contains(byte));
        let can_close = script.get(end + quote.len()).is_none_or(|byte| b";,)]}.+ \r\n\\".contains(byte));
        (can_open && can_close).then_some(range)
    })
}

struct ByteHistogram {
    counts: [usize; 256],
    total_count: usize,
}

impl ByteHistogram {
    fn new(bytes: &[u8]) -> Self {
        let mut counts = [0; 256];
        bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
        Self { counts, total_count: bytes.len() }
    }

    fn compute_percentage(&self, is_in_class: impl Fn(&u8) -> bool) -> f64 {
        let count: usize = (0..128).filter(is_in_class).map(|byte| self.counts[usize::from(byte)]).sum();
        100.0 * count as f64 / self.total_count as f64
    }

    fn is_encoded_data(&self) -> bool {
        let alphabet_size = self.counts[..128].iter().filter(|&&count| count > 0).count();
        alphabet_size >= 16 && self.compute_percentage(u8::is_ascii_hexdigit) > 99.0
            || alphabet_size >= MIN_ALPHABET_SIZE
                && self.compute_percentage(u8::is_ascii_digit) > 1.5
                && self.compute_percentage(|byte| PUNCTUATION.contains(byte)) < 12.5
    }

    /// Excludes dense lists of identifiers, which are mostly in one letter case.
    fn is_uniform(&self) -> bool {
        let case_percentages = 22.0..48.0;
        case_percentages.contains(&self.compute_percentage(u8::is_ascii_lowercase))
            && case_percentages.contains(&self.compute_percentage(u8::is_ascii_uppercase))
            && self.compute_percentage(u8::is_ascii_digit) > 8.0
            && self.compute_percentage(|byte| b"_=.,".contains(byte)) < 6.0
    }
}
