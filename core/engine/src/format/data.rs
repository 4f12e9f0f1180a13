//! The frozen rules of the data mark. `docs/data-format.md` is the specification.
//!
//! Memory is read as a sequence of *byte deltas*: the nonzero XORs of adjacent bytes. A keyed Gear hash rolls over the
//! last 32 deltas, and a hash with six leading zero bits is a site, as in content-defined chunking. Sites therefore do
//! not depend on object boundaries or addresses.
//!
//! Marked data is located as *high-scoring segments*, as in BLAST: ranges that are dense in sites, delimited by an
//! X-drop rule. They are unrelated to Wasm data segments.

use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::key::tagged_hash;
use super::{LayoutKey, Mark};

/// The number of leading zero bits in the hash of a site. In unmarked data, one delta in 2^6 is a site.
const SITE_ZERO_BITS: u32 = 6;
/// The number of target symbols of a mark.
pub(crate) const SLOT_COUNT: usize = 1024;

/// Score units per bit. A segment's score is the log-likelihood ratio of three times the background site density.
pub(crate) const SCORE_PER_BIT: i64 = 22;
/// The score of one site. Every byte delta scores -1.
pub(crate) const SITE_SCORE: i64 = 35;
/// The minimum score of a high-scoring segment.
pub(crate) const MIN_SEGMENT_SCORE: i64 = 22 * SCORE_PER_BIT;
/// A segment ends at its maximum score once the running score has dropped this far below that maximum.
pub(crate) const SEGMENT_X_DROP: i64 = 12 * SCORE_PER_BIT;
/// A segment also ends when it contains this many sites.
pub(crate) const MAX_SEGMENT_SITES: usize = 4096;
/// The maximum number of segments that are evaluated, in descending order of score.
pub(crate) const MAX_SEGMENTS: usize = 16;

/// The weights, in units of 1/32, that each mixture component assigns to the hypotheses "a site's symbol matches its
/// target in at least `d` leading bits", for `d` from 0 to 8.
const PREFIX_WEIGHTS: [[u8; PREFIX_LENGTH_COUNT]; COMPONENT_COUNT] = [
    [22, 2, 2, 2, 2, 1, 1, 0, 0],
    [8, 7, 7, 5, 3, 2, 0, 0, 0],
    [3, 3, 6, 8, 6, 4, 2, 0, 0],
    [2, 1, 2, 4, 7, 7, 5, 3, 1],
];
/// The number of mixture components.
pub(crate) const COMPONENT_COUNT: usize = 4;
/// The number of possible matching prefix lengths of an 8-bit symbol.
pub(crate) const PREFIX_LENGTH_COUNT: usize = 9;

/// The likelihood ratio of one site, by matching prefix length and mixture component. Under the null hypothesis, at
/// least `d` bits match with probability 2^-d, and that event contributes its weight times 2^d, so the mean is 1.
pub(crate) const LIKELIHOOD_RATIOS: [[f64; COMPONENT_COUNT]; PREFIX_LENGTH_COUNT] = {
    let mut ratios = [[0.0; COMPONENT_COUNT]; PREFIX_LENGTH_COUNT];
    let mut index = 0;
    while index < PREFIX_LENGTH_COUNT * COMPONENT_COUNT {
        let (length, component) = (index / COMPONENT_COUNT, index % COMPONENT_COUNT);
        let shorter_ratio = if length == 0 { 0.0 } else { ratios[length - 1][component] };
        ratios[length][component] =
            shorter_ratio + ((PREFIX_WEIGHTS[component][length] as u32) << length) as f64 / 32.0;
        index += 1;
    }
    ratios
};

/// The Gear hash's table: one keyed word for each byte delta. It is the same for all recipients of a key.
pub struct GearTable([u64; 256]);

impl GearTable {
    pub fn new(key: &LayoutKey) -> Self {
        let mut keystream = ChaCha20Rng::from_seed(tagged_hash("data-steps", &[&key.0[..]]));
        Self(std::array::from_fn(|_| keystream.next_u64()))
    }
}

/// The state of the rolling hash over a byte sequence.
#[derive(Clone, Copy, Default)]
pub struct RollingHasher {
    hash: u64,
    previous_byte: u8,
    /// The number of byte deltas hashed so far.
    pub delta_count: i64,
}

impl RollingHasher {
    /// Hashes `bytes`, and calls `on_site` with each site and the number of deltas up to and including it.
    #[inline]
    pub fn update(&mut self, table: &GearTable, bytes: &[u8], mut on_site: impl FnMut(DataSite, i64)) {
        let (mut hash, mut previous_byte, mut delta_count) = (self.hash, self.previous_byte, self.delta_count);
        // A branch on a zero delta would be unpredictable, so the nonzero deltas are first compacted without branches.
        let mut deltas = [0; 64];
        for chunk in bytes.chunks(deltas.len()) {
            let mut length = 0;
            for &byte in chunk {
                deltas[length % deltas.len()] = byte ^ previous_byte;
                length += usize::from(byte != previous_byte);
                previous_byte = byte;
            }
            for &delta in &deltas[..length] {
                hash = (hash << 2).wrapping_add(table.0[usize::from(delta)]);
                delta_count += 1;
                if hash >> (64 - SITE_ZERO_BITS) == 0 {
                    on_site(DataSite(hash.wrapping_mul(0x9e37_79b9_7f4a_7c15)), delta_count);
                }
            }
        }
        *self = Self { hash, previous_byte, delta_count };
    }
}

/// The ID of a data site. The top 10 bits are its slot, so IDs sort by slot, and the next 8 bits are its symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DataSite(pub u64);

impl DataSite {
    /// The index of the target symbol that this site is compared with.
    pub fn slot(self) -> usize {
        (self.0 >> 54) as usize
    }

    /// The number of leading bits, from 0 to 8, in which the site's symbol matches its target.
    pub(crate) fn matching_prefix_length(self, targets: &TargetSymbols) -> usize {
        ((self.0 >> 46) as u8 ^ targets.0[self.slot()]).leading_zeros() as usize
    }
}

/// The target symbol of each slot, derived from a mark's signature.
pub struct TargetSymbols([u8; SLOT_COUNT]);

impl TargetSymbols {
    pub fn new(mark: &Mark) -> Self {
        let mut symbols = [0; SLOT_COUNT];
        ChaCha20Rng::from_seed(tagged_hash("data-symbols", &[&mark.signature])).fill_bytes(&mut symbols);
        Self(symbols)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_likelihood_ratio_has_mean_one_under_the_null_hypothesis() {
        let targets = TargetSymbols([0x5a; SLOT_COUNT]);
        for component in 0..COMPONENT_COUNT {
            let ratios =
                (0..256).map(|symbol| LIKELIHOOD_RATIOS[DataSite(symbol << 46).matching_prefix_length(&targets)]);
            assert_eq!(ratios.map(|ratios| ratios[component]).sum::<f64>(), 256.0, "component {component}");
        }
    }
}
