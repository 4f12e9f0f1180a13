//! Walks the original body to build its control-flow graph, and pairs each local access with the recolored one.
//!
//! A local that is neither the old nor the new operand of a changed access keeps its values, so it is skipped.

use wasmparser::{
    BinaryReader, BrTable, Catch, FrameKind, FrameStack, Handle, ResumeTable, TryTable, VisitOperator,
    VisitSimdOperator,
};

use super::ByteClass;
use super::cfg::ControlFlowGraph;
use super::diff::{ChangedLocals, LOCAL_GET, LOCAL_TEE};
use super::error::{BodyError, Violation};
use super::locals::LocalTypes;
use super::reaching_definitions::{LocalPair, ReachingDefinitions};
use crate::module::{FEATURES, Function};

/// The facts about a body that swaps are checked against. No swap moves a control instruction, so swaps preserve them.
pub struct BodySummary<'a> {
    /// The ascending offsets of the instructions that are followed by a join point.
    pub join_offsets: &'a [usize],
    /// The ascending offsets at which regions with an exception handler alternately start and end.
    handler_boundaries: &'a [usize],
    pub local_types: &'a LocalTypes,
}

impl BodySummary<'_> {
    /// Whether the function may catch an exception from the instruction at `offset`.
    pub(crate) fn has_handler_at(&self, offset: usize) -> bool {
        self.handler_boundaries.partition_point(|&boundary| boundary < offset) % 2 == 1
    }
}

#[derive(Default)]
pub struct RecoloringChecker {
    local_types: LocalTypes,
    cfg: ControlFlowGraph,
    reaching_definitions: ReachingDefinitions,
    join_offsets: Vec<usize>,
    handler_boundaries: Vec<usize>,
}

impl RecoloringChecker {
    /// Proves a recoloring correct. The bodies differ only in accesses to `changed_locals` and in equivalent comparisons.
    pub(crate) fn check_recoloring(
        &mut self,
        function: &Function,
        original: &[u8],
        recolored: &[u8],
        byte_classes: &[ByteClass],
        changed_locals: &ChangedLocals,
    ) -> Result<BodySummary<'_>, BodyError> {
        self.local_types.read_declarations(function, original)?;
        self.cfg.reset();
        self.reaching_definitions.reset(self.local_types.len());
        self.join_offsets.clear();
        self.handler_boundaries.clear();
        let mut visitor = Visitor { checker: self, recolored, offset: 0, first_error: None };
        let operand_flags = std::array::from_fn(|byte| {
            if changed_locals.may_contain(byte as u8) { ALWAYS | IF_LOCAL_CHANGED } else { ALWAYS }
        });
        let mut buffer = [0; CHUNK_BYTES];
        for start in (0..original.len()).step_by(CHUNK_BYTES) {
            for &offset in
                find_relevant_offsets(&original[start..], &byte_classes[start..], &operand_flags, &mut buffer)
            {
                let offset = start + usize::from(offset);
                visitor.offset = offset;
                BinaryReader::new_features(&original[offset..], offset as u64, FEATURES)
                    .visit_operator(&mut visitor)?;
            }
        }
        if let Some(error) = visitor.first_error {
            return Err(error);
        }
        self.reaching_definitions.check_exposed_uses(&self.cfg, self.local_types.parameter_count)?;
        Ok(BodySummary {
            join_offsets: &self.join_offsets,
            handler_boundaries: &self.handler_boundaries,
            local_types: &self.local_types,
        })
    }
}

/// The number of bytes that one call of [`find_relevant_offsets`] filters.
const CHUNK_BYTES: usize = 1024;

const ALWAYS: u8 = 1;
const IF_LOCAL_CHANGED: u8 = 2;

/// For each opcode, the condition under which the instruction must be decoded. In the range from `drop` to the
/// sign-extension operators, only `try_table` affects control flow.
const OPCODE_FLAGS: [u8; 256] = {
    let (mut table, mut opcode) = ([ALWAYS; 256], 0x1a);
    while opcode <= 0xc4 {
        table[opcode as usize] = match opcode {
            0x1d..=0x1f => ALWAYS,
            LOCAL_GET..=LOCAL_TEE => IF_LOCAL_CHANGED,
            _ => 0,
        };
        opcode += 1;
    }
    table
};

/// The offsets of the instructions in the first chunk of `code` that must be decoded. `operand_flags` has the conditions
/// that are satisfied for each value of an instruction's second byte.
fn find_relevant_offsets<'a>(
    code: &[u8],
    byte_classes: &[ByteClass],
    operand_flags: &[u8; 256],
    buffer: &'a mut [u16; CHUNK_BYTES],
) -> &'a [u16] {
    let mut count = 0;
    // The condition is unpredictable, so the loop is branchless. It omits the function's final `end`, which no use follows.
    for ((&[opcode, operand], &class), offset) in code.array_windows().zip(byte_classes).zip(0..CHUNK_BYTES as u16) {
        buffer[count % CHUNK_BYTES] = offset;
        count +=
            usize::from(OPCODE_FLAGS[usize::from(opcode)] & operand_flags[usize::from(operand)] & class as u8 != 0);
    }
    &buffer[..count]
}

struct Visitor<'a> {
    checker: &'a mut RecoloringChecker,
    recolored: &'a [u8],
    /// The offset of the current instruction.
    offset: usize,
    first_error: Option<BodyError>,
}

impl Visitor<'_> {
    fn add_access(&mut self, original: u32, is_definition: bool) {
        let new = BinaryReader::new(&self.recolored[self.offset + 1..], 0).read_var_u32().unwrap_or(u32::MAX);
        let RecoloringChecker { reaching_definitions, cfg, local_types, .. } = &mut *self.checker;
        if !(original == new && original < local_types.len() || local_types.have_same_type(original, new)) {
            let violation = Violation::LocalTypeMismatch { original_local: original, new_local: new };
            self.first_error.get_or_insert(violation.at(self.offset));
        } else if is_definition {
            reaching_definitions.add_definition(LocalPair { original, new }, cfg);
        } else if let Err(error) = reaching_definitions.add_use(LocalPair { original, new }, self.offset as u32, cfg) {
            self.first_error.get_or_insert(error);
        }
    }

    /// Like [`Self::update_frames`], for an instruction that is followed by a join point.
    #[inline]
    fn add_join_point(&mut self, update: impl FnOnce(&mut ControlFlowGraph)) {
        self.checker.join_offsets.push(self.offset);
        self.update_frames(update);
    }

    /// Updates the control stack, and records whether that enters or leaves a region with an exception handler.
    #[inline]
    fn update_frames(&mut self, update: impl FnOnce(&mut ControlFlowGraph)) {
        update(&mut self.checker.cfg);
        if self.checker.cfg.has_handler() != (self.checker.handler_boundaries.len() % 2 == 1) {
            self.checker.handler_boundaries.push(self.offset);
        }
    }

    fn add_try_table(&mut self, table: &TryTable) {
        self.update_frames(|cfg| cfg.push_frame(FrameKind::TryTable));
        for catch in &table.catches {
            match *catch {
                Catch::One { label, .. } | Catch::OneRef { label, .. } => {
                    self.checker.cfg.add_catch_clause(label, false)
                }
                Catch::All { label } | Catch::AllRef { label } => self.checker.cfg.add_catch_clause(label, true),
            }
        }
    }

    fn add_unconditional_branch(&mut self, depth: u32) {
        self.checker.cfg.add_branch(depth);
        self.checker.cfg.mark_unreachable();
    }

    fn add_conditional_branch(&mut self, depth: u32) {
        self.checker.cfg.add_branch(depth);
        self.checker.cfg.split_block();
    }

    fn add_branch_table(&mut self, table: &BrTable) {
        table.targets().flatten().for_each(|depth| self.checker.cfg.add_branch(depth));
        self.add_unconditional_branch(table.default());
    }

    fn add_throw(&mut self) {
        self.checker.cfg.add_throwing_instruction();
        self.checker.cfg.mark_unreachable();
    }

    fn add_resume(&mut self, table: &ResumeTable) {
        for handler in &table.handlers {
            if let Handle::OnLabel { label, .. } = *handler {
                self.add_conditional_branch(label);
            }
        }
        self.checker.cfg.add_throwing_instruction();
    }
}

/// The effect of each operator on the control-flow graph and on locals.
macro_rules! handle_operator {
    ($visitor:ident LocalGet $local:ident) => { $visitor.add_access($local, false) };
    ($visitor:ident LocalSet $local:ident) => { $visitor.add_access($local, true) };
    ($visitor:ident LocalTee $local:ident) => { $visitor.add_access($local, true) };

    ($visitor:ident Block $type:ident) => { $visitor.checker.cfg.push_frame(FrameKind::Block) };
    ($visitor:ident Loop $type:ident) => { $visitor.add_join_point(|cfg| cfg.push_frame(FrameKind::Loop)) };
    ($visitor:ident If $type:ident) => { $visitor.checker.cfg.push_frame(FrameKind::If) };
    ($visitor:ident Else) => { $visitor.add_join_point(|cfg| cfg.start_arm(FrameKind::Else)) };
    ($visitor:ident Try $type:ident) => { $visitor.update_frames(|cfg| cfg.push_frame(FrameKind::LegacyTry)) };
    ($visitor:ident TryTable $table:ident) => { $visitor.add_try_table(&$table) };
    ($visitor:ident Catch $tag:ident) => { $visitor.add_join_point(|cfg| cfg.start_arm(FrameKind::LegacyCatch)) };
    ($visitor:ident CatchAll) => { $visitor.add_join_point(|cfg| cfg.start_arm(FrameKind::LegacyCatchAll)) };
    ($visitor:ident Delegate $depth:ident) => { $visitor.add_join_point(|cfg| cfg.pop_frame($depth)) };
    ($visitor:ident End) => { $visitor.add_join_point(|cfg| cfg.pop_frame(0)) };

    ($visitor:ident Br $depth:ident) => { $visitor.add_unconditional_branch($depth) };
    ($visitor:ident BrTable $table:ident) => { $visitor.add_branch_table(&$table) };
    ($visitor:ident Unreachable) => { $visitor.checker.cfg.mark_unreachable() };
    ($visitor:ident Return) => { $visitor.checker.cfg.mark_unreachable() };
    // A tail call pops the call frame first, so this function's handlers cannot catch the callee's exceptions.
    ($visitor:ident ReturnCall $($_:ident)*) => { $visitor.checker.cfg.mark_unreachable() };
    ($visitor:ident ReturnCallIndirect $($_:ident)*) => { $visitor.checker.cfg.mark_unreachable() };
    ($visitor:ident ReturnCallRef $($_:ident)*) => { $visitor.checker.cfg.mark_unreachable() };

    ($visitor:ident Throw $tag:ident) => { $visitor.add_throw() };
    ($visitor:ident ThrowRef) => { $visitor.add_throw() };
    ($visitor:ident Rethrow $depth:ident) => { $visitor.add_throw() };
    ($visitor:ident Call $($_:ident)*) => { $visitor.checker.cfg.add_throwing_instruction() };
    ($visitor:ident CallIndirect $($_:ident)*) => { $visitor.checker.cfg.add_throwing_instruction() };
    ($visitor:ident CallRef $($_:ident)*) => { $visitor.checker.cfg.add_throwing_instruction() };
    ($visitor:ident Suspend $($_:ident)*) => { $visitor.checker.cfg.add_throwing_instruction() };
    ($visitor:ident Switch $($_:ident)*) => { $visitor.checker.cfg.add_throwing_instruction() };
    ($visitor:ident Resume $type:ident $table:ident) => { $visitor.add_resume(&$table) };
    ($visitor:ident ResumeThrow $type:ident $tag:ident $table:ident) => { $visitor.add_resume(&$table) };
    ($visitor:ident ResumeThrowRef $type:ident $table:ident) => { $visitor.add_resume(&$table) };

    ($visitor:ident $other:ident $($first:ident $($_:ident)*)?) => { handle_operator!(@default $visitor $($first $first)?) };
    // Every other operator with a label is a conditional branch: `br_if` and all of `br_on_*`.
    (@default $visitor:ident relative_depth $depth:ident) => { $visitor.add_conditional_branch($depth) };
    (@default $($_:ident)*) => { () };
}

macro_rules! define_visit_methods {
    ($(@$proposal:ident $op:ident $({ $($arg:ident: $type:ty),* })? => $visit:ident $arity:tt)*) => {$(
        #[inline]
        #[allow(unused_variables)]
        fn $visit(&mut self $($(, $arg: $type)*)?) {
            handle_operator!(self $op $($($arg)*)?)
        }
    )*};
}

impl<'a> VisitOperator<'a> for Visitor<'_> {
    type Output = ();

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = ()>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(define_visit_methods);
}

impl VisitSimdOperator<'_> for Visitor<'_> {
    wasmparser::for_each_visit_simd_operator!(define_visit_methods);
}

impl FrameStack for Visitor<'_> {
    #[inline]
    fn current_frame(&self) -> Option<FrameKind> {
        self.checker.cfg.current_frame_kind()
    }
}
