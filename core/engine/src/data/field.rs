//! Encodes and decodes relocated fields.

use std::ops::Range;

/// The encoding of a field. LEB128 fields are padded to their maximum width, so every address fits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    UnsignedLeb128,
    SignedLeb128,
    LittleEndian,
}

/// The bytes of a module that contain one address.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub file_offset: usize,
    pub encoding: Encoding,
    pub is_64_bit: bool,
}

impl Field {
    pub fn range(self) -> Range<usize> {
        let width = if self.encoding == Encoding::LittleEndian { 4 } else { 5 };
        self.file_offset..self.file_offset + (width << usize::from(self.is_64_bit))
    }

    /// Truncates `value` to the address width.
    pub(crate) fn truncate_address(self, value: u64) -> u64 {
        if self.is_64_bit { value } else { u64::from(value as u32) }
    }

    /// Returns the field's value in `module`, if [`Field::encode`] reproduces its bytes.
    pub fn decode(self, module: &[u8]) -> Option<u64> {
        let bytes = &module[self.range()];
        let (bits_per_byte, mask) = if self.encoding == Encoding::LittleEndian { (8, 0xff) } else { (7, 0x7f) };
        let value = bytes.iter().rev().fold(0, |value, byte| value << bits_per_byte | u64::from(byte & mask));
        let value = self.truncate_address(value);
        let reencoded = &mut [0; 10][..bytes.len()];
        self.encode(value, reencoded);
        (reencoded == bytes).then_some(value)
    }

    /// Writes `value` to `output`, which has the field's width.
    pub fn encode(self, value: u64, output: &mut [u8]) {
        let mut remaining = match self.encoding {
            Encoding::LittleEndian => return output.copy_from_slice(&value.to_le_bytes()[..output.len()]),
            Encoding::UnsignedLeb128 => i128::from(self.truncate_address(value)),
            Encoding::SignedLeb128 if self.is_64_bit => i128::from(value as i64),
            Encoding::SignedLeb128 => i128::from(value as i32),
        };
        for byte in output.iter_mut() {
            *byte = remaining as u8 | 0x80;
            remaining >>= 7;
        }
        output[output.len() - 1] &= 0x7f;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodes_an_address_above_2_gib_in_each_encoding() {
        let cases: [(_, &[u8]); 3] = [
            (Encoding::LittleEndian, &[1, 0, 0, 0x80]),
            (Encoding::UnsignedLeb128, &[0x81, 0x80, 0x80, 0x80, 0x08]),
            (Encoding::SignedLeb128, &[0x81, 0x80, 0x80, 0x80, 0x78]),
        ];
        for (encoding, expected) in cases {
            let (field, mut bytes) = (Field { file_offset: 0, encoding, is_64_bit: false }, vec![0; expected.len()]);
            field.encode(0x8000_0001, &mut bytes);
            assert_eq!(bytes, expected);
            assert_eq!(field.decode(expected), Some(0x8000_0001));
        }
    }

    #[test]
    fn rejects_unpadded_leb128() {
        let field = Field { file_offset: 0, encoding: Encoding::UnsignedLeb128, is_64_bit: false };
        assert_eq!(field.decode(&[0x80, 0x08, 0x1a, 0x01, 0x0b]), None);
    }
}
