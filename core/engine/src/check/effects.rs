//! Effect analysis of an instruction range: its stack effect, its accesses to locals, and its side effects and traps.

use wasmparser::{
    BlockType, CompositeInnerType, CompositeType, ContType, FrameKind, FrameStack, FuncType, Handle, MemArg,
    MemArgTarget, ModuleArity, Operator, RefType, ResumeTable, SubType, UnpackedIndex, ValType, ValidatorResources,
    VisitOperator, VisitSimdOperator, WasmModuleResources,
};

use super::locals::LocalTypes;
use super::{SwapViolation, create_reader};

/// The side effects of code, apart from those on locals and the operand stack, from weakest to strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Pure,
    /// Reads mutable state that is not shared between threads, and cannot trap.
    Reads,
    /// Reads unshared state, and traps only on an out-of-bounds memory access.
    Loads,
    /// Reads unshared state, and traps only on a null reference.
    Dereferences,
    /// Writes state, accesses shared state, or traps for another reason.
    Arbitrary,
    MayThrow,
    /// Is not straight-line code.
    Control,
}

impl Effect {
    /// The least upper bound of two effects.
    fn join(self, other: Self) -> Self {
        let (weaker, stronger) = (self.min(other), self.max(other));
        if (weaker, stronger) == (Self::Loads, Self::Dereferences) { Self::Arbitrary } else { stronger }
    }

    pub(crate) fn commutes_with(self, other: Self) -> bool {
        self.min(other) == Self::Pure || self.join(other) < Self::Arbitrary
    }
}

/// The types of the module and of the function that contain an instruction range.
#[derive(Clone, Copy)]
pub struct TypeContext<'a> {
    pub resources: &'a ValidatorResources,
    pub local_types: &'a LocalTypes,
}

#[derive(Clone, Copy)]
pub struct LocalAccess {
    pub local: u32,
    pub is_write: bool,
}

/// Proves that `code` is straight-line code with the stack type `[] -> [result_count values]`, and fills `accesses`.
pub(crate) fn analyze_effects(
    code: &[u8],
    result_count: u32,
    context: TypeContext<'_>,
    accesses: &mut Vec<LocalAccess>,
) -> Result<Effect, SwapViolation> {
    accesses.clear();
    let mut visitor = EffectVisitor {
        context,
        accesses,
        effect: Effect::Pure,
        stack_height: Some(0),
        previous_pushed_local: None,
        pushed_local: None,
    };
    let mut reader = create_reader(code);
    while !reader.eof() {
        reader.visit_operator(&mut visitor).map_err(|_| SwapViolation::InvalidRange)?;
    }
    match visitor {
        EffectVisitor { effect: Effect::Control, .. } => Err(SwapViolation::ControlFlow),
        EffectVisitor { stack_height, .. } if stack_height != Some(result_count) => Err(SwapViolation::StackEffect),
        EffectVisitor { effect, .. } => Ok(effect),
    }
}

struct EffectVisitor<'a> {
    context: TypeContext<'a>,
    accesses: &'a mut Vec<LocalAccess>,
    effect: Effect,
    /// `None` after a stack underflow, which means that the range consumes a value from outside.
    stack_height: Option<u32>,
    /// The local whose value the previous instruction pushed.
    previous_pushed_local: Option<u32>,
    /// The local whose value the current instruction pushes.
    pushed_local: Option<u32>,
}

impl EffectVisitor<'_> {
    #[inline]
    fn add_instruction(&mut self, effect: Effect, arity: Option<(u32, u32)>) {
        self.effect = self.effect.join(effect);
        self.previous_pushed_local = self.pushed_local.take();
        self.stack_height = self
            .stack_height
            .zip(arity)
            .and_then(|(stack_height, (pops, pushes))| stack_height.checked_sub(pops)?.checked_add(pushes));
    }

    fn add_access(&mut self, local: u32, is_write: bool) -> Effect {
        self.accesses.push(LocalAccess { local, is_write });
        Effect::Pure
    }

    /// Records an access that pushes the value of the local.
    fn add_pushing_access(&mut self, local: u32, is_write: bool) -> Effect {
        self.pushed_local = Some(local);
        self.add_access(local, is_write)
    }

    fn classify_field_read(&self, type_index: u32, field: u32) -> Effect {
        let Some(CompositeType { inner: CompositeInnerType::Struct(struct_type), shared: false, .. }) =
            self.context.sub_type_at(type_index).map(|sub_type| &sub_type.composite_type)
        else {
            return Effect::Arbitrary;
        };
        let operand = self.previous_pushed_local.and_then(|local| self.context.local_types.get_type(local));
        match (operand, struct_type.fields.get(field as usize)) {
            (Some(ValType::Ref(reference)), Some(field)) if !reference.is_nullable() => {
                if field.mutable {
                    Effect::Reads
                } else {
                    Effect::Pure
                }
            }
            _ => Effect::Dereferences,
        }
    }

    fn classify_global_read(&self, index: u32) -> Effect {
        match self.context.resources.global_at(index) {
            Some(global) if !global.mutable => Effect::Pure,
            Some(global) if !global.shared => Effect::Reads,
            _ => Effect::Arbitrary,
        }
    }

    fn classify_memory_read(&self, index: u32) -> Effect {
        if self.context.resources.memory_at(index).is_some_and(|memory| !memory.shared) {
            Effect::Loads
        } else {
            Effect::Arbitrary
        }
    }

    fn classify_load(&self, memarg: MemArg) -> Effect {
        match memarg.target {
            MemArgTarget::Memory(index) => self.classify_memory_read(index),
            MemArgTarget::Array(_) => Effect::Control,
        }
    }
}

fn classify_resume(table: &ResumeTable) -> Effect {
    let has_branch = table.handlers.iter().any(|handler| matches!(handler, Handle::OnLabel { .. }));
    if has_branch { Effect::Control } else { Effect::MayThrow }
}

/// The effect of an operator, from its name, immediates, proposal and arity in wasmparser's operator table.
#[rustfmt::skip]
macro_rules! classify_operator {
    ($visitor:ident LocalGet [$local:ident] $($_:tt)*) => { $visitor.add_pushing_access($local, false) };
    ($visitor:ident LocalSet [$local:ident] $($_:tt)*) => { $visitor.add_access($local, true) };
    ($visitor:ident LocalTee [$local:ident] $($_:tt)*) => { $visitor.add_pushing_access($local, true) };
    ($visitor:ident GlobalGet [$global:ident] $($_:tt)*) => { $visitor.classify_global_read($global) };
    ($visitor:ident StructGet [$type:ident $field:ident] $($_:tt)*) => { $visitor.classify_field_read($type, $field) };
    ($visitor:ident StructGetS [$type:ident $field:ident] $($_:tt)*) => { $visitor.classify_field_read($type, $field) };
    ($visitor:ident StructGetU [$type:ident $field:ident] $($_:tt)*) => { $visitor.classify_field_read($type, $field) };
    ($visitor:ident MemorySize [$memory:ident] $($_:tt)*) => { $visitor.classify_memory_read($memory) };
    ($visitor:ident Resume [$type:ident $table:ident] $($_:tt)*) => { classify_resume(&$table) };
    ($visitor:ident ResumeThrow [$type:ident $tag:ident $table:ident] $($_:tt)*) => { classify_resume(&$table) };
    ($visitor:ident ResumeThrowRef [$type:ident $table:ident] $($_:tt)*) => { classify_resume(&$table) };
    ($visitor:ident $op:ident [$memarg:ident $($lane:ident)?] $proposal:ident (arity memarg $pops:tt -> 1)) => {
        $visitor.classify_load($memarg)
    };
    ($visitor:ident $op:ident $args:tt $proposal:ident (arity memarg $pops:tt -> 0)) => { Effect::Arbitrary };
    ($visitor:ident $op:ident $args:tt $proposal:ident $arity:tt) => {
        const { get_static_effect(Opcode::$op, default_effect!($proposal $arity)) }
    };
}

/// The effect of the operators that [`get_static_effect`] does not list. Unknown proposals get the conservative answer.
#[rustfmt::skip]
macro_rules! default_effect {
    ($proposal:ident (arity custom)) => { Effect::Control };
    (mvp $arity:tt) => { Effect::Pure };
    (sign_extension $arity:tt) => { Effect::Pure };
    (saturating_float_to_int $arity:tt) => { Effect::Pure };
    (wide_arithmetic $arity:tt) => { Effect::Pure };
    (simd $arity:tt) => { Effect::Pure };
    (relaxed_simd $arity:tt) => { Effect::Pure };
    ($proposal:ident $arity:tt) => { Effect::Arbitrary };
}

macro_rules! define_opcodes {
    ($(@$proposal:ident $op:ident $({ $($immediates:tt)* })? => $visit:ident $arity:tt)*) => {
        /// Operators without their immediates.
        #[derive(Clone, Copy)]
        #[allow(dead_code)]
        enum Opcode { $($op),* }
    };
}
wasmparser::for_each_operator!(define_opcodes);

const fn get_static_effect(opcode: Opcode, default: Effect) -> Effect {
    use Opcode::*;
    match opcode {
        Unreachable | ThrowRef | Rethrow => Effect::Control,
        Call | CallIndirect | CallRef | Suspend | Switch => Effect::MayThrow,
        GlobalSet | MemoryGrow | StructNewDesc | ContBind => Effect::Arbitrary,
        RefAsNonNull | ArrayLen => Effect::Dereferences,
        // These allocate a fixed size, and allocation failure is not observable program behavior.
        StructNew | StructNewDefault | ArrayNewFixed => Effect::Pure,
        I32DivS | I32DivU | I32RemS | I32RemU | I64DivS | I64DivU | I64RemS | I64RemU => Effect::Arbitrary,
        I32TruncF32S | I32TruncF32U | I32TruncF64S | I32TruncF64U => Effect::Arbitrary,
        I64TruncF32S | I64TruncF32U | I64TruncF64S | I64TruncF64U => Effect::Arbitrary,
        TableSize => Effect::Reads,
        TypedSelect | RefNull | RefFunc | RefIsNull | RefEq | RefI31 => Effect::Pure,
        RefTestNonNull | RefTestNullable | AnyConvertExtern | ExternConvertAny => Effect::Pure,
        _ => default,
    }
}

macro_rules! get_arity {
    ($visitor:ident (arity $(memarg)? $pops:literal -> $pushes:literal) $operator:expr) => {
        Some(($pops, $pushes))
    };
    ($visitor:ident (arity custom) $operator:expr) => {
        $operator.operator_arity(&$visitor.context)
    };
}

macro_rules! define_visit_methods {
    ($(@$proposal:ident $op:ident $({ $($arg:ident: $type:ty),* })? => $visit:ident $arity:tt)*) => {$(
        #[allow(unused_variables)]
        fn $visit(&mut self $($(, $arg: $type)*)?) {
            let effect = classify_operator!(self $op [$($($arg)*)?] $proposal $arity);
            self.add_instruction(effect, get_arity!(self $arity Operator::$op $({ $($arg),* })?));
        }
    )*};
}

impl<'a> VisitOperator<'a> for EffectVisitor<'_> {
    type Output = ();

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = ()>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(define_visit_methods);
}

impl VisitSimdOperator<'_> for EffectVisitor<'_> {
    wasmparser::for_each_visit_simd_operator!(define_visit_methods);
}

impl FrameStack for EffectVisitor<'_> {
    fn current_frame(&self) -> Option<FrameKind> {
        Some(FrameKind::Block)
    }
}

impl TypeContext<'_> {
    fn resolve_type(&self, index: UnpackedIndex) -> Option<&SubType> {
        match index.as_core_type_id() {
            Some(id) => Some(self.resources.sub_type_at_id(id)),
            None => self.resources.sub_type_at(index.as_module_index()?),
        }
    }
}

/// Lets wasmparser compute the arity of calls and other polymorphic operators. Straight-line code has no labels.
impl ModuleArity for TypeContext<'_> {
    fn sub_type_at(&self, index: u32) -> Option<&SubType> {
        self.resources.sub_type_at(index)
    }

    fn tag_type_arity(&self, index: u32) -> Option<(u32, u32)> {
        self.resources.tag_at(index).map(|tag| (tag.params().len() as u32, tag.results().len() as u32))
    }

    fn type_index_of_function(&self, index: u32) -> Option<u32> {
        self.resources.type_index_of_function(index)
    }

    fn func_type_of_cont_type(&self, continuation: &ContType) -> Option<&FuncType> {
        self.resolve_type(continuation.0.unpack()).map(SubType::unwrap_func)
    }

    fn sub_type_of_ref_type(&self, reference: &RefType) -> Option<&SubType> {
        self.resolve_type(reference.type_index()?.unpack())
    }

    fn control_stack_height(&self) -> u32 {
        0
    }

    fn label_block(&self, _depth: u32) -> Option<(BlockType, FrameKind)> {
        None
    }
}
