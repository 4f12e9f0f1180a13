//! Depth-limited structural hashing of expression trees, and the contexts that it assigns to accesses of locals.
//!
//! Expressions are canonicalized first, so that the hashes are invariant under embedding and common peephole rewrites.

use super::opcode::{self, BinaryClass, Opcode};
use super::{NO_CONTEXT, make_context, mix, mix_unordered};

/// The structural hashes of a value on the operand stack. For an integer constant, all three equal the constant.
#[derive(Clone, Copy)]
pub struct ExpressionHash {
    /// The hash of the root instruction alone.
    pub root_hash: u32,
    /// The hash of the root and its operands.
    pub depth1_hash: u32,
    /// The hash of the root and two levels below it.
    pub depth2_hash: u32,
    pub root_opcode: Opcode,
    /// Whether `root_hash` covers a constant or memory offset other than 0, 1 and -1.
    is_root_distinctive: bool,
    /// Whether `depth1_hash` covers such a constant or offset.
    is_distinctive: bool,
}

/// The result of hashing a binary instruction.
pub enum BinaryHash {
    /// The instruction only tests its first operand for zero, and inherits that operand's hashes.
    FirstOperand,
    /// The instruction only tests its second operand for zero, and inherits that operand's hashes.
    SecondOperand,
    /// The instruction's own hashes, and the use context of each operand.
    Distinct(ExpressionHash, [u32; 2]),
}

/// The use context of a value that is consumed as a condition.
pub(crate) const CONDITION_CONTEXT: u32 = make_context(hash_opcode(opcode::BR_IF), false);

#[inline(always)]
const fn hash_opcode(opcode: Opcode) -> u32 {
    mix(0x7469_6e74, opcode as u32)
}

impl ExpressionHash {
    /// A value that was pushed before the last control instruction.
    pub(crate) const UNKNOWN: Self = Self::leaf(0, hash_opcode(opcode::LOCAL_GET));
    /// The result of any `local.get`.
    pub(crate) const LOCAL: Self = Self::leaf(opcode::LOCAL_GET, hash_opcode(opcode::LOCAL_GET));

    #[inline(always)]
    const fn leaf(root_opcode: Opcode, hash: u32) -> Self {
        Self {
            root_hash: hash,
            depth1_hash: hash,
            depth2_hash: hash,
            root_opcode,
            is_root_distinctive: false,
            is_distinctive: false,
        }
    }

    #[inline(always)]
    pub fn constant(constant: u32) -> Self {
        let is_distinctive = constant.wrapping_add(1) > 2;
        Self { is_root_distinctive: is_distinctive, is_distinctive, ..Self::leaf(opcode::CONST, constant) }
    }

    /// The result of an instruction with `root_opcode` that inherits this value's hashes.
    #[inline(always)]
    pub(crate) fn with_root(self, root_opcode: Opcode) -> Self {
        Self { root_opcode, ..self }
    }

    /// The result of a `local.tee` of this value. Its consumer sees a leaf, but `depth2_hash` remains the value's,
    /// because optimizers freely insert and remove tees.
    #[inline(always)]
    pub(crate) fn after_tee(self) -> Self {
        Self { root_opcode: opcode::LOCAL_TEE, depth2_hash: self.depth2_hash, ..Self::LOCAL }
    }

    /// Hashes the statement that writes this value to a local.
    #[inline(always)]
    pub(crate) fn hash_local_set(self) -> u32 {
        mix(hash_opcode(opcode::LOCAL_SET), self.depth2_hash)
    }

    /// The context of a definition that writes this value to a local.
    #[inline(always)]
    pub(crate) fn definition_context(self) -> u32 {
        // Optimizers insert and remove copies and zero initializations, so neither characterizes a web.
        let is_copy_or_zero = (self.root_hash == hash_opcode(opcode::LOCAL_GET)) | (self.root_hash == 0);
        if is_copy_or_zero { NO_CONTEXT } else { self.use_context() }
    }

    /// The context of a use that is this expression's only operand, or one of its commutative operands.
    #[inline(always)]
    pub fn use_context(self) -> u32 {
        make_context(self.depth1_hash, self.is_distinctive)
    }

    /// The context of a use that is operand `operand_index` of this non-commutative expression.
    #[inline(always)]
    pub(crate) fn operand_use_context(self, operand_index: u32) -> u32 {
        make_context(mix(self.depth1_hash, operand_index), self.is_distinctive)
    }

    #[inline(always)]
    pub fn load(opcode: Opcode, memory_offset: u32, address: Self) -> Self {
        let (address, memory_offset) = address.fold_offset(memory_offset);
        let root_hash = mix(hash_opcode(opcode::load_class(opcode)), memory_offset);
        Self::with_operand(opcode::LOAD, root_hash, memory_offset != 0, address)
    }

    /// Returns the hash of a store statement, and the use contexts of its `address` and `value`.
    #[inline(always)]
    pub fn store(opcode: Opcode, memory_offset: u32, address: Self, value: Self) -> (u32, [u32; 2]) {
        let (address, memory_offset) = address.fold_offset(memory_offset);
        let hash = mix(mix(mix(hash_opcode(opcode), memory_offset), address.root_hash), value.root_hash);
        let is_distinctive = (memory_offset != 0) | address.is_root_distinctive | value.is_root_distinctive;
        (hash, [make_context(hash, is_distinctive), make_context(mix(hash, 1), is_distinctive)])
    }

    /// Returns `None` for `eqz`, which is not hashed because optimizers insert and remove it when they invert branches.
    #[inline(always)]
    pub(crate) fn unary(opcode: Opcode, operand: Self) -> Option<Self> {
        (!opcode::is_eqz(opcode)).then(|| Self::with_operand(opcode, hash_opcode(opcode), false, operand))
    }

    #[inline(always)]
    pub fn binary(opcode: Opcode, first: Self, second: Self) -> BinaryHash {
        let binary_class = opcode::classify_binary(opcode);
        let mut is_swapped = matches!(binary_class, BinaryClass::Greater(_));
        let (mut left, mut right) = if is_swapped { (second, first) } else { (first, second) };
        let (canonical_opcode, is_commutative) = match binary_class {
            BinaryClass::Equality(_) if right.is_constant(0) => return BinaryHash::FirstOperand,
            BinaryClass::Equality(_) if left.is_constant(0) => return BinaryHash::SecondOperand,
            BinaryClass::Commutative(class) | BinaryClass::FloatCommutative(class) | BinaryClass::Equality(class) => {
                (class, true)
            }
            BinaryClass::Less(class) | BinaryClass::Greater(class) => {
                if left.root_opcode == opcode::CONST && right.root_opcode != opcode::CONST {
                    // `C < x` is the negation of `x < C + 1`.
                    (left, right, is_swapped) = (right, Self::constant(left.root_hash.wrapping_add(1)), !is_swapped);
                }
                if opcode::is_unsigned_less(class) && right.is_constant(1) {
                    return if is_swapped { BinaryHash::SecondOperand } else { BinaryHash::FirstOperand };
                }
                (class, false)
            }
            BinaryClass::Subtract(add) if right.root_opcode == opcode::CONST => {
                right = Self::constant(right.root_hash.wrapping_neg());
                (add, true)
            }
            BinaryClass::ShiftLeft(multiply) if right.root_opcode == opcode::CONST && right.root_hash < 31 => {
                right = Self::constant(1 << right.root_hash);
                (multiply, true)
            }
            BinaryClass::Subtract(_) | BinaryClass::ShiftLeft(_) | BinaryClass::Other => (opcode, false),
        };
        let root_hash = hash_opcode(canonical_opcode);
        let mix_operands = |left, right| {
            if is_commutative { mix_unordered(root_hash, left, right) } else { mix(mix(root_hash, left), right) }
        };
        let result = Self {
            root_hash,
            depth1_hash: mix_operands(left.root_hash, right.root_hash),
            depth2_hash: mix_operands(left.depth1_hash, right.depth1_hash),
            root_opcode: opcode,
            is_root_distinctive: false,
            is_distinctive: left.is_root_distinctive | right.is_root_distinctive,
        };
        let left_context = result.use_context();
        let right_context = if is_commutative { left_context } else { result.operand_use_context(1) };
        BinaryHash::Distinct(
            result,
            if is_swapped { [right_context, left_context] } else { [left_context, right_context] },
        )
    }

    /// Returns the hashes of a `select`, and the salt of the order site of its arms.
    #[inline(always)]
    pub fn select([first, second]: [Self; 2], condition: Self) -> (Self, u32) {
        let root_hash = hash_opcode(opcode::SELECT);
        let salt = mix(root_hash, condition.depth1_hash);
        let result = Self {
            root_hash,
            depth1_hash: mix_unordered(mix(root_hash, condition.root_hash), first.root_hash, second.root_hash),
            depth2_hash: mix_unordered(salt, first.depth1_hash, second.depth1_hash),
            root_opcode: opcode::SELECT,
            is_root_distinctive: false,
            is_distinctive: first.is_root_distinctive | second.is_root_distinctive,
        };
        (result, salt)
    }

    /// Hashes an instruction that has no dedicated rule. `immediate` is the digest of its hashed immediates.
    #[inline(always)]
    pub(crate) fn generic(opcode: Opcode, immediate: u32, operands: impl Iterator<Item = Self>) -> Self {
        operands.fold(Self::leaf(opcode, mix(hash_opcode(opcode), immediate)), |result, operand| Self {
            depth1_hash: mix(result.depth1_hash, operand.root_hash),
            depth2_hash: mix(result.depth2_hash, operand.depth1_hash),
            is_distinctive: result.is_distinctive | operand.is_root_distinctive,
            ..result
        })
    }

    #[inline(always)]
    fn with_operand(root_opcode: Opcode, root_hash: u32, is_root_distinctive: bool, operand: Self) -> Self {
        Self {
            root_hash,
            depth1_hash: mix(root_hash, operand.root_hash),
            depth2_hash: mix(root_hash, operand.depth1_hash),
            root_opcode,
            is_root_distinctive,
            is_distinctive: is_root_distinctive | operand.is_root_distinctive,
        }
    }

    #[inline(always)]
    fn is_constant(self, constant: u32) -> bool {
        (self.root_opcode == opcode::CONST) & (self.root_hash == constant)
    }

    /// Folds `memory_offset` into a constant address, as optimizers do. Returns the address and the remaining offset.
    #[inline(always)]
    fn fold_offset(self, memory_offset: u32) -> (Self, u32) {
        if self.root_opcode == opcode::CONST {
            (Self::constant(self.root_hash.wrapping_add(memory_offset)), 0)
        } else {
            (self, memory_offset)
        }
    }
}
