//! Records the locals of a function and the accesses to them.
//!
//! It also tracks, per local, how many bytes after the address in it have already been accessed. A later access within
//! that extent cannot trap, as in redundant bounds check elimination.

use wasmparser::{BinaryReader, ValType};

use super::index::{LocalId, OptionalIndex, WebId};
use crate::format::context_hash::NO_CONTEXT;
use crate::module::locals::read_local_groups;

/// A local that reachable code reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct Local {
    /// Its index in the function's local index space.
    pub wasm_index: u32,
    /// Its declared type.
    pub value_type: ValType,
    /// Whether it is a parameter.
    pub is_parameter: bool,
    /// Whether some basic block reads it before writing it, so that it can be live across blocks.
    has_upward_exposed_use: bool,
    /// The block of its most recent write.
    last_write_block: OptionalIndex,
    /// The access index of its most recent write, or 0. Earlier accesses produced a different value.
    last_write_access: u32,
    /// The scope in which `in_bounds_bytes` is valid.
    in_bounds_scope: BoundsScope,
    /// The number of bytes after the address in the local that are known to be in bounds.
    in_bounds_bytes: u32,
}

/// An in-bounds fact applies to one memory, and only until the next control-flow join.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct BoundsScope {
    join_count: u32,
    memory_index: u32,
}

impl Local {
    /// Whether its type is a reference type.
    pub(crate) fn is_reference(&self) -> bool {
        self.value_type.is_reference_type()
    }

    /// Whether its type is a nullable reference type.
    pub fn is_nullable(&self) -> bool {
        matches!(self.value_type, ValType::Ref(reference) if reference.is_nullable())
    }
}

/// A `local.get`, `local.set` or `local.tee`.
#[derive(Clone, Copy, Debug)]
pub struct LocalAccess {
    /// The offset of the opcode in the body. The local index follows it.
    pub offset: u32,
    /// The accessed local.
    pub local: LocalId,
    /// The web of the access. During analysis the field is scratch space: it has the block index until webs are built.
    pub web: WebId,
    /// Whether the instruction is a `local.set` or `local.tee`.
    pub is_write: bool,
    /// The definition context: a hash of the expression whose value is written, or [`NO_CONTEXT`].
    pub def_context: u32,
    /// The use context: a hash of the instruction that pops the value from the stack, or [`NO_CONTEXT`].
    pub use_context: u32,
}

/// A [`LocalAccess`] without its contexts, which a packed analysis does not retain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccessSummary {
    /// The offset of the opcode in the body.
    pub offset: u32,
    /// The accessed local.
    pub local: LocalId,
    /// The web of the access.
    pub web: WebId,
    /// Whether the instruction is a `local.set` or `local.tee`.
    pub is_write: bool,
}

impl LocalAccess {
    #[inline(always)]
    pub(super) fn summarize(&self) -> AccessSummary {
        AccessSummary { offset: self.offset, local: self.local, web: self.web, is_write: self.is_write }
    }
}

/// A local declaration, reduced to what a lookup by local index needs.
struct DeclaredGroup {
    end_index: u32,
    value_type: ValType,
}

#[derive(Default)]
pub(super) struct LocalTable {
    /// Indexed by [`LocalId`], which is assigned on first access.
    pub used: Vec<Local>,
    pub accesses: Vec<LocalAccess>,
    /// The locals with an upward-exposed use, indexed by their bit in the live sets. No other local is ever live-in.
    pub cross_block_locals: Vec<LocalId>,
    /// The bit index of each local, by [`LocalId`]. Block-local ones are numbered after all of `cross_block_locals`.
    pub bit_indices: Vec<u32>,
    /// The number of control-flow joins so far. Incrementing it invalidates all in-bounds facts.
    pub join_count: u32,
    /// The [`LocalId`] of each local index. It grows to the highest accessed index, regardless of the declared count.
    ids: Vec<OptionalIndex>,
    declared_groups: Vec<DeclaredGroup>,
}

impl LocalTable {
    /// Discards the previous function, and reads the local declarations from `reader`, which is at the start of a body.
    pub(crate) fn reset(&mut self, parameter_count: usize, reader: &mut BinaryReader<'_>) -> wasmparser::Result<()> {
        self.clear_accesses();
        self.declared_groups.clear();
        self.join_count = 0;
        read_local_groups(reader, parameter_count as u32, |group| {
            self.declared_groups.push(DeclaredGroup { end_index: group.indices.end, value_type: group.value_type });
        })
    }

    /// Removes all accesses and used locals.
    pub(crate) fn clear_accesses(&mut self) {
        for local in self.used.drain(..) {
            // A local from an unpacked analysis may have no entry.
            if let Some(id) = self.ids.get_mut(local.wasm_index as usize) {
                *id = OptionalIndex::NONE;
            }
        }
        self.accesses.clear();
    }

    /// Computes `cross_block_locals` and `bit_indices`, after all accesses have been recorded.
    pub(crate) fn assign_bit_indices(&mut self) {
        self.cross_block_locals.clear();
        let cross_block = (0..).zip(&self.used).filter(|(_, local)| local.has_upward_exposed_use);
        self.cross_block_locals.extend(cross_block.map(|(id, _)| LocalId(id)));
        let mut next_bits = [self.cross_block_locals.len() as u32, 0];
        self.bit_indices.clear();
        self.bit_indices.extend(self.used.iter().map(|local| {
            let next_bit = &mut next_bits[usize::from(local.has_upward_exposed_use)];
            *next_bit += 1;
            *next_bit - 1
        }));
    }

    /// Records a read of the local `wasm_index` in `block`, and returns its access index.
    #[inline(always)]
    pub(crate) fn record_read(&mut self, wasm_index: u32, offset: u32, block: u32, parameter_types: &[ValType]) -> u32 {
        let id = self.intern_local(wasm_index, parameter_types);
        let local = &mut self.used[id.index()];
        local.has_upward_exposed_use |= local.last_write_block != OptionalIndex::new(block);
        self.push_access(id, offset, block, false)
    }

    /// Records a write to the local `wasm_index` in `block`, and returns its access index.
    #[inline(always)]
    pub(crate) fn record_write(
        &mut self,
        wasm_index: u32,
        offset: u32,
        block: u32,
        parameter_types: &[ValType],
    ) -> u32 {
        let id = self.intern_local(wasm_index, parameter_types);
        let local = &mut self.used[id.index()];
        local.last_write_block = OptionalIndex::new(block);
        local.last_write_access = self.accesses.len() as u32;
        local.in_bounds_bytes = 0;
        self.push_access(id, offset, block, true)
    }

    /// Records a load or store that ends `extent_end` bytes after the address that `base_access` produced. Returns
    /// whether an earlier one has already proved those bytes to be in bounds.
    #[inline(always)]
    pub(crate) fn record_memory_access(&mut self, base_access: u32, memory_index: u32, extent_end: u32) -> bool {
        let local = &mut self.used[self.accesses[base_access as usize].local.index()];
        if base_access < local.last_write_access {
            return false;
        }
        let scope = BoundsScope { join_count: self.join_count, memory_index };
        let known_bytes = if local.in_bounds_scope == scope { local.in_bounds_bytes } else { 0 };
        (local.in_bounds_bytes, local.in_bounds_scope) = (known_bytes.max(extent_end), scope);
        extent_end <= known_bytes
    }

    pub fn get_accessed_local(&self, access_index: u32) -> &Local {
        &self.used[self.accesses[access_index as usize].local.index()]
    }

    #[inline(always)]
    pub(crate) fn access_count(&self) -> u32 {
        self.accesses.len() as u32
    }

    #[inline(always)]
    fn push_access(&mut self, local: LocalId, offset: u32, block: u32, is_write: bool) -> u32 {
        let access_index = self.access_count();
        let web = WebId(block);
        self.accesses.push(LocalAccess {
            offset,
            local,
            web,
            is_write,
            def_context: NO_CONTEXT,
            use_context: NO_CONTEXT,
        });
        access_index
    }

    #[inline(always)]
    fn intern_local(&mut self, wasm_index: u32, parameter_types: &[ValType]) -> LocalId {
        match self.ids.get(wasm_index as usize).and_then(|id| id.get()) {
            Some(id) => LocalId(id),
            None => self.add_local(wasm_index, parameter_types),
        }
    }

    #[inline(never)]
    fn add_local(&mut self, wasm_index: u32, parameter_types: &[ValType]) -> LocalId {
        let (index, id) = (wasm_index as usize, self.used.len() as u32);
        if self.ids.len() <= index {
            self.ids.resize(index + 1, OptionalIndex::NONE);
        }
        self.ids[index] = OptionalIndex::new(id);
        let groups = &self.declared_groups;
        let find_declared_type = || groups[groups.partition_point(|group| group.end_index <= wasm_index)].value_type;
        self.used.push(Local {
            wasm_index,
            value_type: parameter_types.get(index).copied().unwrap_or_else(find_declared_type),
            is_parameter: index < parameter_types.len(),
            has_upward_exposed_use: false,
            last_write_block: OptionalIndex::NONE,
            last_write_access: 0,
            in_bounds_scope: BoundsScope::default(),
            in_bounds_bytes: 0,
        });
        LocalId(id)
    }
}
