//! Size-preserving edits of a function body: swapping adjacent instruction ranges, and overwriting a LEB128 immediate.

use std::ops::Range;

/// A swap of two adjacent instruction ranges. Offsets are relative to the start of the function body, and refer to its
/// state after all earlier swaps have been applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Swap {
    /// The start of the first range.
    pub start: u32,
    /// The end of the first range, and the start of the second.
    pub middle: u32,
    /// The end of the second range.
    pub end: u32,
    /// The role of the two ranges.
    pub kind: SwapKind,
}

/// The role of the instruction ranges in a [`Swap`], which determines the opcode that changes with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SwapKind {
    /// Two statements, which have no net effect on the operand stack.
    Statements,
    /// The operands of the binary operator at `end`. An ordering comparison is mirrored: `lt` becomes `gt`.
    Operands,
    /// The arms of a `select` whose condition ends in an integer comparison. The comparison is negated.
    Select {
        /// The offset of the comparison.
        comparison: u32,
    },
}

impl Swap {
    /// The smallest range that contains every byte that the swap may modify.
    pub fn byte_range(&self) -> Range<u32> {
        match self.kind {
            SwapKind::Statements => self.start..self.end,
            SwapKind::Operands => self.start..self.end + 1,
            SwapKind::Select { comparison } => self.start..comparison + 1,
        }
    }

    /// Performs the swap in `body`.
    pub fn apply(&self, body: &mut [u8]) {
        body[self.start as usize..self.end as usize].rotate_left((self.middle - self.start) as usize);
        match self.kind {
            SwapKind::Statements => {}
            SwapKind::Operands => replace_comparison(&mut body[self.end as usize], MIRRORED_COMPARISONS),
            SwapKind::Select { comparison } => replace_comparison(&mut body[comparison as usize], NEGATED_COMPARISONS),
        }
    }
}

/// `i32.eq` and `i64.eq`. Each starts the opcode sequence eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u, which the two
/// tables below permute.
const EQ_OPCODES: [u8; 2] = [0x46, 0x51];
const MIRRORED_COMPARISONS: [u8; 10] = [0, 1, 4, 5, 2, 3, 8, 9, 6, 7];
const NEGATED_COMPARISONS: [u8; 10] = [1, 0, 8, 9, 6, 7, 4, 5, 2, 3];

/// Maps `opcode` through `replacements` if it is an integer comparison.
fn replace_comparison(opcode: &mut u8, replacements: [u8; 10]) {
    for eq_opcode in EQ_OPCODES {
        if let Some(replacement) = replacements.get(usize::from(opcode.wrapping_sub(eq_opcode))) {
            *opcode = eq_opcode + replacement;
        }
    }
}

/// Overwrites the unsigned LEB128 at the start of `bytes` with `value`, keeping its width. `value` must fit in it.
pub fn overwrite_leb128(bytes: &mut [u8], mut value: u32) {
    for byte in bytes {
        let continuation_bit = *byte & 0x80;
        *byte = continuation_bit | (value & 0x7f) as u8;
        value >>= 7;
        if continuation_bit == 0 {
            break;
        }
    }
}
