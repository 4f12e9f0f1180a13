//! Abstract interpretation of the operand stack within straight-line code. Each stack entry is an expression tree,
//! summarized by a structural hash, as in hash-based value numbering, and by its effects.
//!
//! The pass sets the definition and use contexts of accesses, and collects the rewrite candidates. The abstract stack
//! is cleared at every control instruction, and popping from the empty stack yields an unknown, immovable value.

use super::candidates::{AccessExtent, ConstantComparison, InstructionRange, OperandPair, Statement, ValueOrigin};
use super::index::OptionalIndex;
use super::locals::LocalTable;
use crate::format::context_hash::expression::{BinaryHash, CONDITION_CONTEXT, ExpressionHash};
use crate::format::context_hash::opcode::{self, Opcode};
use crate::format::{Effects, rules};
use crate::module::SwapKind;

/// The end offset of a statement until [`ExpressionAnalyzer::finish_instruction`] sets it.
const UNRESOLVED_END: u32 = u32::MAX;

/// An entry of the abstract operand stack, with the expression that computes it.
#[derive(Clone, Copy)]
struct StackValue {
    hash: ExpressionHash,
    /// The offset of the expression's first instruction.
    start: u32,
    /// The index of the expression's first access.
    first_access: u32,
    /// The index of the `local.get` or `local.tee` that produces the value, if one does.
    source_access: OptionalIndex,
    effects: Effects,
}

impl StackValue {
    const UNKNOWN: Self = Self {
        hash: ExpressionHash::UNKNOWN,
        start: 0,
        first_access: 0,
        source_access: OptionalIndex::NONE,
        effects: Effects::IMMOVABLE,
    };

    /// Whether the root of the expression is a `local.get` or `local.tee`.
    #[inline(always)]
    fn is_local_access(&self) -> bool {
        matches!(self.hash.root_opcode, opcode::LOCAL_GET | opcode::LOCAL_TEE)
    }

    #[inline(always)]
    fn origin(&self) -> ValueOrigin {
        match self.source_access.get() {
            Some(access_index) => ValueOrigin::Access(access_index),
            None => ValueOrigin::Computed(self.hash.definition_context()),
        }
    }

    /// Records that the value is the base address of `target`. Returns whether `target` was known to be in bounds.
    #[inline(always)]
    fn record_as_address(&self, target: Option<MemoryTarget>, locals: &mut LocalTable) -> bool {
        target.is_some_and(|MemoryTarget { memory_index, extent }| {
            self.is_local_access()
                && locals.record_memory_access(self.source_access.to_raw(), memory_index, extent.end.get())
        })
    }

    #[inline(always)]
    fn to_range(self, end: u32, end_access: u32) -> InstructionRange {
        let Self { start, first_access, effects, .. } = self;
        InstructionRange { start, end, first_access, end_access, hash: self.hash.depth2_hash, effects }
    }

    /// Returns the result of an instruction with `effects` whose first operand is this value.
    #[inline(always)]
    fn into_result(self, hash: ExpressionHash, effects: Effects) -> Self {
        Self { hash, source_access: OptionalIndex::NONE, effects: effects | self.effects, ..self }
    }

    /// Sets the use context of the access that produced the value, if one did.
    #[inline(always)]
    fn record_use(&self, locals: &mut LocalTable, use_context: u32) {
        if let Some(access) = self.source_access.look_up_mut(&mut locals.accesses) {
            access.use_context = use_context;
        }
    }
}

/// The bytes that a plain load or store accesses in an unshared memory, relative to its address operand.
#[derive(Clone, Copy)]
pub(super) struct MemoryTarget {
    pub memory_index: u32,
    pub extent: AccessExtent,
}

/// The number of operands and results of an instruction.
#[derive(Clone, Copy)]
pub(super) struct Arity {
    pub pops: usize,
    pub pushes: usize,
}

/// A non-control instruction that has no specialized handler.
#[derive(Clone, Copy)]
pub(super) struct GenericInstruction {
    pub opcode: Opcode,
    pub offset: u32,
    /// The part of its immediates that enters the expression hash.
    pub hashed_immediate: u32,
    pub arity: Arity,
    pub effects: Effects,
    /// See [`Statement::stored_extent`].
    pub stored_extent: Option<AccessExtent>,
}

/// The point between two instructions, as an offset and as the index of the next access.
#[derive(Clone, Copy)]
struct CodePoint {
    offset: u32,
    access_index: u32,
}

#[derive(Default)]
pub(super) struct ExpressionAnalyzer {
    pub statements: Vec<Statement>,
    pub operand_pairs: Vec<OperandPair>,
    pub constant_comparisons: Vec<ConstantComparison>,
    stack: Vec<StackValue>,
    /// Whether the current instruction completed a statement, whose end offset is known only once it is fully decoded.
    has_unresolved_statement: bool,
}

impl ExpressionAnalyzer {
    pub(crate) fn reset(&mut self) {
        self.statements.clear();
        self.operand_pairs.clear();
        self.constant_comparisons.clear();
        self.stack.clear();
        self.has_unresolved_statement = false;
    }

    /// Must follow every instruction that can complete a statement. `end` is the offset after that instruction.
    #[inline(always)]
    pub(crate) fn finish_instruction(&mut self, end: u32) {
        if self.has_unresolved_statement
            && let Some(statement) = self.statements.last_mut()
        {
            statement.instructions.end = end;
            self.has_unresolved_statement = false;
        }
    }

    /// Handles a control instruction: no expression extends across one.
    #[inline(always)]
    pub(crate) fn clear_stack(&mut self) {
        self.stack.clear();
    }

    /// Handles a control instruction that pops a condition.
    #[inline(always)]
    pub(crate) fn visit_condition(&mut self, locals: &mut LocalTable) {
        self.pop_value().record_use(locals, CONDITION_CONTEXT);
        self.clear_stack();
    }

    #[inline(always)]
    pub(crate) fn visit_constant(&mut self, constant: u32, offset: u32, locals: &LocalTable) {
        self.stack.push(StackValue {
            hash: ExpressionHash::constant(constant),
            start: offset,
            first_access: locals.access_count(),
            source_access: OptionalIndex::NONE,
            effects: Effects::NONE,
        });
    }

    #[inline(always)]
    pub(crate) fn visit_local_get(&mut self, access_index: u32, offset: u32) {
        self.stack.push(StackValue {
            hash: ExpressionHash::LOCAL,
            start: offset,
            first_access: access_index,
            source_access: OptionalIndex::new(access_index),
            effects: Effects::NONE,
        });
    }

    #[inline(always)]
    pub(crate) fn visit_local_tee(&mut self, access_index: u32, locals: &mut LocalTable) {
        let value = self.pop_written_value(access_index, locals);
        self.stack.push(StackValue {
            hash: value.hash.after_tee(),
            source_access: OptionalIndex::new(access_index),
            ..value
        });
    }

    #[inline(always)]
    pub(crate) fn visit_local_set(&mut self, access_index: u32, locals: &mut LocalTable) {
        let value = self.pop_written_value(access_index, locals);
        let instructions =
            InstructionRange { hash: value.hash.hash_local_set(), ..value.to_range(UNRESOLVED_END, access_index + 1) };
        self.add_statement(Statement { instructions, sets_local: true, stored_extent: None });
    }

    /// Pops the value that the access `access_index` writes, and sets the definition context of that access.
    #[inline(always)]
    fn pop_written_value(&mut self, access_index: u32, locals: &mut LocalTable) -> StackValue {
        let value = self.pop_value();
        locals.accesses[access_index as usize].def_context = value.hash.definition_context();
        value
    }

    #[inline(always)]
    pub(crate) fn visit_load(
        &mut self,
        opcode: Opcode,
        memory_offset: u32,
        target: Option<MemoryTarget>,
        effects: Effects,
        locals: &mut LocalTable,
    ) {
        let address = self.pop_value();
        address.record_as_address(target, locals);
        let hash = ExpressionHash::load(opcode, memory_offset, address.hash);
        address.record_use(locals, hash.use_context());
        self.stack.push(address.into_result(hash, effects));
    }

    #[inline(always)]
    pub(crate) fn visit_store(
        &mut self,
        opcode: Opcode,
        memory_offset: u32,
        target: Option<MemoryTarget>,
        locals: &mut LocalTable,
    ) {
        let (value, address) = (self.pop_value(), self.pop_value());
        let (hash, use_contexts) = ExpressionHash::store(opcode, memory_offset, address.hash, value.hash);
        address.record_use(locals, use_contexts[0]);
        value.record_use(locals, use_contexts[1]);
        let effects = Effects::SIDE_EFFECTS | address.effects | value.effects;
        let instructions =
            InstructionRange { hash, effects, ..address.to_range(UNRESOLVED_END, locals.access_count()) };
        let is_in_bounds = address.record_as_address(target, locals);
        let stored_extent =
            target.map(|target| target.extent).filter(|_| is_in_bounds && is_pure_store_via_local(&address, &value));
        self.add_statement(Statement { instructions, sets_local: false, stored_extent });
    }

    /// Returns the [`Statement::stored_extent`] of a `struct.set` of `field_index` whose operands are on the stack.
    pub(crate) fn get_stored_field_extent(&self, field_index: u32) -> Option<AccessExtent> {
        let [.., reference, value] = &self.stack[..] else { return None };
        AccessExtent::new(field_index.into(), 1).filter(|_| is_pure_store_via_local(reference, value))
    }

    /// Whether the reference on top of the stack comes directly from a local of a non-nullable type.
    pub(crate) fn is_top_non_null(&self, locals: &LocalTable) -> bool {
        let is_nullable = |value: &StackValue| locals.get_accessed_local(value.source_access.to_raw()).is_nullable();
        self.stack.last().is_some_and(|top| top.is_local_access() && !is_nullable(top))
    }

    #[inline(always)]
    pub(crate) fn visit_unary(&mut self, opcode: Opcode, locals: &mut LocalTable) {
        let operand = self.pop_value();
        // An operator without a hash of its own is transparent: its result has the hash of its operand.
        let Some(hash) = ExpressionHash::unary(opcode, operand.hash) else {
            return self.stack.push(StackValue { hash: operand.hash.with_root(opcode), ..operand });
        };
        operand.record_use(locals, hash.use_context());
        self.stack.push(operand.into_result(hash, Effects::of_opcode(opcode)));
    }

    #[inline(always)]
    pub(crate) fn visit_binary(&mut self, opcode: Opcode, offset: u32, locals: &mut LocalTable) {
        let (right, left) = (self.pop_value(), self.pop_value());
        let (hash, source_access) = match ExpressionHash::binary(opcode, left.hash, right.hash) {
            BinaryHash::FirstOperand => (left.hash.with_root(opcode), left.source_access),
            BinaryHash::SecondOperand => (right.hash.with_root(opcode), right.source_access),
            BinaryHash::Distinct(hash, use_contexts) => {
                left.record_use(locals, use_contexts[0]);
                right.record_use(locals, use_contexts[1]);
                let operator = CodePoint { offset, access_index: locals.access_count() };
                if rules::is_operand_order_stable(opcode, left.hash.root_opcode, right.hash.root_opcode) {
                    self.add_operand_pair(&left, &right, operator, hash.root_hash, SwapKind::Operands, false);
                } else if opcode::is_ordering(opcode) && right.hash.root_opcode == opcode::CONST {
                    self.add_constant_comparison(&left, &right, opcode, operator);
                } else if rules::is_ref_eq_order_stable(opcode, left.hash.root_opcode, right.hash.root_opcode) {
                    self.add_operand_pair(&left, &right, operator, hash.root_hash, SwapKind::Operands, true);
                }
                (hash, OptionalIndex::NONE)
            }
        };
        self.stack
            .push(StackValue { source_access, ..left.into_result(hash, Effects::of_opcode(opcode) | right.effects) });
    }

    pub(crate) fn visit_select(&mut self, offset: u32, locals: &mut LocalTable) {
        let (condition, false_arm, true_arm) = (self.pop_value(), self.pop_value(), self.pop_value());
        let (hash, salt) = ExpressionHash::select([true_arm.hash, false_arm.hash], condition.hash);
        true_arm.record_use(locals, hash.use_context());
        false_arm.record_use(locals, hash.use_context());
        condition.record_use(locals, CONDITION_CONTEXT);
        if rules::is_arm_order_stable(true_arm.hash.root_opcode, false_arm.hash.root_opcode, condition.hash.root_opcode)
            && condition.effects.is_movable()
        {
            let end = CodePoint { offset: condition.start, access_index: condition.first_access };
            self.add_operand_pair(&true_arm, &false_arm, end, salt, SwapKind::Select { comparison: offset - 1 }, false);
        }
        self.stack.push(true_arm.into_result(hash, false_arm.effects | condition.effects));
    }

    pub(crate) fn visit_generic(&mut self, instruction: GenericInstruction, locals: &mut LocalTable) {
        let GenericInstruction { opcode, offset, hashed_immediate, arity, mut effects, stored_extent } = instruction;
        let remaining_height = self.stack.len().saturating_sub(arity.pops);
        let operands = &self.stack[remaining_height..];
        let hash = ExpressionHash::generic(opcode, hashed_immediate, operands.iter().map(|operand| operand.hash));
        if operands.len() < arity.pops || arity.pushes > 1 {
            effects = Effects::IMMOVABLE;
        }
        for (operand_index, operand) in (0..).zip(operands) {
            operand.record_use(locals, hash.operand_use_context(operand_index));
            effects = effects | operand.effects;
        }
        let (start, first_access) =
            operands.first().map_or((offset, locals.access_count()), |first| (first.start, first.first_access));
        let result = StackValue { hash, start, first_access, source_access: OptionalIndex::NONE, effects };
        self.stack.truncate(remaining_height);
        match arity.pushes {
            0 => {
                let instructions = InstructionRange {
                    hash: hash.depth1_hash,
                    ..result.to_range(UNRESOLVED_END, locals.access_count())
                };
                self.add_statement(Statement { instructions, sets_local: false, stored_extent });
            }
            1 => self.stack.push(result),
            _ => self.clear_stack(),
        }
    }

    /// Adds a candidate if the effects of the two operands commute. `second` extends up to `end`.
    #[inline(always)]
    fn add_operand_pair(
        &mut self,
        first: &StackValue,
        second: &StackValue,
        end: CodePoint,
        hash: u32,
        kind: SwapKind,
        are_references: bool,
    ) {
        if first.effects.commutes_with_refined(second.effects) {
            let operands =
                [first.to_range(second.start, second.first_access), second.to_range(end.offset, end.access_index)];
            let origins = [first, second].map(StackValue::origin);
            self.operand_pairs.push(OperandPair { operands, hash, kind, are_references, origins });
        }
    }

    /// Adds a candidate if the comparison `opcode` at `operator` has an equivalent form of the same size.
    #[inline(always)]
    fn add_constant_comparison(
        &mut self,
        operand: &StackValue,
        constant: &StackValue,
        opcode: Opcode,
        operator: CodePoint,
    ) {
        // A constant is immovable only if a statement separates it from the comparison.
        if constant.effects.is_movable()
            && operand.hash.root_opcode != opcode::CONST
            && let Some((hash, is_inclusive)) =
                rules::classify_bound(opcode, constant.hash.root_hash, operator.offset - constant.start - 1)
        {
            self.constant_comparisons.push(ConstantComparison {
                start: constant.start,
                comparison: operator.offset,
                constant: constant.hash.root_hash as i32,
                is_inclusive,
                hash,
                operand_hash: operand.hash.depth2_hash,
                operand_access: operand.source_access,
                next_access: operator.access_index,
            });
        }
    }

    #[inline(always)]
    fn add_statement(&mut self, statement: Statement) {
        // The statement separates the value on top of the stack from its consumer, so they form no contiguous
        // expression.
        if let Some(top) = self.stack.last_mut() {
            top.effects = Effects::IMMOVABLE;
        }
        if statement.instructions.effects.is_movable() {
            self.statements.push(statement);
            self.has_unresolved_statement = true;
        }
    }

    #[inline(always)]
    fn pop_value(&mut self) -> StackValue {
        self.stack.pop().unwrap_or(StackValue::UNKNOWN)
    }
}

/// Whether a store has a `local.get` as its base, and no operand with side effects.
#[inline(always)]
fn is_pure_store_via_local(base: &StackValue, value: &StackValue) -> bool {
    (base.hash.root_opcode == opcode::LOCAL_GET) & (base.effects | value.effects).is_pure()
}
