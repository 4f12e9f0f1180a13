//! The pseudorandom function (PRF) on site IDs: SipHash-2-4 of the ID's eight little-endian bytes.

use multiversion::multiversion;

use super::key::tagged_hash;

/// A PRF from `u64` to `u64`, represented by its 128-bit SipHash key.
#[derive(Clone, Copy, Default)]
pub(super) struct Prf {
    pub key: [u64; 2],
}

impl Prf {
    /// Derives the key from `secret`, with `tag` for domain separation.
    pub fn new(tag: &str, secret: &[u8]) -> Self {
        let digest = tagged_hash(tag, &[secret]);
        Self { key: std::array::from_fn(|index| u64::from_le_bytes(digest.as_chunks().0[index])) }
    }

    pub fn hash(&self, input: u64) -> u64 {
        sip_hash(self.key[0], self.key[1], input)
    }

    /// Hashes all `inputs` in a vectorized loop, which is several times faster than repeated calls of [`Prf::hash`].
    pub(crate) fn hash_batch(&self, inputs: impl Iterator<Item = u64>) -> Vec<u64> {
        let mut words: Vec<u64> = inputs.collect();
        hash_in_place(self.key, &mut words);
        words
    }
}

#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
fn hash_in_place(key: [u64; 2], words: &mut [u64]) {
    for word in words {
        *word = sip_hash(key[0], key[1], *word);
    }
}

/// SipHash-2-4 of one word. A library's version is not inlined, so it does not vectorize and is five times slower.
#[inline(always)]
pub(super) fn sip_hash(key0: u64, key1: u64, word: u64) -> u64 {
    #[inline(always)]
    fn sip_round([v0, v1, v2, v3]: [u64; 4]) -> [u64; 4] {
        let (v0, v2) = (v0.wrapping_add(v1), v2.wrapping_add(v3));
        let (v1, v3) = (v1.rotate_left(13) ^ v0, v3.rotate_left(16) ^ v2);
        let (v0, v2) = (v0.rotate_left(32).wrapping_add(v3), v2.wrapping_add(v1));
        [v0, v1.rotate_left(17) ^ v2, v2.rotate_left(32), v3.rotate_left(21) ^ v0]
    }
    #[inline(always)]
    fn compress_word([v0, v1, v2, v3]: [u64; 4], word: u64) -> [u64; 4] {
        let [v0, v1, v2, v3] = sip_round(sip_round([v0, v1, v2, v3 ^ word]));
        [v0 ^ word, v1, v2, v3]
    }
    const IV: [u64; 4] = [0x736f_6d65_7073_6575, 0x646f_7261_6e64_6f6d, 0x6c79_6765_6e65_7261, 0x7465_6462_7974_6573];
    const LENGTH_WORD: u64 = 8 << 56;
    let initial_state = [IV[0] ^ key0, IV[1] ^ key1, IV[2] ^ key0, IV[3] ^ key1];
    let [v0, v1, v2, v3] = compress_word(compress_word(initial_state, word), LENGTH_WORD);
    let [v0, v1, v2, v3] = sip_round(sip_round(sip_round(sip_round([v0, v1, v2 ^ 0xff, v3]))));
    v0 ^ v1 ^ v2 ^ v3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalar_and_batch_hashes_match_the_reference_implementation() {
        let prf = Prf::new("rank", b"secret");
        let reference =
            siphasher::sip::SipHasher24::new_with_key(tagged_hash("rank", &[b"secret"]).first_chunk().unwrap());
        let inputs = (0..67).map(|shift| 0x9e37_79b9_7f4a_7c15_u64.rotate_left(shift) >> (shift % 64));
        let expected: Vec<u64> = inputs.clone().map(|input| reference.hash(&input.to_le_bytes())).collect();
        assert_eq!(prf.hash_batch(inputs.clone()), expected);
        assert_eq!(inputs.map(|input| prf.hash(input)).collect::<Vec<_>>(), expected);
    }
}
