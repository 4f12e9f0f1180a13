//! Effect sets of instruction ranges, and the rules that decide whether two ranges commute.

use std::ops::BitOr;

use crate::format::context_hash::opcode::{self, Opcode};

/// The set of effects of an instruction range, excluding accesses to locals. A higher bit is a stronger effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effects(u16);

impl Effects {
    /// The empty set.
    pub(crate) const NONE: Self = Self(0);
    /// Reads an immutable global.
    pub(crate) const READS_CONSTANT: Self = Self(1);
    /// Reads a mutable global.
    pub(crate) const READS_GLOBAL: Self = Self(1 << 1);
    /// Loads from an unshared memory, and traps if the address is out of bounds.
    pub(crate) const LOADS: Self = Self(1 << 2);
    /// Creates, compares or tests references, or reads an immutable field, without trapping.
    pub(crate) const USES_REFERENCES: Self = Self(1 << 3);
    /// Reads a mutable field of a struct.
    pub(crate) const READS_FIELD: Self = Self(1 << 4);
    /// Traps on a null reference.
    pub(crate) const TRAPS_ON_NULL: Self = Self(1 << 5);
    /// Has any other side effect, such as a store or another kind of trap.
    pub(crate) const SIDE_EFFECTS: Self = Self(1 << 6);
    /// Calls a function.
    pub(crate) const CALLS: Self = Self(1 << 7);
    /// The range is not self-contained, or can throw to a handler that observes the locals.
    pub(crate) const IMMOVABLE: Self = Self(1 << 8);

    /// The effects of an instruction that has no memory, global or field immediate.
    #[inline(always)]
    pub(crate) fn of_opcode(opcode: Opcode) -> Self {
        match opcode {
            _ if opcode::is_pure(opcode) => Self::NONE,
            _ if opcode::is_pure_on_references(opcode) => Self::USES_REFERENCES,
            opcode::REF_AS_NON_NULL | opcode::ARRAY_LEN => Self::TRAPS_ON_NULL,
            _ => Self::SIDE_EFFECTS,
        }
    }

    /// Whether a range with these effects can be reordered at all.
    #[inline(always)]
    pub(crate) fn is_movable(self) -> bool {
        self.0 < Self::IMMOVABLE.0
    }

    /// Whether an instruction with these effects can appear in a stack trace.
    #[inline(always)]
    pub(crate) fn may_trap(self) -> bool {
        (self.0 >= Self::TRAPS_ON_NULL.0) | self.contains(Self::LOADS)
    }

    /// Whether a movable range with these effects contains a call.
    #[inline(always)]
    pub(crate) fn may_call(self) -> bool {
        self.0 >= Self::CALLS.0
    }

    /// Whether two ranges commute, provided that they have no dependence through locals. This is the rule of channels 0
    /// to 6, which treats [`Effects::USES_REFERENCES`] and all higher bits as side effects.
    #[inline(always)]
    pub(crate) fn commutes_with(self, other: Self) -> bool {
        let union = self | other;
        (union.0 < 2 * Self::LOADS.0) | union.is_movable() & ((self == Self::NONE) | (other == Self::NONE))
    }

    /// The refined rule of channels 8 and 9. It accepts a superset of [`Effects::commutes_with`].
    #[inline(always)]
    pub(crate) fn commutes_with_refined(self, other: Self) -> bool {
        let union = self | other;
        // Two trapping ranges commute only if they raise the same kind of trap.
        let is_read_only =
            (union.0 < Self::SIDE_EFFECTS.0) & !(union.contains(Self::LOADS) & union.contains(Self::TRAPS_ON_NULL));
        is_read_only | union.is_movable() & (self.is_pure() | other.is_pure())
    }

    /// Whether a range with these effects reads no mutable state, writes no state and cannot trap.
    #[inline(always)]
    pub(crate) fn is_pure(self) -> bool {
        self.0 & !(Self::READS_CONSTANT.0 | Self::USES_REFERENCES.0) == 0
    }

    #[inline(always)]
    fn contains(self, effect: Self) -> bool {
        self.0 & effect.0 != 0
    }
}

impl BitOr for Effects {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
