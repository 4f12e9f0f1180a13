//! Proves that two comparisons with a constant are equivalent, such as `x < 8` and `x <= 7`.

use wasmparser::BinaryReader;

const I64_CONST: u8 = 0x42;

/// Rows of (opcode, is_signed, the equivalent opcode for a constant that is smaller by one): lt and le, then ge and gt;
/// signed, then unsigned; i32, then i64.
#[rustfmt::skip]
const DECREMENT_RULES: [(u8, bool, u8); 8] = [
    (0x48, true, 0x4c), (0x49, false, 0x4d), (0x4e, true, 0x4a), (0x4f, false, 0x4b),
    (0x53, true, 0x57), (0x54, false, 0x58), (0x59, true, 0x55), (0x5a, false, 0x56),
];

/// Both slices start with the same `i32.const` or `i64.const` opcode. Returns the byte length of that instruction and
/// the next one, if they are equivalent comparisons of equal length in both slices.
pub(crate) fn match_equivalent_comparison(original: &[u8], rewritten: &[u8]) -> Option<usize> {
    let (original, rewritten) = (Comparison::decode(original)?, Comparison::decode(rewritten)?);
    let is_equivalent = original.is_decremented_by(&rewritten) || rewritten.is_decremented_by(&original);
    (is_equivalent && original.byte_length == rewritten.byte_length).then_some(original.byte_length)
}

/// A constant and the following opcode. The constant is widened so that decrementing it cannot wrap.
struct Comparison {
    unsigned_constant: i128,
    signed_constant: i128,
    opcode: u8,
    byte_length: usize,
}

impl Comparison {
    fn decode(code: &[u8]) -> Option<Self> {
        let mut reader = BinaryReader::new(code, 0);
        let (unsigned_constant, signed_constant) = if reader.read_u8().ok()? == I64_CONST {
            reader.read_var_i64().map(|value| (value.cast_unsigned().into(), value.into())).ok()?
        } else {
            reader.read_var_i32().map(|value| (value.cast_unsigned().into(), value.into())).ok()?
        };
        let opcode = reader.read_u8().ok()?;
        Some(Self { unsigned_constant, signed_constant, opcode, byte_length: reader.current_position() })
    }

    /// Whether `other` is the equivalent comparison with a constant that is smaller by one.
    fn is_decremented_by(&self, other: &Self) -> bool {
        DECREMENT_RULES.iter().any(|&(opcode, is_signed, decremented_opcode)| {
            let difference = if is_signed {
                self.signed_constant - other.signed_constant
            } else {
                self.unsigned_constant - other.unsigned_constant
            };
            (self.opcode, other.opcode, difference) == (opcode, decremented_opcode, 1)
        })
    }
}
