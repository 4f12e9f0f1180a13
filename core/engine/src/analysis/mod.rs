//! Intraprocedural analysis of one function body.
//!
//! A single decoding pass validates the body, builds its control-flow graph, records every access to a local, and
//! hashes expression trees by abstract interpretation of the operand stack. Backward liveness analysis and a union-find
//! over reaching definitions then partition the accesses into def-use webs.
//!
//! Accesses are numbered in code order. Basic blocks and instruction ranges refer to them by that *access index*.

mod candidates;
mod control_flow;
mod decode;
mod expression;
mod index;
mod live_ranges;
mod liveness;
mod locals;
mod packed;
mod webs;

use wasmparser::FuncValidatorAllocations;

pub use candidates::{AccessExtent, ConstantComparison, InstructionRange, OperandPair, Statement, ValueOrigin};
pub use index::{LocalId, WebId, to_index_range};
pub use live_ranges::LiveRange;
pub use locals::{AccessSummary, Local, LocalAccess};
pub use packed::PackedAnalysis;
pub use webs::Web;

use crate::format::context_hash::NO_CONTEXT;
use crate::module::{Function, ModuleError};
use decode::DecodeOptions;
use index::reset_buffer;

/// A `call` instruction.
#[derive(Clone, Copy, Debug)]
pub struct DirectCall {
    /// The index of the callee in the function index space.
    pub callee: u32,
    /// The index of the first access after the call.
    pub next_access: u32,
}

/// The analysis of the most recently analyzed function. Keep one instance per thread, because its buffers are reused.
///
/// After [`Self::unpack`] the analysis is *partial*: it has only what planning a rewrite needs. The accessors of the
/// omitted facts then panic instead of returning incomplete data, and each says so.
#[derive(Default)]
pub struct FunctionAnalysis {
    locals: locals::LocalTable,
    cfg: control_flow::ControlFlowGraph,
    expressions: expression::ExpressionAnalyzer,
    liveness: liveness::Liveness,
    webs: webs::WebBuilder,
    calls: Vec<DirectCall>,
    /// `Some` exactly if the analysis is partial. It then replaces `cfg` and `liveness`, which are stale.
    unpacked_live_ranges: Option<Vec<LiveRange>>,
    validator_allocations: FuncValidatorAllocations,
}

impl FunctionAnalysis {
    /// Validates and analyzes `body`, which is the original or a rewritten body of `function`.
    pub fn analyze(&mut self, function: &Function, body: &[u8]) -> Result<(), ModuleError> {
        self.run_passes(function, body, DecodeOptions { should_validate: true, instruction_starts: &mut [] })
    }

    /// Like [`Self::analyze`], and also sets `instruction_starts[offset]` to whether an instruction starts at `offset`.
    pub(crate) fn analyze_with_boundaries(
        &mut self,
        function: &Function,
        body: &[u8],
        instruction_starts: &mut Vec<bool>,
    ) -> Result<(), ModuleError> {
        reset_buffer(instruction_starts, body.len(), false);
        self.run_passes(function, body, DecodeOptions { should_validate: true, instruction_starts })
    }

    /// Analyzes `body` without validation. [`Self::analyze`] must have accepted it before.
    pub fn analyze_prevalidated(&mut self, function: &Function, body: &[u8]) -> Result<(), ModuleError> {
        self.run_passes(function, body, DecodeOptions { should_validate: false, instruction_starts: &mut [] })
    }

    fn run_passes(&mut self, function: &Function, body: &[u8], options: DecodeOptions<'_>) -> Result<(), ModuleError> {
        self.unpacked_live_ranges = None;
        decode::decode_body(self, function, body, options)?;
        if self.liveness.solve(&self.cfg, &self.locals, body.len()) {
            self.webs.build(&self.cfg, &self.liveness, &mut self.locals);
        } else {
            self.webs.build_one_per_local(&mut self.locals);
        }
        Ok(())
    }

    /// The locals that reachable code accesses, indexed by [`LocalId`].
    pub fn locals(&self) -> &[Local] {
        &self.locals.used
    }

    /// The def-use webs, indexed by [`WebId`].
    pub fn webs(&self) -> &[Web] {
        &self.webs.webs
    }

    /// The webs that have a read and a defaultable type, ordered by their first reads.
    pub(crate) fn webs_by_first_read(&self) -> &[WebId] {
        &self.webs.by_first_read
    }

    /// The operands and `select` arms whose effects commute, in post-order: inner expressions first.
    pub(crate) fn operand_pairs(&self) -> &[OperandPair] {
        &self.expressions.operand_pairs
    }

    /// The comparisons with a constant that have an equivalent form of the same size, in code order.
    pub(crate) fn constant_comparisons(&self) -> &[ConstantComparison] {
        &self.expressions.constant_comparisons
    }

    /// The movable statements in code order. Those that are adjacent to no other may be omitted.
    pub(crate) fn swappable_statements(&self) -> &[Statement] {
        &self.expressions.statements
    }

    /// Returns the summary of the access at `access_index`.
    #[inline]
    pub(crate) fn summarize_access(&self, access_index: u32) -> AccessSummary {
        self.locals.accesses[access_index as usize].summarize()
    }

    /// Returns the summaries of all accesses, in code order.
    #[inline]
    pub(crate) fn summarize_accesses(&self) -> impl Iterator<Item = AccessSummary> {
        self.locals.accesses.iter().map(LocalAccess::summarize)
    }

    /// Returns the summaries of the accesses in `range`, in code order.
    #[inline]
    pub(crate) fn summarize_accesses_in(
        &self,
        range: &InstructionRange,
    ) -> impl DoubleEndedIterator<Item = AccessSummary> + Clone + use<'_> {
        self.locals.accesses[to_index_range(range.first_access, range.end_access)].iter().map(LocalAccess::summarize)
    }

    /// Returns the use context of the first access after `pair`, or [`NO_CONTEXT`] if none follows.
    #[inline]
    pub(crate) fn get_next_use_context(&self, pair: &OperandPair) -> u32 {
        self.locals.accesses.get(pair.operands[1].end_access as usize).map_or(NO_CONTEXT, |access| access.use_context)
    }

    /// Returns the web whose value `comparison` tests, if its operand comes directly from a `local.get` or `local.tee`.
    #[inline]
    pub(crate) fn find_compared_web(&self, comparison: &ConstantComparison) -> Option<WebId> {
        comparison.operand_access.look_up(&self.locals.accesses).map(|access| access.web)
    }

    /// Computes the live ranges of all webs. The ranges of one local are disjoint and in ascending order.
    pub(crate) fn compute_live_ranges(&self) -> Vec<LiveRange> {
        let compute = || live_ranges::compute_live_ranges(&self.cfg, &self.liveness, &self.locals, &self.webs);
        self.unpacked_live_ranges.clone().unwrap_or_else(compute)
    }

    /// The reachable reads and writes of locals with their contexts, in code order. Panics if the analysis is partial.
    #[inline]
    pub fn accesses(&self) -> &[LocalAccess] {
        self.assert_complete();
        &self.locals.accesses
    }

    /// The accesses in `range`. Panics if the analysis is partial.
    #[inline]
    pub(crate) fn accesses_in(&self, range: &InstructionRange) -> &[LocalAccess] {
        &self.accesses()[to_index_range(range.first_access, range.end_access)]
    }

    /// All movable statements, in code order. Panics if the analysis is partial.
    #[inline]
    pub fn statements(&self) -> &[Statement] {
        self.assert_complete();
        &self.expressions.statements
    }

    /// The reachable direct calls, in code order. Panics if the analysis is partial.
    pub fn calls(&self) -> &[DirectCall] {
        self.assert_complete();
        &self.calls
    }

    #[inline]
    #[track_caller]
    fn assert_complete(&self) {
        assert!(
            self.unpacked_live_ranges.is_none(),
            "an unpacked analysis omits calls, contexts and isolated statements"
        );
    }
}
