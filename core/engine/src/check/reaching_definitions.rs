//! Proves that recoloring preserves the reaching definitions of every use.
//!
//! Each access has a pair of local indices: one in the original and one in the output. A use is correct if, on every
//! backward path, the first definition of either local has the same pair. A path that reaches the function's entry is
//! correct if both locals have the same initial value: they are the same local, or neither is a parameter.
//!
//! A use with a definition since the last join point is checked immediately. The others are upward-exposed, and go to a
//! backward bit-vector dataflow analysis like liveness. Its lattice is the set of pairs that must hold at the end of
//! each block, and its meet is union. A definition kills the pairs that share a local with it, and is an error for those
//! that share only one. A worklist solves 64 pairs at a time, and visits only the blocks in which one of them is live.

use std::collections::{BinaryHeap, HashMap};
use std::ops::Range;

use foldhash::fast::FixedState;

use super::cfg::ControlFlowGraph;
use super::error::{BodyError, Violation};

const BATCH_SIZE: usize = u64::BITS as usize;

/// The operand of one access, in the original and in the output.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LocalPair {
    pub original: u32,
    pub new: u32,
}

impl LocalPair {
    fn create_error(self, use_offset: u32) -> BodyError {
        Violation::ReachingDefinitionChanged { original_local: self.original, new_local: self.new }
            .at(use_offset as usize)
    }
}

/// The state of one local index, in the original and in the output.
#[derive(Clone, Copy, Default)]
struct LocalState {
    /// The one-based index of its last definition, or 0.
    last_original_definition: u32,
    last_new_definition: u32,
    /// The pairs of the current batch that contain it.
    original_pair_mask: u64,
    new_pair_mask: u64,
    /// Whether a definition was moved to it or from it.
    has_moved_definition: bool,
}

/// A use with no definition since the last join point.
#[derive(Clone, Copy)]
struct ExposedUse {
    pair: LocalPair,
    block: u32,
    offset: u32,
}

/// The requirement that a pair holds at the start of a block.
#[derive(Clone, Copy)]
struct Query {
    pair_index: u32,
    block: u32,
}

impl Query {
    fn batch_index(&self) -> usize {
        self.pair_index as usize / BATCH_SIZE
    }

    fn pair_mask(&self) -> u64 {
        1 << (self.pair_index as usize % BATCH_SIZE)
    }
}

/// The pairs that must hold at the end of a block.
#[derive(Clone, Copy, Default)]
struct BlockState {
    live_out: u64,
    /// The subset of `live_out` to which the block's transfer function has not been applied yet.
    pending: u64,
}

#[derive(Default)]
pub struct ReachingDefinitions {
    locals: Vec<LocalState>,
    definitions: Vec<LocalPair>,
    exposed_uses: Vec<ExposedUse>,
    pair_indices: HashMap<LocalPair, u32, FixedState>,
    pairs: Vec<LocalPair>,
    queries: Vec<Query>,
    blocks: Vec<BlockState>,
    visited_blocks: Vec<u32>,
    /// A max-heap, so that each block of acyclic code is visited once.
    worklist: BinaryHeap<u32>,
}

impl ReachingDefinitions {
    /// Starts a function. It clears only the locals that the previous function accessed, so unused locals cost nothing.
    pub(crate) fn reset(&mut self, local_count: u32) {
        for pair in self.definitions.drain(..).chain(self.pairs.drain(..)) {
            self.locals[pair.original as usize] = LocalState::default();
            self.locals[pair.new as usize] = LocalState::default();
        }
        self.locals.resize(self.locals.len().max(local_count as usize), LocalState::default());
        self.exposed_uses.clear();
        self.queries.clear();
        self.pair_indices.clear();
        self.pair_indices.shrink_to(4 * BATCH_SIZE);
    }

    #[inline]
    pub(crate) fn add_definition(&mut self, pair: LocalPair, cfg: &mut ControlFlowGraph) {
        if cfg.current_block().is_none() {
            return;
        }
        cfg.add_definition();
        self.definitions.push(pair);
        let (definition_count, is_moved) = (self.definitions.len() as u32, pair.original != pair.new);
        let original = &mut self.locals[pair.original as usize];
        original.last_original_definition = definition_count;
        original.has_moved_definition |= is_moved;
        let new = &mut self.locals[pair.new as usize];
        new.last_new_definition = definition_count;
        new.has_moved_definition |= is_moved;
    }

    #[inline]
    pub(crate) fn add_use(&mut self, pair: LocalPair, offset: u32, cfg: &ControlFlowGraph) -> Result<(), BodyError> {
        let Some(block) = cfg.current_block() else { return Ok(()) };
        let original_definition = self.locals[pair.original as usize].last_original_definition;
        let new_definition = self.locals[pair.new as usize].last_new_definition;
        if original_definition.max(new_definition) <= cfg.definition_count_at_join() {
            self.exposed_uses.push(ExposedUse { pair, block, offset });
        } else if original_definition != new_definition {
            return Err(pair.create_error(offset));
        }
        Ok(())
    }

    /// Solves the dataflow problem for the upward-exposed uses.
    pub(crate) fn check_exposed_uses(&mut self, cfg: &ControlFlowGraph, parameter_count: u32) -> Result<(), BodyError> {
        for &ExposedUse { pair, block, .. } in &self.exposed_uses {
            if pair.original != pair.new || self.locals[pair.original as usize].has_moved_definition {
                let pair_index = *self.pair_indices.entry(pair).or_insert_with(|| {
                    self.pairs.push(pair);
                    self.pairs.len() as u32 - 1
                });
                self.queries.push(Query { pair_index, block });
            }
        }
        if self.pairs.len() > BATCH_SIZE {
            self.queries.sort_unstable_by_key(Query::batch_index);
        }
        self.worklist.clear();
        self.visited_blocks.clear();
        self.blocks.clear();
        self.blocks.resize(cfg.block_count(), BlockState::default());
        let queries = std::mem::take(&mut self.queries);
        let mut batches = queries.chunk_by(|left, right| left.batch_index() == right.batch_index());
        let result = batches.try_for_each(|batch| self.check_batch(batch, cfg, parameter_count));
        self.queries = queries;
        result
    }

    fn check_batch(
        &mut self,
        queries: &[Query],
        cfg: &ControlFlowGraph,
        parameter_count: u32,
    ) -> Result<(), BodyError> {
        let first_pair = queries[0].batch_index() * BATCH_SIZE;
        let batch: Range<usize> = first_pair..self.pairs.len().min(first_pair + BATCH_SIZE);
        let mut unequal_at_entry = 0;
        for (bit, pair) in self.pairs[batch.clone()].iter().enumerate() {
            self.locals[pair.original as usize].original_pair_mask |= 1 << bit;
            self.locals[pair.new as usize].new_pair_mask |= 1 << bit;
            let has_parameter = pair.original.min(pair.new) < parameter_count;
            unequal_at_entry |= u64::from(pair.original != pair.new && has_parameter) << bit;
        }
        let violated = self.solve_queries(queries, cfg, unequal_at_entry);
        self.clear_blocks();
        if violated != 0 {
            return Err(self.locate_violation(first_pair + violated.trailing_zeros() as usize, cfg, unequal_at_entry));
        }
        for pair in &self.pairs[batch] {
            self.locals[pair.original as usize].original_pair_mask = 0;
            self.locals[pair.new as usize].new_pair_mask = 0;
        }
        Ok(())
    }

    /// Iterates to the fixpoint, and returns the mask of the pairs that do not hold.
    fn solve_queries(&mut self, queries: &[Query], cfg: &ControlFlowGraph, unequal_at_entry: u64) -> u64 {
        let (mut live_at_entry, mut violated) = (0, 0);
        for block_queries in queries.chunk_by(|left, right| left.block == right.block) {
            let live_in = block_queries.iter().fold(0, |mask, query| mask | query.pair_mask());
            live_at_entry |= self.propagate_to_predecessors(block_queries[0].block, live_in, cfg);
        }
        while let Some(block) = self.worklist.pop() {
            let mut live = std::mem::take(&mut self.blocks[block as usize].pending);
            for definition in self.definitions[cfg.get_definitions(block)].iter().rev() {
                let killed_in_original = self.locals[definition.original as usize].original_pair_mask & live;
                let killed_in_output = self.locals[definition.new as usize].new_pair_mask & live;
                violated |= killed_in_original ^ killed_in_output;
                live &= !(killed_in_original | killed_in_output);
            }
            if live != 0 {
                live_at_entry |= self.propagate_to_predecessors(block, live, cfg);
            }
        }
        violated | live_at_entry & unequal_at_entry
    }

    /// Adds `live_in` to the predecessors of `block`. Returns the pairs that are live at the function's entry.
    fn propagate_to_predecessors(&mut self, block: u32, live_in: u64, cfg: &ControlFlowGraph) -> u64 {
        for predecessor in cfg.iter_predecessors(block) {
            let state = &mut self.blocks[predecessor as usize];
            let added = live_in & !state.live_out;
            if added == 0 {
                continue;
            }
            if state.live_out == 0 {
                self.visited_blocks.push(predecessor);
            }
            if state.pending == 0 {
                self.worklist.push(predecessor);
            }
            state.live_out |= added;
            state.pending |= added;
        }
        if block == 0 { live_in } else { 0 }
    }

    fn clear_blocks(&mut self) {
        for block in self.visited_blocks.drain(..) {
            self.blocks[block as usize] = BlockState::default();
        }
    }

    /// Finds the first incorrect use of a violated pair, by adding its uses to the solution one at a time.
    #[cold]
    fn locate_violation(&mut self, pair_index: usize, cfg: &ControlFlowGraph, unequal_at_entry: u64) -> BodyError {
        let pair = self.pairs[pair_index];
        let incorrect_use = std::mem::take(&mut self.exposed_uses).into_iter().find(|exposed_use| {
            let query = Query { pair_index: pair_index as u32, block: exposed_use.block };
            exposed_use.pair == pair && self.solve_queries(&[query], cfg, unequal_at_entry) != 0
        });
        pair.create_error(incorrect_use.map_or(0, |exposed_use| exposed_use.offset))
    }
}
