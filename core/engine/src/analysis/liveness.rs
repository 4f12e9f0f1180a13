//! Live variable analysis: iterative backward dataflow over bit sets, with the blocks in reverse code order.
//!
//! The transfer function is `live_in = upward_exposed | (live_out & !killed)`. Time and memory are capped in proportion
//! to the size of the body, by limits that are part of the format.

use super::control_flow::{BasicBlock, ControlFlowGraph};
use super::index::reset_buffer;
use super::locals::LocalTable;
use crate::format::rules::{MAX_LIVE_GROUPS_PER_BYTE, MAX_LIVE_SET_WORDS_PER_BYTE, MAX_LIVENESS_PASSES};

/// The number of locals in a *group*, which is one byte of a live set. Web construction handles a group as one vector.
pub(super) const GROUP_SIZE: usize = 8;

#[derive(Default)]
pub(super) struct Liveness {
    words_per_set: usize,
    /// One set per block, followed by an empty set for the virtual block after the last.
    live_in: Vec<u64>,
    /// The locals that each block writes.
    killed: Vec<u64>,
    /// Each nonempty group in the live-in set of a branch target has a *slot*. This is the first slot of each block.
    pub first_slots: Vec<u32>,
    pub slot_count: usize,
    /// If false, the function exceeds the limits and the other fields are meaningless.
    pub is_solved: bool,
}

impl Liveness {
    /// Computes the live-in sets. Returns `false` if the function exceeds the limits for a body of `body_size` bytes.
    pub(crate) fn solve(&mut self, cfg: &ControlFlowGraph, locals: &LocalTable, body_size: usize) -> bool {
        let words_per_set = locals.cross_block_locals.len().div_ceil(64).max(1);
        self.words_per_set = words_per_set;
        self.is_solved = cfg.blocks.len().saturating_mul(words_per_set) <= body_size * MAX_LIVE_SET_WORDS_PER_BYTE
            // Almost all functions need one word, and the literal lets the compiler remove the inner loops.
            && if words_per_set == 1 {
                self.iterate_to_fixpoint(cfg, locals, 1)
            } else {
                self.iterate_to_fixpoint(cfg, locals, words_per_set)
            }
            && self.allocate_slots(cfg) <= body_size as u64 * MAX_LIVE_GROUPS_PER_BYTE;
        self.is_solved
    }

    #[inline(always)]
    pub(crate) fn live_in(&self, block_index: usize) -> &[u64] {
        &self.live_in[block_index * self.words_per_set..][..self.words_per_set]
    }

    /// Computes one word of the live-out set of a block.
    #[inline(always)]
    pub(crate) fn compute_live_out(&self, cfg: &ControlFlowGraph, block_index: usize, word_index: usize) -> u64 {
        union_successors(&self.live_in, cfg, &cfg.blocks[block_index], word_index, self.words_per_set)
    }

    /// Returns whether the sets converged within [`MAX_LIVENESS_PASSES`].
    #[inline(always)]
    fn iterate_to_fixpoint(&mut self, cfg: &ControlFlowGraph, locals: &LocalTable, words_per_set: usize) -> bool {
        reset_buffer(&mut self.live_in, (cfg.blocks.len() + 1) * words_per_set, 0);
        reset_buffer(&mut self.killed, cfg.blocks.len() * words_per_set, 0);
        let (live_in, killed, bit_indices) = (&mut self.live_in[..], &mut self.killed[..], &locals.bit_indices[..]);
        for access in &locals.accesses {
            // A block-local variable may fall into the last word. It has no upward-exposed use, so it is never live-in.
            let (bit_index, block_index) = (bit_indices[access.local.index()] as usize, access.web.index());
            let word_index = if words_per_set == 1 { 0 } else { (bit_index / 64).min(words_per_set - 1) };
            let index = block_index * words_per_set + word_index;
            let mask = u64::from(bit_index < 64 * words_per_set) << (bit_index % 64);
            killed[index] |= mask & u64::from(access.is_write).wrapping_neg();
            live_in[index] |= mask & !killed[index];
        }
        for _ in 0..MAX_LIVENESS_PASSES {
            // Only back edges lead to a block that this pass visits later, so only a loop header forces another pass.
            let mut has_header_changed = false;
            for block_index in (0..cfg.blocks.len()).rev() {
                let block = &cfg.blocks[block_index];
                for word_index in 0..words_per_set {
                    let index = block_index * words_per_set + word_index;
                    let live_through =
                        union_successors(live_in, cfg, block, word_index, words_per_set) & !killed[index];
                    has_header_changed |= block.is_loop_header & (live_through & !live_in[index] != 0);
                    live_in[index] |= live_through;
                }
            }
            if !has_header_changed {
                return true;
            }
        }
        false
    }

    /// Fills `first_slots`. Returns the cost of web construction: the nonempty live groups of all targets and all
    /// edges.
    fn allocate_slots(&mut self, cfg: &ControlFlowGraph) -> u64 {
        self.first_slots.clear();
        let mut slot_count = 0_u64;
        for (block, live_in) in cfg.blocks.iter().zip(self.live_in.chunks_exact(self.words_per_set)) {
            self.first_slots.push(slot_count as u32);
            let group_count = live_in.iter().map(|word| count_nonzero_bytes(*word)).sum::<u64>();
            slot_count += u64::from(block.is_branch_target) * group_count;
        }
        self.first_slots.push(slot_count as u32);
        self.slot_count = slot_count as usize;
        let count_target_slots =
            |&target: &u32| self.first_slots[target as usize + 1].wrapping_sub(self.first_slots[target as usize]);
        slot_count + cfg.all_branch_targets().iter().map(count_target_slots).map(u64::from).sum::<u64>()
    }
}

/// Returns one word of the union of the live-in sets of the successors of `block`.
#[inline(always)]
fn union_successors(
    live_in: &[u64],
    cfg: &ControlFlowGraph,
    block: &BasicBlock,
    word_index: usize,
    words_per_set: usize,
) -> u64 {
    let get_word = |successor: u32| live_in[successor as usize * words_per_set + word_index];
    let primary = get_word(block.primary_successors[0]) | get_word(block.primary_successors[1]);
    cfg.extra_branch_targets(block).iter().fold(primary, |union, &target| union | get_word(target))
}

/// Calls `visit` with the bit index of each set bit of `word`, which is the word at `word_index` of a bit set.
#[inline(always)]
pub(super) fn for_each_set_bit(word_index: usize, mut word: u64, mut visit: impl FnMut(usize)) {
    while word != 0 {
        visit(word_index * 64 + word.trailing_zeros() as usize);
        word &= word - 1;
    }
}

#[inline(always)]
fn count_nonzero_bytes(word: u64) -> u64 {
    const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    ((((word & LOW_BITS) + LOW_BITS) | word) >> 7 & !LOW_BITS >> 7).wrapping_mul(0x0101_0101_0101_0101) >> 56
}

/// Calls `visit` with the index and the bits of each nonempty group of `set`.
#[inline(always)]
pub(super) fn for_each_nonempty_group(set: &[u64], mut visit: impl FnMut(usize, u8)) {
    for (word_index, &word) in set.iter().enumerate() {
        let mut remaining = word;
        while remaining != 0 {
            let byte_index = remaining.trailing_zeros() as usize / GROUP_SIZE;
            visit(word_index * (64 / GROUP_SIZE) + byte_index, (remaining >> (byte_index * GROUP_SIZE)) as u8);
            remaining &= !(0xff << (byte_index * GROUP_SIZE));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::analysis::FunctionAnalysis;
    use crate::module::Module;

    fn analyze_function(function_text: &str) -> FunctionAnalysis {
        let bytes = wat::parse_str(format!("(module (tag $error) (func $callee) (func {function_text}))")).unwrap();
        let (module, mut analysis) = (Module::parse(&bytes).unwrap(), FunctionAnalysis::default());
        analysis.analyze(&module.functions[1], module.body(&module.functions[1])).unwrap();
        analysis
    }

    /// Returns the indices of the locals that are live-in at the entry block of `code`.
    fn list_live_at_entry(code: &str) -> Vec<u32> {
        let FunctionAnalysis { liveness, locals, .. } =
            analyze_function(&format!("(local{}) {code}", " i32".repeat(100)));
        let mut live_locals = Vec::new();
        for (word_index, &word) in liveness.live_in(0).iter().enumerate() {
            super::for_each_set_bit(word_index, word, |bit_index| {
                live_locals.push(locals.used[locals.cross_block_locals[bit_index].index()].wasm_index);
            });
        }
        live_locals.sort_unstable();
        live_locals
    }

    #[test]
    fn local_is_live_if_any_path_reads_it_before_writing_it() {
        let (set, get) = ("(local.set 1 (i32.const 5))", "(drop (local.get 1))");
        for (code, is_live) in [
            (format!("{set} {get}"), false),
            (format!("(if (i32.const 1) (then {set})) {get}"), true),
            (format!("(if (i32.const 1) (then {set}) (else {set})) {get}"), false),
            (format!("(block (br_table 0 1 (i32.const 1)) {set}) {get}"), true),
            (format!("(loop {get} {set} (br 0))"), true),
            (format!("(return) {get}"), false),
            (format!("(block (try_table (catch_all 0) (call $callee) {set})) {get}"), true),
            (format!("(block (try_table (catch_all 0) {set} (call $callee))) {get}"), false),
            (format!("try (call $callee) {set} catch $error {get} end"), true),
        ] {
            assert_eq!(list_live_at_entry(&code), if is_live { vec![1] } else { vec![] }, "{code}");
        }
    }

    #[test]
    fn multiword_sets_track_each_local_independently() {
        let sets: String = (0..100).step_by(3).map(|local| format!("(local.set {local} (i32.const 5))")).collect();
        let gets: String = (0..100).map(|local| format!("(drop (local.get {local}))")).collect();
        let unwritten: Vec<u32> = (0..100).filter(|local| local % 3 != 0).collect();
        assert_eq!(list_live_at_entry(&format!("{sets} (loop {gets} (br_if 0 (i32.const 1)))")), unwritten);
    }

    #[test]
    fn loop_invariant_value_is_live_across_the_back_edge() {
        let analysis = analyze_function(
            "(local $invariant i32) (local $temporary i32) (local.set $invariant (i32.const 5))
             (loop (drop (local.get $invariant))
                   (local.set $temporary (i32.const 6)) (br_if 0 (local.get $temporary)))",
        );
        let ranges: Vec<_> =
            analysis.compute_live_ranges().iter().map(|range| (range.web.0, range.start, range.end)).collect();
        assert_eq!(ranges, [(0, 1, 8), (1, 5, 7)]);
    }
}
