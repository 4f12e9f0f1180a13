//! The single decoding pass over a function body. It passes each instruction to the validator, the control-flow graph
//! builder and the expression analyzer.

mod fast_path;
mod visitor;

use wasmparser::{
    BinaryReader, CompositeInnerType, FieldType, FrameKind, FuncValidator, Handle, MemArg, MemArgTarget, ResumeTable,
    ValType, ValidatorResources, WasmModuleResources,
};

use super::control_flow::ControlFlowGraph;
use super::expression::{Arity, GenericInstruction, MemoryTarget};
use super::{AccessExtent, DirectCall, FunctionAnalysis};
use crate::format::Effects;
use crate::format::context_hash::opcode::{self, Opcode};
use crate::module::{FEATURES, Function};

type Result<T = ()> = wasmparser::Result<T>;

/// The optional work of a decoding pass.
pub(super) struct DecodeOptions<'a> {
    /// If false, the body must already be known to be valid.
    pub should_validate: bool,
    /// Unless it is empty, the entry at the offset of each instruction is set to true.
    pub instruction_starts: &'a mut [bool],
}

/// Fills `analysis` with the accesses, basic blocks, calls and rewrite candidates of `body`.
pub(super) fn decode_body(
    analysis: &mut FunctionAnalysis,
    function: &Function,
    body: &[u8],
    options: DecodeOptions<'_>,
) -> Result {
    let DecodeOptions { should_validate, instruction_starts } = options;
    let body_offset = function.body.start as u64;
    let mut reader = BinaryReader::new_features(body, body_offset, FEATURES);
    let mut validator = function.create_validator(std::mem::take(&mut analysis.validator_allocations));
    if should_validate {
        validator.read_locals(&mut reader.clone())?;
    }
    let resources = &function.resources;
    let parameter_types = function.parameter_types();
    analysis.locals.reset(parameter_types.len(), &mut reader)?;
    analysis.calls.clear();
    analysis.cfg.reset();
    analysis.expressions.reset();
    let mut decoder = Decoder {
        analysis,
        validator,
        should_validate,
        resources,
        parameter_types,
        body,
        body_offset,
        offset: 0,
        is_first_memory_unshared: resources.memory_at(0).is_some_and(|memory| !memory.shared),
        has_unsupported_operator: false,
    };
    let mut offset = decoder.decode_fast_instructions(reader.current_position(), instruction_starts)?;
    while offset < body.len() {
        let next_offset = decoder.decode_with_wasmparser(offset, instruction_starts)?;
        offset = decoder.decode_fast_instructions(next_offset, instruction_starts)?;
    }
    decoder.create_reader(offset).finish_expression(&decoder)?;
    let Decoder { validator, has_unsupported_operator, .. } = decoder;
    analysis.validator_allocations = validator.into_allocations();
    if has_unsupported_operator {
        // Without accesses and candidates the function has no sites, so it is never rewritten.
        analysis.locals.clear_accesses();
        analysis.calls.clear();
        analysis.cfg.reset();
        analysis.expressions.reset();
    }
    analysis.locals.assign_bit_indices();
    analysis.cfg.finish(analysis.locals.access_count());
    Ok(())
}

struct Decoder<'a> {
    analysis: &'a mut FunctionAnalysis,
    validator: FuncValidator<&'a ValidatorResources>,
    should_validate: bool,
    resources: &'a ValidatorResources,
    parameter_types: &'a [ValType],
    body: &'a [u8],
    /// The offset of `body` in the module, for error messages.
    body_offset: u64,
    /// The offset of the current instruction in `body`.
    offset: u32,
    is_first_memory_unshared: bool,
    /// Whether the body has an operator whose control flow or arity the analysis does not model.
    has_unsupported_operator: bool,
}

impl<'a> Decoder<'a> {
    fn create_reader(&self, offset: usize) -> BinaryReader<'a> {
        BinaryReader::new_features(&self.body[offset..], self.body_offset + offset as u64, FEATURES)
    }

    #[inline(always)]
    fn begin_instruction(&mut self, offset: usize, instruction_starts: &mut [bool]) {
        self.offset = offset as u32;
        if let Some(is_start) = instruction_starts.get_mut(offset) {
            *is_start = true;
        }
    }

    /// The slow path: decodes the instruction at `offset` through the visitor. Returns the offset of the next one.
    #[inline(never)]
    fn decode_with_wasmparser(&mut self, offset: usize, instruction_starts: &mut [bool]) -> Result<usize> {
        self.begin_instruction(offset, instruction_starts);
        let mut reader = self.create_reader(offset);
        reader.visit_operator(self)??;
        let next_offset = offset + reader.current_position();
        self.analysis.expressions.finish_instruction(next_offset as u32);
        Ok(next_offset)
    }

    #[inline(always)]
    fn access_count(&self) -> u32 {
        self.analysis.locals.access_count()
    }

    #[inline(always)]
    fn read_opcode(&self) -> Opcode {
        opcode::decode(&self.body[self.offset as usize..])
    }

    /// Handles `block`, `loop`, `if` and `try`.
    #[inline(always)]
    fn handle_frame_start(&mut self, kind: FrameKind) {
        let FunctionAnalysis { expressions, locals, cfg, .. } = &mut *self.analysis;
        if kind == FrameKind::If {
            expressions.visit_condition(locals);
        }
        expressions.clear_stack();
        locals.join_count += u32::from(kind == FrameKind::Loop);
        cfg.push_frame(kind, locals.access_count());
    }

    /// Handles an instruction after which control flow may join. `update_cfg` receives the current access count.
    #[inline(always)]
    fn handle_join(&mut self, update_cfg: impl FnOnce(&mut ControlFlowGraph, u32)) {
        let FunctionAnalysis { expressions, locals, cfg, .. } = &mut *self.analysis;
        expressions.clear_stack();
        locals.join_count += 1;
        update_cfg(cfg, locals.access_count());
    }

    /// Handles `end`, or `delegate` if `delegate_depth` is given.
    #[inline(always)]
    fn handle_frame_end(&mut self, delegate_depth: Option<u32>) {
        self.handle_join(|cfg, access_count| cfg.pop_frame(delegate_depth, access_count));
    }

    /// Handles `else`, `catch` and `catch_all`.
    fn handle_arm(&mut self, kind: FrameKind) {
        self.handle_join(|cfg, access_count| cfg.begin_arm(kind, access_count));
    }

    #[inline(always)]
    fn handle_br(&mut self, depth: u32) {
        self.handle_branch([depth], false);
    }

    #[inline(always)]
    fn handle_br_if(&mut self, depth: u32) {
        self.analysis.expressions.visit_condition(&mut self.analysis.locals);
        self.handle_branch([depth], true);
    }

    /// Handles an instruction that ends a basic block, with an edge to each label in `depths`.
    #[inline(always)]
    fn handle_branch(&mut self, depths: impl IntoIterator<Item = u32>, falls_through: bool) {
        let access_count = self.access_count();
        let cfg = &mut self.analysis.cfg;
        depths.into_iter().for_each(|depth| cfg.add_branch_edge(depth));
        if falls_through {
            cfg.split_block(access_count)
        } else {
            cfg.terminate_block(access_count)
        }
        self.analysis.expressions.clear_stack();
    }

    fn handle_throw(&mut self, falls_through: bool) {
        self.analysis.cfg.add_exception_edge();
        self.handle_branch([], falls_through);
    }

    fn handle_resume(&mut self, table: &ResumeTable) {
        self.analysis.cfg.add_exception_edge();
        let get_depth = |handle: &Handle| if let Handle::OnLabel { label, .. } = *handle { Some(label) } else { None };
        self.handle_branch(table.handlers.iter().filter_map(get_depth), true);
    }

    fn handle_direct_call(&mut self, callee: u32) {
        self.analysis.calls.push(DirectCall { callee, next_access: self.access_count() });
        self.handle_call(self.resources.type_index_of_function(callee).expect("the callee was validated"), false)
    }

    fn handle_select(&mut self) {
        self.analysis.expressions.visit_select(self.offset, &mut self.analysis.locals);
    }

    /// An indirect call pops its callee in addition to its arguments.
    fn handle_call(&mut self, type_index: u32, is_indirect: bool) {
        let signature = self.resources.sub_type_at(type_index).expect("the type index was validated").unwrap_func();
        let arity =
            Arity { pops: signature.params().len() + usize::from(is_indirect), pushes: signature.results().len() };
        let is_in_try = self.analysis.cfg.is_in_try();
        self.handle_with_effects(opcode::CALL, 0, arity, if is_in_try { Effects::IMMOVABLE } else { Effects::CALLS });
        if is_in_try {
            let access_count = self.access_count();
            self.analysis.cfg.add_exception_edge();
            self.analysis.cfg.split_block(access_count);
        }
    }

    fn get_struct_fields(&self, type_index: u32) -> &[FieldType] {
        match self.resources.sub_type_at(type_index).map(|sub_type| &sub_type.composite_type.inner) {
            Some(CompositeInnerType::Struct(struct_type)) => &struct_type.fields,
            _ => &[],
        }
    }

    fn handle_struct_get(&mut self, type_index: u32, field_index: u32, hashed_immediate: u32) {
        let is_immutable =
            self.get_struct_fields(type_index).get(field_index as usize).is_some_and(|field| !field.mutable);
        let mut effects = if is_immutable { Effects::USES_REFERENCES } else { Effects::READS_FIELD };
        if !self.analysis.expressions.is_top_non_null(&self.analysis.locals) {
            effects = effects | Effects::TRAPS_ON_NULL;
        }
        self.handle_with_effects(self.read_opcode(), hashed_immediate, Arity { pops: 1, pushes: 1 }, effects);
    }

    fn handle_struct_set(&mut self, field_index: u32) {
        let instruction = GenericInstruction {
            opcode: self.read_opcode(),
            offset: self.offset,
            hashed_immediate: field_index,
            arity: Arity { pops: 2, pushes: 0 },
            effects: Effects::SIDE_EFFECTS,
            stored_extent: self.analysis.expressions.get_stored_field_extent(field_index),
        };
        self.analysis.expressions.visit_generic(instruction, &mut self.analysis.locals);
    }

    fn handle_global_get(&mut self, global_index: u32) {
        let is_immutable = self.resources.global_at(global_index).is_some_and(|global| !global.mutable);
        let effects = if is_immutable { Effects::READS_CONSTANT } else { Effects::READS_GLOBAL };
        self.handle_with_effects(self.read_opcode(), 0, Arity { pops: 0, pushes: 1 }, effects);
    }

    /// The global index is not part of the expression hash.
    fn handle_global_set(&mut self, _global_index: u32) {
        self.handle_generic(0, 1, 0);
    }

    /// Returns the index of the memory that `memarg` refers to, or `None` for a shared memory or an array.
    #[inline(always)]
    fn get_unshared_memory(&self, memarg: MemArg) -> Option<u32> {
        match memarg.target {
            MemArgTarget::Memory(0) => self.is_first_memory_unshared.then_some(0),
            MemArgTarget::Memory(index) => {
                self.resources.memory_at(index).filter(|memory| !memory.shared).map(|_| index)
            }
            MemArgTarget::Array(_) => None,
        }
    }

    /// Handles a non-control instruction whose effects depend only on its opcode.
    fn handle_generic(&mut self, hashed_immediate: u32, pops: usize, pushes: usize) {
        let opcode = self.read_opcode();
        self.handle_with_effects(opcode, hashed_immediate, Arity { pops, pushes }, Effects::of_opcode(opcode));
    }

    #[inline(always)]
    fn handle_with_effects(&mut self, opcode: Opcode, hashed_immediate: u32, arity: Arity, effects: Effects) {
        let instruction =
            GenericInstruction { opcode, offset: self.offset, hashed_immediate, arity, effects, stored_extent: None };
        self.analysis.expressions.visit_generic(instruction, &mut self.analysis.locals);
    }

    #[inline(always)]
    fn handle_load(&mut self, opcode: Opcode, memarg: MemArg) {
        let memory_index = self.get_unshared_memory(memarg);
        let effects = if memory_index.is_some() { Effects::LOADS } else { Effects::SIDE_EFFECTS };
        let target = get_memory_target(memory_index, opcode, memarg);
        self.analysis.expressions.visit_load(opcode, memarg.offset as u32, target, effects, &mut self.analysis.locals);
    }

    #[inline(always)]
    fn handle_store(&mut self, opcode: Opcode, memarg: MemArg) {
        let target = get_memory_target(self.get_unshared_memory(memarg), opcode, memarg);
        self.analysis.expressions.visit_store(opcode, memarg.offset as u32, target, &mut self.analysis.locals);
    }

    #[inline(always)]
    fn handle_unary(&mut self, opcode: Opcode) {
        self.analysis.expressions.visit_unary(opcode, &mut self.analysis.locals);
    }

    #[inline(always)]
    fn handle_binary(&mut self, opcode: Opcode) {
        self.analysis.expressions.visit_binary(opcode, self.offset, &mut self.analysis.locals);
    }

    #[inline(always)]
    fn handle_constant(&mut self, constant: u32) {
        self.analysis.expressions.visit_constant(constant, self.offset, &self.analysis.locals);
    }

    #[inline(always)]
    fn handle_local_get(&mut self, local_index: u32) {
        let FunctionAnalysis { expressions, locals, cfg, .. } = &mut *self.analysis;
        let access_index =
            locals.record_read(local_index, self.offset, cfg.current_block_index(), self.parameter_types);
        expressions.visit_local_get(access_index, self.offset);
    }

    #[inline(always)]
    fn handle_local_set(&mut self, local_index: u32) {
        let FunctionAnalysis { expressions, locals, cfg, .. } = &mut *self.analysis;
        let access_index =
            locals.record_write(local_index, self.offset, cfg.current_block_index(), self.parameter_types);
        expressions.visit_local_set(access_index, locals);
    }

    #[inline(always)]
    fn handle_local_tee(&mut self, local_index: u32) {
        let FunctionAnalysis { expressions, locals, cfg, .. } = &mut *self.analysis;
        let access_index =
            locals.record_write(local_index, self.offset, cfg.current_block_index(), self.parameter_types);
        expressions.visit_local_tee(access_index, locals);
    }
}

#[inline(always)]
fn get_memory_target(memory_index: Option<u32>, opcode: Opcode, memarg: MemArg) -> Option<MemoryTarget> {
    let extent = AccessExtent::new(memarg.offset, opcode::access_width(opcode));
    memory_index.zip(extent).map(|(memory_index, extent)| MemoryTarget { memory_index, extent })
}
