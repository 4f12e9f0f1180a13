//! Payload encryption: the message is padded to a fixed size and enciphered with a ten-round Feistel network.

use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::key::tagged_hash;
use super::{Message, PayloadWidth, SecretKey};

/// This byte never occurs in UTF-8, so the padding is unambiguous.
const PADDING_BYTE: u8 = 0xff;
const ROUND_COUNT: u8 = 10;

/// The size and width of a payload. The pilot sites signal which class a mark uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PayloadClass {
    /// The index in [`PayloadClass::ALL`].
    pub index: usize,
    /// The size of the padded message.
    pub byte_count: usize,
    /// The fraction of the sites that carry the payload.
    pub width: PayloadWidth,
}

impl PayloadClass {
    /// The class of a mark without a payload.
    pub(crate) const ABSENT: Self = Self { index: 0, byte_count: 0, width: PayloadWidth::Absent };
    /// All classes: the absent one, then the wide ones, then the narrow ones.
    pub const ALL: [Self; 20] = {
        const SIZES: [usize; 20] = [0, 4, 8, 12, 16, 24, 32, 40, 48, 64, 96, 128, 192, 256, 4, 8, 12, 16, 24, 32];
        let (mut classes, mut index) = ([Self::ABSENT; 20], 1);
        while index < classes.len() {
            let width = if index < 14 { PayloadWidth::Wide } else { PayloadWidth::Narrow };
            classes[index] = Self { index, byte_count: SIZES[index], width };
            index += 1;
        }
        classes
    };

    /// Finds the smallest class of `width` that fits a message of `message_bytes`.
    pub fn find_smallest(message_bytes: usize, width: PayloadWidth) -> Option<Self> {
        Self::ALL.into_iter().find(|class| class.width == width && class.byte_count >= message_bytes)
    }
}

/// Pads and encrypts `message`. Returns the payload bits in byte order, least significant bit first.
pub(crate) fn encrypt_message(key: &SecretKey, message: &Message, class: PayloadClass) -> Vec<bool> {
    let mut block = message.as_str().as_bytes().to_vec();
    block.resize(class.byte_count, PADDING_BYTE);
    apply_feistel_rounds(key, &mut block, 0..ROUND_COUNT);
    block.iter().flat_map(|byte| (0..8).map(move |shift| byte >> shift & 1 == 1)).collect()
}

/// The inverse of [`encrypt_message`]. Returns `None` if the plaintext is not a valid message.
pub(crate) fn decrypt_message(key: &SecretKey, payload: &[bool]) -> Option<Message> {
    let pack_byte = |bits: &[bool]| bits.iter().rev().fold(0, |byte, &bit| byte << 1 | u8::from(bit));
    let mut block: Vec<u8> = payload.chunks(8).map(pack_byte).collect();
    apply_feistel_rounds(key, &mut block, (0..ROUND_COUNT).rev());
    block.truncate(block.iter().rposition(|&byte| byte != PADDING_BYTE).map_or(0, |last_index| last_index + 1));
    Message::new(str::from_utf8(&block).ok()?).ok()
}

/// A wide-block permutation rather than a stream cipher, so that two payloads do not reveal the XOR of their messages.
fn apply_feistel_rounds(key: &SecretKey, block: &mut [u8], rounds: impl Iterator<Item = u8>) {
    let payload_key = key.payload_key();
    let (left, right) = block.split_at_mut(block.len() / 2);
    let mut mask = vec![0; left.len()];
    for round in rounds {
        let (target, source) = if round % 2 == 0 { (&mut *left, &*right) } else { (&mut *right, &*left) };
        let seed = tagged_hash("payload-round", &[&payload_key[..], &[round], source]);
        ChaCha20Rng::from_seed(seed).fill_bytes(&mut mask);
        target.iter_mut().zip(&mask).for_each(|(byte, mask_byte)| *byte ^= mask_byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_class_round_trips_only_with_the_same_key() {
        let [key, other_key] = [1, 2].map(|seed| SecretKey::from_seed(&[seed; 32]));
        for class in &PayloadClass::ALL[1..] {
            for text in [String::new(), "é".into(), "x".repeat(class.byte_count.min(255))] {
                let message = Message::new(&text).unwrap();
                let payload = encrypt_message(&key, &message, *class);
                assert_eq!(payload.len(), 8 * class.byte_count);
                assert_eq!(decrypt_message(&key, &payload).as_ref(), Some(&message));
                assert_ne!(decrypt_message(&other_key, &payload), Some(message));
            }
        }
    }

    #[test]
    fn selects_the_smallest_class_that_fits() {
        let padded_size = |length, width| PayloadClass::find_smallest(length, width).map(|class| class.byte_count);
        assert_eq!([4, 5, 255].map(|length| padded_size(length, PayloadWidth::Wide)), [Some(4), Some(8), Some(256)]);
        assert_eq!([32, 33].map(|length| padded_size(length, PayloadWidth::Narrow)), [Some(32), None]);
    }
}
