//! The candidates for semantics-preserving rewrites: statements and operands that may be swapped, and comparisons that
//! have an equivalent form. Offsets are relative to the start of the function body.

use std::num::NonZeroU32;
use std::ops::Range;

use super::index::OptionalIndex;
use crate::format::Effects;
use crate::module::SwapKind;

/// A straight-line instruction sequence that pops only values that it pushed.
#[derive(Clone, Copy, Debug)]
pub struct InstructionRange {
    /// The offset of the first instruction.
    pub start: u32,
    /// The offset after the last instruction.
    pub end: u32,
    /// The index of its first access.
    pub first_access: u32,
    /// The index after that of its last access.
    pub end_access: u32,
    /// The hash of the top levels of its expression tree.
    pub hash: u32,
    /// The union of the effects of its instructions.
    pub effects: Effects,
}

/// An instruction range with no net effect on the operand stack.
#[derive(Clone, Copy, Debug)]
pub struct Statement {
    /// The instructions of the statement.
    pub instructions: InstructionRange,
    /// Whether the last instruction is a `local.set`, which is then its last access.
    pub sets_local: bool,
    /// The extent that it writes, if it stores a pure value through a base that is a `local.get`, either to a struct
    /// field or to memory that is known to be in bounds.
    pub stored_extent: Option<AccessExtent>,
}

impl Statement {
    /// Whether `next` starts exactly where this statement ends.
    #[inline]
    pub(crate) fn is_followed_by(&self, next: &Self) -> bool {
        self.instructions.end == next.instructions.start
    }
}

/// The half-open interval that a load or store accesses: byte offsets from a base address, or one struct field index.
#[derive(Clone, Copy, Debug)]
pub struct AccessExtent {
    /// The inclusive lower bound.
    pub start: u32,
    /// The exclusive upper bound.
    pub end: NonZeroU32,
}

impl AccessExtent {
    /// Returns `None` if `length` is 0 or if the interval does not fit in `u32`.
    #[inline(always)]
    pub(super) fn new(start: u64, length: u32) -> Option<Self> {
        let start = u32::try_from(start).ok().filter(|_| length > 0)?;
        Some(Self { start, end: NonZeroU32::new(start.checked_add(length)?)? })
    }

    /// Whether the two intervals intersect.
    #[inline]
    pub(crate) fn overlaps(self, other: Self) -> bool {
        (self.start < other.end.get()) & (other.start < self.end.get())
    }
}

/// The two operands of a commutative operator or a comparison, or the two arms of a `select`.
#[derive(Clone, Copy, Debug)]
pub struct OperandPair {
    /// The operands, in code order.
    pub operands: [InstructionRange; 2],
    /// The hash of the instruction that consumes them.
    pub hash: u32,
    /// The kind of swap that exchanges them.
    pub kind: SwapKind,
    /// Whether they are the operands of `ref.eq`.
    pub are_references: bool,
    /// The origin of each operand's value.
    pub origins: [ValueOrigin; 2],
}

/// The instruction that produces an operand.
#[derive(Clone, Copy, Debug)]
pub enum ValueOrigin {
    /// The `local.get` or `local.tee` with this access index.
    Access(u32),
    /// Any other expression. The value is the definition context that a write of its result would have.
    Computed(u32),
}

/// A comparison with a constant that has an equivalent form of the same size, such as `x < 8` and `x <= 7`.
#[derive(Clone, Copy, Debug)]
pub struct ConstantComparison {
    /// The offset of the `const` instruction.
    pub start: u32,
    /// The offset of the comparison instruction, which directly follows it.
    pub comparison: u32,
    /// The value of the constant.
    pub constant: i32,
    /// Whether the comparison is `le` or `gt`, as opposed to `lt` or `ge`.
    pub is_inclusive: bool,
    /// A hash of the comparison and the constant that is equal for both forms.
    pub hash: u32,
    /// The hash of the expression that is compared with the constant.
    pub operand_hash: u32,
    /// The index of the `local.get` or `local.tee` that produces that operand, if one does.
    pub(super) operand_access: OptionalIndex,
    /// The index of the first access after the comparison.
    pub next_access: u32,
}

impl ConstantComparison {
    /// The byte range in which the two forms differ.
    pub fn byte_range(&self) -> Range<u32> {
        self.start..self.comparison + 1
    }

    /// Overwrites the comparison in `body` with its equivalent form.
    pub(crate) fn write_alternate_form(&self, body: &mut [u8]) {
        let mut constant = self.constant + if self.is_inclusive { 1 } else { -1 };
        for byte in &mut body[self.start as usize + 1..self.comparison as usize] {
            *byte = *byte & 0x80 | constant as u8 & 0x7f;
            constant >>= 7;
        }
        // For both integer types, the opcodes of `le` and `ge` are those of `lt` and `gt` plus 4.
        let opcode = &mut body[self.comparison as usize];
        *opcode = if matches!(*opcode, 0x48..=0x4b | 0x53..=0x56) { *opcode + 4 } else { *opcode - 4 };
    }
}
