//! Compares two bodies of equal length. Each differing byte must be in a local index or in a comparison with a constant.
//!
//! Neither kind of edit changes the length of an instruction, so both bodies have the same instruction boundaries.

use super::ByteClass;
use super::comparison::match_equivalent_comparison;
use super::error::{BodyError, Violation};

pub(crate) const LOCAL_GET: u8 = 0x20;
pub(crate) const LOCAL_TEE: u8 = 0x22;
const I32_CONST: u8 = 0x41;
const I64_CONST: u8 = 0x42;

/// A superset of the locals that are the old or the new operand of a changed access. It is keyed by the low seven bits
/// of the local index, which are in the first LEB128 byte.
pub struct ChangedLocals([bool; 128]);

impl ChangedLocals {
    pub fn is_empty(&self) -> bool {
        !self.0.contains(&true)
    }

    pub fn may_contain(&self, first_index_byte: u8) -> bool {
        self.0[usize::from(first_index_byte & 0x7f)]
    }

    fn insert(&mut self, first_index_byte: u8) {
        self.0[usize::from(first_index_byte & 0x7f)] = true;
    }
}

/// Fails at the first difference of another kind. `byte_classes` has the instruction boundaries of `rewritten`.
pub(crate) fn find_changed_locals(
    original: &[u8],
    rewritten: &[u8],
    byte_classes: &[ByteClass],
) -> Result<ChangedLocals, BodyError> {
    let (mut changed_locals, mut verified_end) = (ChangedLocals([false; 128]), 0);
    while let Some(equal_length) = find_first_mismatch(&original[verified_end..], &rewritten[verified_end..]) {
        let mismatch = verified_end + equal_length;
        let unexpected_change = || Violation::UnexpectedChange.at(mismatch);
        // An opcode may differ only in a comparison, and then the preceding constant is the first mismatch.
        let start = byte_classes[..=mismatch].iter().rposition(|&class| class != ByteClass::Interior);
        let start = start.filter(|&start| start < mismatch).ok_or_else(unexpected_change)?;
        let (old_code, new_code) = (&original[start..], &rewritten[start..]);
        let length = match old_code[0] {
            LOCAL_GET..=LOCAL_TEE => {
                changed_locals.insert(old_code[1]);
                changed_locals.insert(new_code[1]);
                get_access_length(old_code).filter(|&length| get_access_length(new_code) == Some(length))
            }
            I32_CONST | I64_CONST => match_equivalent_comparison(old_code, new_code),
            _ => None,
        };
        let end = length.map(|length| start + length);
        verified_end = end.filter(|&end| end > mismatch).ok_or_else(unexpected_change)?;
    }
    Ok(changed_locals)
}

/// The byte length of the opcode and the LEB128 index at the start of `code`.
fn get_access_length(code: &[u8]) -> Option<usize> {
    code[1..].iter().position(|&byte| byte < 0x80).map(|last_index_byte| last_index_byte + 2)
}

fn find_first_mismatch(left: &[u8], right: &[u8]) -> Option<usize> {
    const CHUNK_BYTES: usize = 32;
    let chunks = left.as_chunks::<CHUNK_BYTES>().0.iter().zip(right.as_chunks().0);
    let skipped = CHUNK_BYTES * chunks.take_while(|(left, right)| left == right).count();
    left[skipped..].iter().zip(&right[skipped..]).position(|(left, right)| left != right).map(|index| skipped + index)
}
