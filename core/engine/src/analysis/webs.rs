//! Builds def-use webs: the maximal sets of definitions and uses of one local that reaching definitions connect.
//!
//! A *definition* is a write, or a value that is live at function entry. One forward pass tracks the current definition
//! of each local. On each edge into a branch target, union-find merges the definitions of the live-in locals with those
//! from the previous edge. Each web then gets a hash that does not depend on offsets or local indices: a min-hash over
//! the contexts of its accesses.

use wide::u32x8;

use super::control_flow::ControlFlowGraph;
use super::index::{LocalId, WebId, reset_buffer, to_index_range};
use super::liveness::{GROUP_SIZE, Liveness, for_each_nonempty_group, for_each_set_bit};
use super::locals::{LocalAccess, LocalTable};
use crate::format::context_hash::{NO_CONTEXT, mix};

/// Fills scratch entries that are written before they are read. It is out of bounds, so that a premature read panics.
const UNINITIALIZED: u32 = u32::MAX;

/// A def-use web: the unit that is assigned to a local, like a live range in a register allocator.
#[derive(Clone, Copy, Debug)]
pub struct Web {
    /// The local that the web is assigned to.
    pub local: LocalId,
    /// The number of its reads and writes.
    pub access_count: u32,
    /// Whether it has several definitions or contains an argument. `wasm-opt` never splits such a web from its local.
    pub is_merge: bool,
    /// Whether it cannot be assigned to another local: it is live at function entry, or its type is not defaultable.
    pub is_precolored: bool,
    has_read: bool,
    min_def_context: u32,
    min_use_context: u32,
}

impl Web {
    /// The hash that identifies the web: a combination of [`Self::def_context`] and [`Self::use_context`].
    #[inline]
    pub fn context_hash(&self) -> u32 {
        mix(self.min_def_context, self.min_use_context)
    }

    /// The min-hash over the definition contexts of its accesses.
    #[inline]
    pub fn def_context(&self) -> u32 {
        self.min_def_context
    }

    /// The min-hash over the use contexts of its accesses.
    #[inline]
    pub fn use_context(&self) -> u32 {
        self.min_use_context
    }

    fn new(local: LocalId, is_merge: bool, is_precolored: bool) -> Self {
        Self {
            local,
            access_count: 0,
            is_merge,
            is_precolored,
            has_read: false,
            min_def_context: NO_CONTEXT,
            min_use_context: NO_CONTEXT,
        }
    }
}

#[derive(Default)]
pub(super) struct WebBuilder {
    pub webs: Vec<Web>,
    /// The webs that have a read and a defaultable type, ordered by their first reads.
    pub by_first_read: Vec<WebId>,
    /// A union-find forest over the definitions, in which a parent has a lower index than its child. After
    /// [`Self::create_webs`] it maps each definition to its web.
    parents: Vec<u32>,
    /// The local of each definition.
    defined_locals: Vec<LocalId>,
    /// For each slot of [`Liveness`], the definitions of its group on the most recent edge into its block.
    incoming_definitions: Vec<[u32; GROUP_SIZE]>,
    /// Whether an edge has initialized the `incoming_definitions` of each block.
    has_incoming_edge: Vec<bool>,
    /// The current definition of each local, by bit index.
    current_definitions: Vec<[u32; GROUP_SIZE]>,
}

impl WebBuilder {
    /// Builds the webs, and sets the web of each access in `locals`.
    pub fn build(&mut self, cfg: &ControlFlowGraph, liveness: &Liveness, locals: &mut LocalTable) {
        self.defined_locals.clear();
        let slot_count = liveness.slot_count.max(self.incoming_definitions.len());
        self.incoming_definitions.resize(slot_count, [UNINITIALIZED; GROUP_SIZE]);
        reset_buffer(&mut self.has_incoming_edge, cfg.blocks.len(), false);
        reset_buffer(
            &mut self.current_definitions,
            locals.used.len().div_ceil(GROUP_SIZE),
            [UNINITIALIZED; GROUP_SIZE],
        );
        for (word_index, &word) in liveness.live_in(0).iter().enumerate() {
            for_each_set_bit(word_index, word, |bit_index| {
                self.current_definitions.as_flattened_mut()[bit_index] = self.defined_locals.len() as u32;
                self.defined_locals.push(locals.cross_block_locals[bit_index]);
            });
        }
        let entry_definition_count = self.defined_locals.len();
        self.union_reaching_definitions(cfg, liveness, locals);
        self.create_webs(entry_definition_count, locals);
        self.assign_accesses(locals);
    }

    /// The fallback for unsolved liveness: one precolored web per local, which is correct for any function.
    pub(crate) fn build_one_per_local(&mut self, locals: &mut LocalTable) {
        self.parents.clear();
        self.parents.extend(0..locals.used.len() as u32);
        self.webs.clear();
        self.webs.extend(self.parents.iter().map(|&local| Web::new(LocalId(local), true, true)));
        locals.accesses.iter_mut().for_each(|access| access.web = WebId(access.local.0));
        self.assign_accesses(locals);
        self.by_first_read.clear();
    }

    /// Calls `visit` with each web that is live-in at `block_index`, which must be a branch target.
    pub(crate) fn for_each_live_in_web(&self, liveness: &Liveness, block_index: usize, mut visit: impl FnMut(WebId)) {
        let mut slot = liveness.first_slots[block_index] as usize;
        for_each_nonempty_group(liveness.live_in(block_index), |_, live_lanes| {
            for_each_set_bit(0, live_lanes.into(), |lane| {
                visit(WebId(self.parents[self.incoming_definitions[slot][lane] as usize]));
            });
            slot += 1;
        });
    }

    /// Builds the union-find forest, and stores one reaching definition in the `web` field of each access.
    fn union_reaching_definitions(&mut self, cfg: &ControlFlowGraph, liveness: &Liveness, locals: &mut LocalTable) {
        let mut definition_count = self.defined_locals.len() as u32;
        let capacity = self.defined_locals.len() + locals.accesses.len() + 1;
        self.defined_locals.resize(capacity, LocalId(UNINITIALIZED));
        self.parents.clear();
        self.parents.extend(0..capacity as u32);
        let mut has_fallthrough_predecessor = true;
        for (block_index, block) in cfg.blocks.iter().enumerate() {
            if block.is_branch_target && has_fallthrough_predecessor {
                self.union_along_edge(liveness, block_index);
            } else if block.is_branch_target {
                let mut slot = liveness.first_slots[block_index] as usize;
                for_each_nonempty_group(liveness.live_in(block_index), |group_index, _| {
                    self.current_definitions[group_index] = self.incoming_definitions[slot];
                    slot += 1;
                });
            }
            let current_definitions = self.current_definitions.as_flattened_mut();
            let (defined_locals, bit_indices) = (&mut self.defined_locals[..], &locals.bit_indices[..]);
            for access in &mut locals.accesses[to_index_range(block.first_access, block.end_access)] {
                // Reads and writes alternate unpredictably, so the loop body is branchless.
                let definition = &mut current_definitions[bit_indices[access.local.index()] as usize];
                *definition = std::hint::select_unpredictable(access.is_write, definition_count, *definition);
                access.web = WebId(*definition);
                defined_locals[definition_count as usize] = access.local;
                definition_count += u32::from(access.is_write);
            }
            for &target in cfg.branch_targets(block) {
                self.union_along_edge(liveness, target as usize);
            }
            has_fallthrough_predecessor = block.falls_through;
        }
        self.parents.truncate(definition_count as usize);
    }

    /// For each local that is live-in at `target`, merges its current definition with that from the previous edge.
    #[inline(always)]
    fn union_along_edge(&mut self, liveness: &Liveness, target: usize) {
        let initialized_lanes = u8::from(std::mem::replace(&mut self.has_incoming_edge[target], true)).wrapping_neg();
        let (current_definitions, parents) = (&self.current_definitions[..], &mut self.parents[..]);
        let mut slots = self.incoming_definitions[liveness.first_slots[target] as usize..].iter_mut();
        for_each_nonempty_group(
            liveness.live_in(target),
            #[inline(always)]
            |group_index, live_lanes| {
                let current = &current_definitions[group_index];
                let incoming = slots.next().expect("each nonempty live group has a slot");
                let differing_lanes =
                    !u32x8::from_array(*current).simd_eq(u32x8::from_array(*incoming)).to_bitmask() as u8;
                for_each_set_bit(0, (differing_lanes & live_lanes & initialized_lanes).into(), |lane| {
                    union_sets(parents, current[lane % GROUP_SIZE], incoming[lane % GROUP_SIZE])
                });
                *incoming = *current;
            },
        );
    }

    /// Creates one web per union-find tree, and replaces the parent of each definition with its web ID.
    fn create_webs(&mut self, entry_definition_count: usize, locals: &LocalTable) {
        self.webs.clear();
        for definition in 0..self.parents.len() {
            let parent = self.parents[definition] as usize;
            if parent == definition {
                let local_id = self.defined_locals[definition];
                let local = &locals.used[local_id.index()];
                let is_live_at_entry = definition < entry_definition_count;
                self.parents[definition] = self.webs.len() as u32;
                self.webs.push(Web::new(
                    local_id,
                    is_live_at_entry & local.is_parameter,
                    is_live_at_entry | !local.value_type.is_defaultable(),
                ));
            } else {
                self.parents[definition] = self.parents[parent];
                self.webs[self.parents[parent] as usize].is_merge = true;
            }
        }
    }

    /// Replaces the definition in each access with its web, and computes each web's access count and min-hashes.
    fn assign_accesses(&mut self, locals: &mut LocalTable) {
        reset_buffer(&mut self.by_first_read, self.webs.len() + 1, WebId(UNINITIALIZED));
        let (web_ids, webs, by_first_read) = (&self.parents[..], &mut self.webs[..], &mut self.by_first_read[..]);
        let mut read_web_count = 0;
        for access in &mut locals.accesses {
            let LocalAccess { web: reaching_definition, is_write, .. } = *access;
            access.web = WebId(web_ids[reaching_definition.index()]);
            let web = &mut webs[access.web.index()];
            // A branchless push: the entry is always written, and is retained only for the first read of a web.
            by_first_read[read_web_count] = access.web;
            read_web_count += usize::from(!is_write & !web.has_read);
            web.access_count += 1;
            web.min_def_context = web.min_def_context.min(access.def_context);
            web.min_use_context = web.min_use_context.min(access.use_context);
            web.has_read |= !is_write;
        }
        self.by_first_read.truncate(read_web_count);
        if locals.used.iter().any(|local| !local.value_type.is_defaultable()) {
            self.by_first_read
                .retain(|web| locals.used[self.webs[web.index()].local.index()].value_type.is_defaultable());
        }
    }
}

/// Merges two union-find trees. The root with the lower index becomes the parent.
fn union_sets(parents: &mut [u32], first: u32, second: u32) {
    let (first_root, second_root) = (find_root(parents, first), find_root(parents, second));
    parents[first_root.max(second_root) as usize] = first_root.min(second_root);
}

/// Finds the root of `definition`, with path halving.
fn find_root(parents: &mut [u32], mut definition: u32) -> u32 {
    while parents[definition as usize] != definition {
        parents[definition as usize] = parents[parents[definition as usize] as usize];
        definition = parents[definition as usize];
    }
    definition
}
