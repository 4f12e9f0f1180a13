//! The slow path of decoding: a wasmparser visitor that validates each operator and dispatches it to its handler.

use wasmparser::{FrameKind, FrameStack, MemArg, VisitOperator, VisitSimdOperator};

use super::{Decoder, Result};
use crate::analysis::expression::Arity;
use crate::format::Effects;
use crate::format::context_hash::{fold_constant, mix};

/// Out-of-line handlers that read the opcode at run time. Hundreds of operators share them, which limits code size.
impl Decoder<'_> {
    #[inline(never)]
    pub(super) fn handle_any_load(&mut self, memarg: MemArg) {
        self.handle_load(self.read_opcode(), memarg);
    }

    #[inline(never)]
    pub(super) fn handle_any_store(&mut self, memarg: MemArg) {
        self.handle_store(self.read_opcode(), memarg);
    }

    #[inline(never)]
    fn handle_any_unary(&mut self) {
        self.handle_unary(self.read_opcode());
    }

    #[inline(never)]
    pub(super) fn handle_any_binary(&mut self) {
        self.handle_binary(self.read_opcode());
    }
}

/// Dispatches a control instruction. Any other reachable instruction is passed to `dispatch_non_control!`.
#[rustfmt::skip]
macro_rules! dispatch_operator {
    ($decoder:ident @custom_descriptors $($rest:tt)*) => { $decoder.has_unsupported_operator = true };
    ($decoder:ident @memory_control $($rest:tt)*) => { $decoder.has_unsupported_operator = true };
    ($decoder:ident @shared_everything_threads $($rest:tt)*) => { $decoder.has_unsupported_operator = true };
    ($decoder:ident @$proposal:ident Block $($rest:tt)*) => { $decoder.handle_frame_start(FrameKind::Block) };
    ($decoder:ident @$proposal:ident Loop $($rest:tt)*) => { $decoder.handle_frame_start(FrameKind::Loop) };
    ($decoder:ident @$proposal:ident Try $($rest:tt)*) => { $decoder.handle_frame_start(FrameKind::LegacyTry) };
    ($decoder:ident @$proposal:ident If $($rest:tt)*) => { $decoder.handle_frame_start(FrameKind::If) };
    ($decoder:ident @$proposal:ident TryTable [$table:ident] $($rest:tt)*) => { $decoder.handle_join(|cfg, access_count| cfg.push_try_table(&$table.catches, access_count)) };
    ($decoder:ident @$proposal:ident Else $($rest:tt)*) => { $decoder.handle_arm(FrameKind::Else) };
    ($decoder:ident @$proposal:ident Catch $($rest:tt)*) => { $decoder.handle_arm(FrameKind::LegacyCatch) };
    ($decoder:ident @$proposal:ident CatchAll $($rest:tt)*) => { $decoder.handle_arm(FrameKind::LegacyCatchAll) };
    ($decoder:ident @$proposal:ident End $($rest:tt)*) => { $decoder.handle_frame_end(None) };
    ($decoder:ident @$proposal:ident Delegate [$depth:ident] $($rest:tt)*) => { $decoder.handle_frame_end(Some($depth)) };
    ($decoder:ident @$proposal:ident Br [$depth:ident] $($rest:tt)*) => { $decoder.handle_br($depth) };
    ($decoder:ident @$proposal:ident BrIf [$depth:ident] $($rest:tt)*) => { $decoder.handle_br_if($depth) };
    ($decoder:ident @$proposal:ident BrTable [$table:ident] $($rest:tt)*) => { $decoder.handle_branch($table.targets().flatten().chain([$table.default()]), false) };
    ($decoder:ident @$proposal:ident BrOnNull [$depth:ident] $($rest:tt)*) => { $decoder.handle_branch([$depth], true) };
    ($decoder:ident @$proposal:ident BrOnNonNull [$depth:ident] $($rest:tt)*) => { $decoder.handle_branch([$depth], true) };
    ($decoder:ident @$proposal:ident BrOnCast [$depth:ident $($types:ident)*] $($rest:tt)*) => { $decoder.handle_branch([$depth], true) };
    ($decoder:ident @$proposal:ident BrOnCastFail [$depth:ident $($types:ident)*] $($rest:tt)*) => { $decoder.handle_branch([$depth], true) };
    ($decoder:ident @$proposal:ident Unreachable $($rest:tt)*) => { $decoder.handle_branch([], false) };
    ($decoder:ident @$proposal:ident Return $($rest:tt)*) => { $decoder.handle_branch([], false) };
    ($decoder:ident @$proposal:ident ReturnCallRef $($rest:tt)*) => { $decoder.handle_branch([], false) };
    ($decoder:ident @tail_call $($rest:tt)*) => { $decoder.handle_branch([], false) };
    ($decoder:ident @$proposal:ident Throw $($rest:tt)*) => { $decoder.handle_throw(false) };
    ($decoder:ident @$proposal:ident ThrowRef $($rest:tt)*) => { $decoder.handle_throw(false) };
    ($decoder:ident @$proposal:ident Rethrow $($rest:tt)*) => { $decoder.handle_throw(false) };
    ($decoder:ident @$proposal:ident Resume [$ty:ident $table:ident] $($rest:tt)*) => { $decoder.handle_resume(&$table) };
    ($decoder:ident @$proposal:ident ResumeThrow [$ty:ident $tag:ident $table:ident] $($rest:tt)*) => { $decoder.handle_resume(&$table) };
    ($decoder:ident @$proposal:ident ResumeThrowRef [$ty:ident $table:ident] $($rest:tt)*) => { $decoder.handle_resume(&$table) };
    // A suspended continuation can be resumed with an exception.
    ($decoder:ident @$proposal:ident Suspend $($rest:tt)*) => { $decoder.handle_throw(true) };
    ($decoder:ident @$proposal:ident Switch $($rest:tt)*) => { $decoder.handle_throw(true) };
    ($decoder:ident @$proposal:ident ContBind $($rest:tt)*) => { $decoder.analysis.expressions.clear_stack() };
    ($decoder:ident @$proposal:ident $($rest:tt)*) => { if $decoder.analysis.cfg.is_reachable { dispatch_non_control!($decoder $($rest)*) } };
}

/// Dispatches a reachable non-control instruction to the expression analyzer.
#[rustfmt::skip]
macro_rules! dispatch_non_control {
    ($decoder:ident LocalGet [$index:ident] $($rest:tt)*) => { $decoder.handle_local_get($index) };
    ($decoder:ident LocalSet [$index:ident] $($rest:tt)*) => { $decoder.handle_local_set($index) };
    ($decoder:ident LocalTee [$index:ident] $($rest:tt)*) => { $decoder.handle_local_tee($index) };
    ($decoder:ident I32Const [$value:ident] $($rest:tt)*) => { $decoder.handle_constant($value as u32) };
    ($decoder:ident I64Const [$value:ident] $($rest:tt)*) => { $decoder.handle_constant(fold_constant($value)) };
    ($decoder:ident F32Const [$value:ident] $($rest:tt)*) => { $decoder.handle_generic($value.bits(), 0, 1) };
    ($decoder:ident F64Const [$value:ident] $($rest:tt)*) => { $decoder.handle_generic(fold_constant($value.bits() as i64), 0, 1) };
    ($decoder:ident V128Const [$value:ident] $($rest:tt)*) => { $decoder.handle_generic(mix(fold_constant($value.i128() as i64), fold_constant(($value.i128() >> 64) as i64)), 0, 1) };
    ($decoder:ident Select $($rest:tt)*) => { $decoder.handle_select() };
    ($decoder:ident TypedSelect $($rest:tt)*) => { $decoder.handle_select() };
    ($decoder:ident Call [$function:ident] $($rest:tt)*) => { $decoder.handle_direct_call($function) };
    ($decoder:ident CallIndirect [$ty:ident $table:ident] $($rest:tt)*) => { $decoder.handle_call($ty, true) };
    ($decoder:ident CallRef [$ty:ident] $($rest:tt)*) => { $decoder.handle_call($ty, true) };
    ($decoder:ident StructNew [$ty:ident] $($rest:tt)*) => { $decoder.handle_generic(0, $decoder.get_struct_fields($ty).len(), 1) };
    ($decoder:ident ArrayNewFixed [$ty:ident $size:ident] $($rest:tt)*) => { $decoder.handle_generic(0, $size as usize, 1) };
    ($decoder:ident StructGet [$ty:ident $field:ident] $($rest:tt)*) => { $decoder.handle_struct_get($ty, $field, $field) };
    ($decoder:ident StructGetS [$ty:ident $field:ident] $($rest:tt)*) => { $decoder.handle_struct_get($ty, $field, 0) };
    ($decoder:ident StructGetU [$ty:ident $field:ident] $($rest:tt)*) => { $decoder.handle_struct_get($ty, $field, 0) };
    ($decoder:ident GlobalGet [$global:ident] $($rest:tt)*) => { $decoder.handle_global_get($global) };
    ($decoder:ident StructSet [$ty:ident $field:ident] $($rest:tt)*) => { $decoder.handle_struct_set($field) };
    ($decoder:ident $op:ident [$memarg:ident] arity memarg 1 -> 1) => { $decoder.handle_any_load($memarg) };
    ($decoder:ident $op:ident [$memarg:ident] arity memarg 2 -> 0) => { $decoder.handle_any_store($memarg) };
    ($decoder:ident $op:ident [$memarg:ident $lane:ident] arity memarg $pops:tt -> $pushes:tt) => { $decoder.handle_with_effects($decoder.read_opcode(), $memarg.offset as u32, Arity { pops: $pops, pushes: $pushes }, Effects::SIDE_EFFECTS) };
    ($decoder:ident $op:ident [] arity 1 -> 1) => { $decoder.handle_any_unary() };
    ($decoder:ident $op:ident [] arity 2 -> 1) => { $decoder.handle_any_binary() };
    ($decoder:ident $op:ident $args:tt arity $pops:literal -> $pushes:literal) => { $decoder.handle_generic(0, $pops, $pushes) };
    // Any other operator has an arity that depends on its immediates, and is conservatively assumed to branch.
    ($decoder:ident $($rest:tt)*) => { $decoder.has_unsupported_operator = true };
}

macro_rules! define_visit {
    ($visitor:ident $(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {$(
        #[allow(unused_variables, clippy::clone_on_copy)]
        fn $visit(&mut self $($(, $arg: $ty)*)?) -> Result {
            if self.should_validate {
                self.validator.$visitor(self.body_offset + u64::from(self.offset)).$visit($($($arg.clone()),*)?)?;
            }
            let decoder = self;
            dispatch_operator!(decoder @$proposal $op [$($($arg)*)?] $($arity)*);
            Ok(())
        }
    )*};
}
macro_rules! define_visit_scalar { ($($operators:tt)*) => { define_visit!(visitor $($operators)*); }; }
macro_rules! define_visit_simd { ($($operators:tt)*) => { define_visit!(simd_visitor $($operators)*); }; }

impl<'a> VisitOperator<'a> for Decoder<'_> {
    type Output = Result;

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = Result>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(define_visit_scalar);
}

impl<'a> VisitSimdOperator<'a> for Decoder<'_> {
    wasmparser::for_each_visit_simd_operator!(define_visit_simd);
}

impl FrameStack for Decoder<'_> {
    #[inline(always)]
    fn current_frame(&self) -> Option<FrameKind> {
        self.analysis.cfg.current_frame_kind()
    }
}
