//! Multi-pattern search for random byte strings: q-gram sampling, with a one-hash Bloom filter before a hash table.

use foldhash::HashMap;

use super::SecretKind;

/// Values are searched for in pieces of this length, so that one that is split across two lines is still found.
pub(super) const PATTERN_BYTES: usize = 16;
const GRAM_BYTES: usize = 8;
/// Any occurrence of a pattern contains a gram at a multiple of this offset.
const MAX_STRIDE: usize = PATTERN_BYTES - GRAM_BYTES + 1;
/// A longer stride needs more grams per pattern. The stride shrinks so that the table stays near this size.
const TARGET_GRAM_COUNT: usize = 1 << 14;
/// Lookup tables have fewer distinct differences between adjacent bytes. Random patterns have about 14.
const MIN_DISTINCT_DELTAS: usize = 6;

/// A set of 64-bit keys with false positives, for rejecting most offsets without a hash table lookup.
pub(super) struct BloomFilter {
    words: Vec<u64>,
    shift: u32,
}

impl BloomFilter {
    pub fn with_capacity(key_count: usize) -> Self {
        let bit_count = (32 * key_count).next_power_of_two().max(1 << 14);
        Self { words: vec![0; bit_count / 64], shift: u64::BITS - bit_count.ilog2() }
    }

    pub fn insert(&mut self, key: u64) {
        let index = self.hash(key);
        self.words[index / 64] |= 1 << (index % 64);
    }

    #[inline]
    pub fn may_contain(&self, key: u64) -> bool {
        let index = self.hash(key);
        self.words[index / 64] & (1 << (index % 64)) != 0
    }

    /// Fibonacci hashing.
    #[inline]
    fn hash(&self, key: u64) -> usize {
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift) as usize
    }
}

struct GramSource {
    pattern: [u8; PATTERN_BYTES],
    offset: u8,
    kind: SecretKind,
}

pub(super) struct ValueMatcher {
    stride: usize,
    filter: BloomFilter,
    grams: HashMap<u64, GramSource>,
}

impl ValueMatcher {
    pub fn with_capacity(pattern_count: usize) -> Self {
        let stride = (TARGET_GRAM_COUNT / pattern_count.max(1)).clamp(1, MAX_STRIDE);
        let gram_count = pattern_count * stride;
        let grams = HashMap::with_capacity_and_hasher(gram_count, Default::default());
        Self { stride, filter: BloomFilter::with_capacity(gram_count), grams }
    }

    /// Adds each piece of `value`, except those that are regular enough to occur in ordinary data.
    pub fn insert(&mut self, value: &[u8], kind: SecretKind) {
        for &pattern in value.as_chunks::<PATTERN_BYTES>().0.iter().filter(|pattern| is_irregular(pattern)) {
            for (offset, &gram) in (0..).zip(pattern.array_windows::<GRAM_BYTES>().take(self.stride)) {
                self.filter.insert(u64::from_le_bytes(gram));
                self.grams.insert(u64::from_le_bytes(gram), GramSource { pattern, offset, kind });
            }
        }
    }

    pub fn find(&self, bytes: &[u8]) -> Option<SecretKind> {
        bytes.array_windows::<GRAM_BYTES>().enumerate().step_by(self.stride).find_map(|(gram_offset, &gram)| {
            let gram = Some(u64::from_le_bytes(gram)).filter(|&gram| self.filter.may_contain(gram))?;
            let source = self.grams.get(&gram)?;
            let start = gram_offset.checked_sub(source.offset.into())?;
            bytes[start..].starts_with(&source.pattern).then_some(source.kind)
        })
    }
}

fn is_irregular(pattern: &[u8; PATTERN_BYTES]) -> bool {
    let mut seen_deltas = [0u64; 4];
    for [byte, next] in pattern.array_windows() {
        let delta = usize::from(next.wrapping_sub(*byte));
        seen_deltas[delta / 64] |= 1 << (delta % 64);
    }
    seen_deltas.iter().map(|word| word.count_ones() as usize).sum::<usize>() >= MIN_DISTINCT_DELTAS
}
