//! Builds the control-flow graph of reachable basic blocks in one pass over structured control instructions.
//!
//! Exception edges are factored through *dispatch blocks*, which have no instructions. A throwing instruction has one
//! edge, to the dispatch block of the innermost `try`. That block has the edges to the handlers and to the dispatch
//! block of the enclosing `try`.
//!
//! Blocks are delimited by access indices, not by offsets. In every method, `access_count` is the number of accesses
//! that precede the current instruction.

use std::hint::select_unpredictable;

use wasmparser::{Catch, FrameKind};

use super::index::{OptionalIndex, to_index_range};

/// An index into `ControlFlowGraph::labels`. `NONE` as an edge target means that control leaves the function.
type LabelId = OptionalIndex;

/// A basic block.
#[derive(Clone, Copy, Default)]
pub(super) struct BasicBlock {
    pub first_access: u32,
    pub end_access: u32,
    first_edge: u32,
    end_edge: u32,
    /// The fallthrough successor and the first branch target. A missing one is the virtual block after the last, whose
    /// live-in set is empty, so that liveness analysis reads both without branching.
    pub primary_successors: [u32; 2],
    /// Whether the next block is a successor, in addition to the branch targets.
    pub falls_through: bool,
    /// Whether a label is bound to the block, so that a branch can enter it.
    pub is_branch_target: bool,
    pub is_loop_header: bool,
}

/// A branch target, which can be referenced before it is bound to a block.
#[derive(Clone, Copy)]
struct Label {
    block: OptionalIndex,
    /// The most recent block with an edge to the label. It is used to skip duplicate edges.
    last_predecessor: OptionalIndex,
}

/// An entry of the control stack.
#[derive(Clone, Copy)]
struct ControlFrame {
    kind: FrameKind,
    /// The target of a branch to this frame.
    branch_label: LabelId,
    /// A label that is not bound yet: the `else` arm of an `if`, or the next dispatch block of a `try`.
    pending_label: LabelId,
    /// The dispatch block for an exception that is thrown directly inside this frame.
    handler_label: LabelId,
    /// The index of this frame's first entry in `ControlFlowGraph::catch_labels`.
    first_catch: u32,
    has_catch_all: bool,
    is_in_try: bool,
}

#[derive(Default)]
pub(super) struct ControlFlowGraph {
    /// In code order.
    pub blocks: Vec<BasicBlock>,
    /// Whether the current instruction is reachable, which is also whether `current_block` is open.
    pub is_reachable: bool,
    /// The branch targets of all blocks: label indices during construction, and block indices after [`Self::finish`].
    edges: Vec<u32>,
    current_block: BasicBlock,
    labels: Vec<Label>,
    frames: Vec<ControlFrame>,
    /// The catch targets of all open `try_table` frames.
    catch_labels: Vec<LabelId>,
}

impl ControlFlowGraph {
    /// Discards the previous function, and opens the entry block and the function's own frame.
    pub(crate) fn reset(&mut self) {
        self.blocks.clear();
        self.edges.clear();
        self.labels.clear();
        self.frames.clear();
        self.catch_labels.clear();
        self.open_block(0);
        let branch_label = self.create_label();
        self.frames.push(ControlFrame {
            kind: FrameKind::Block,
            branch_label,
            pending_label: LabelId::NONE,
            handler_label: LabelId::NONE,
            first_catch: 0,
            has_catch_all: false,
            is_in_try: false,
        });
    }

    /// Closes the last block, and resolves each edge from a label to a block.
    pub fn finish(&mut self, access_count: u32) {
        self.terminate_block(access_count);
        self.edges.iter_mut().for_each(|edge| *edge = self.labels[*edge as usize].block.to_raw());
        let virtual_block = self.current_block_index();
        for (block, next_block) in self.blocks.iter_mut().zip(1..) {
            let first_target = self.edges.get(block.first_edge as usize).copied().unwrap_or(virtual_block);
            block.primary_successors = [
                select_unpredictable(block.falls_through, next_block, virtual_block),
                select_unpredictable(block.first_edge < block.end_edge, first_target, virtual_block),
            ];
        }
    }

    /// The branch targets of `block`.
    #[inline(always)]
    pub(crate) fn branch_targets(&self, block: &BasicBlock) -> &[u32] {
        &self.edges[to_index_range(block.first_edge, block.end_edge)]
    }

    /// The branch targets of `block` that are not among its `primary_successors`. Few blocks have any.
    #[inline(always)]
    pub(crate) fn extra_branch_targets(&self, block: &BasicBlock) -> &[u32] {
        if block.end_edge > block.first_edge + 1 { &self.branch_targets(block)[1..] } else { &[] }
    }

    /// The target of every branch edge in the function.
    pub(crate) fn all_branch_targets(&self) -> &[u32] {
        &self.edges
    }

    #[inline(always)]
    pub(crate) fn current_block_index(&self) -> u32 {
        self.blocks.len() as u32
    }

    /// The kind of the innermost frame, or `None` after the function's final `end`.
    #[inline(always)]
    pub(crate) fn current_frame_kind(&self) -> Option<FrameKind> {
        self.frames.last().map(|frame| frame.kind)
    }

    /// Whether a frame other than the function's own is open.
    #[inline(always)]
    pub(crate) fn is_in_nested_frame(&self) -> bool {
        self.frames.len() > 1
    }

    pub(crate) fn is_in_try(&self) -> bool {
        self.get_frame(0).is_in_try
    }

    /// Handles `block`, `loop`, `if` and `try`.
    pub(crate) fn push_frame(&mut self, kind: FrameKind, access_count: u32) {
        let mut frame = ControlFrame {
            kind,
            branch_label: self.create_label(),
            pending_label: LabelId::NONE,
            first_catch: self.catch_labels.len() as u32,
            has_catch_all: false,
            ..self.get_frame(0)
        };
        match kind {
            FrameKind::Loop if self.is_reachable => {
                self.bind_label(frame.branch_label, access_count);
                self.current_block.is_loop_header = true;
            }
            FrameKind::If => {
                frame.pending_label = self.create_label();
                self.add_edge(frame.pending_label);
                self.split_block(access_count);
            }
            FrameKind::LegacyTry | FrameKind::TryTable => {
                frame.pending_label = self.create_label();
                frame.handler_label = frame.pending_label;
                frame.is_in_try = true;
            }
            _ => {}
        }
        self.frames.push(frame);
    }

    /// Handles `try_table`.
    pub(crate) fn push_try_table(&mut self, catches: &[Catch], access_count: u32) {
        self.push_frame(FrameKind::TryTable, access_count);
        for catch in catches {
            let (Catch::One { label, .. }
            | Catch::OneRef { label, .. }
            | Catch::All { label }
            | Catch::AllRef { label }) = *catch;
            // The depth of a catch label is relative to the frame that encloses the `try_table`.
            self.catch_labels.push(self.get_frame(label + 1).branch_label);
            self.top_frame_mut().has_catch_all |= matches!(catch, Catch::All { .. } | Catch::AllRef { .. });
        }
    }

    /// Handles `else`, `catch` and `catch_all`.
    pub(crate) fn begin_arm(&mut self, kind: FrameKind, access_count: u32) {
        let frame = self.get_frame(0);
        self.switch_to_pending_label(&frame, access_count);
        let mut pending_label = LabelId::NONE;
        if kind == FrameKind::LegacyCatch {
            pending_label = self.create_label();
            self.add_edge(pending_label);
            self.split_block(access_count);
        }
        *self.top_frame_mut() =
            ControlFrame { kind, pending_label, handler_label: self.get_frame(1).handler_label, ..frame };
    }

    /// Handles `end`, or `delegate` if `delegate_depth` is given. That depth is relative to the enclosing frame.
    pub(crate) fn pop_frame(&mut self, delegate_depth: Option<u32>, access_count: u32) {
        let Some(frame) = self.frames.pop() else { return };
        if frame.kind == FrameKind::If {
            self.bind_label_if_referenced(frame.pending_label, access_count);
        } else if self.is_referenced(frame.pending_label) {
            self.switch_to_pending_label(&frame, access_count);
            for catch_index in frame.first_catch as usize..self.catch_labels.len() {
                self.add_edge(self.catch_labels[catch_index]);
            }
            if !frame.has_catch_all {
                self.add_edge(self.get_frame(delegate_depth.unwrap_or(0)).handler_label);
            }
            self.terminate_block(access_count);
        }
        self.catch_labels.truncate(frame.first_catch as usize);
        if frame.kind != FrameKind::Loop {
            self.bind_label_if_referenced(frame.branch_label, access_count);
        }
    }

    /// Adds an edge to the frame at `depth`. After an instruction's edges, call `split_block` or `terminate_block`.
    #[inline]
    pub(crate) fn add_branch_edge(&mut self, depth: u32) {
        self.add_edge(self.get_frame(depth).branch_label);
    }

    /// Adds an edge to the innermost dispatch block, if there is one.
    #[inline]
    pub(crate) fn add_exception_edge(&mut self) {
        self.add_edge(self.get_frame(0).handler_label);
    }

    /// Closes the current block if it has an edge, and opens its fallthrough successor.
    #[inline]
    pub(crate) fn split_block(&mut self, access_count: u32) {
        if self.is_reachable && self.edges.len() as u32 > self.current_block.first_edge {
            self.close_block(true, access_count);
            self.open_block(access_count);
        }
    }

    /// Closes the current block without a fallthrough edge. The following code is unreachable until a label is bound.
    #[inline]
    pub(crate) fn terminate_block(&mut self, access_count: u32) {
        if self.is_reachable {
            self.close_block(false, access_count);
        }
    }

    /// Ends the current arm of `frame` with a branch to its end, and continues at its pending label.
    fn switch_to_pending_label(&mut self, frame: &ControlFrame, access_count: u32) {
        self.add_edge(frame.branch_label);
        self.terminate_block(access_count);
        self.bind_label_if_referenced(frame.pending_label, access_count);
    }

    #[inline]
    fn add_edge(&mut self, label: LabelId) {
        let source_block = OptionalIndex::new(self.current_block_index());
        if let Some(target) = label.look_up_mut(&mut self.labels)
            && self.is_reachable
            && target.last_predecessor != source_block
        {
            target.last_predecessor = source_block;
            self.edges.push(label.to_raw());
        }
    }

    #[inline]
    fn is_referenced(&self, label: LabelId) -> bool {
        label.look_up(&self.labels).is_some_and(|label| label.last_predecessor != OptionalIndex::NONE)
    }

    #[inline]
    fn bind_label_if_referenced(&mut self, label: LabelId, access_count: u32) {
        if self.is_referenced(label) {
            self.bind_label(label, access_count);
        }
    }

    /// Binds `label` to a new block, or to the current block if that has no access yet.
    #[inline]
    fn bind_label(&mut self, label: LabelId, access_count: u32) {
        if !self.is_reachable {
            self.open_block(access_count);
        } else if self.current_block.first_access != access_count {
            self.close_block(true, access_count);
            self.open_block(access_count);
        }
        self.current_block.is_branch_target = true;
        self.labels[label.to_raw() as usize].block = OptionalIndex::new(self.current_block_index());
    }

    #[inline]
    fn open_block(&mut self, access_count: u32) {
        self.current_block =
            BasicBlock { first_access: access_count, first_edge: self.edges.len() as u32, ..BasicBlock::default() };
        self.is_reachable = true;
    }

    #[inline]
    fn close_block(&mut self, falls_through: bool, access_count: u32) {
        let end_edge = self.edges.len() as u32;
        self.blocks.push(BasicBlock { end_access: access_count, end_edge, falls_through, ..self.current_block });
        self.is_reachable = false;
    }

    #[inline]
    fn create_label(&mut self) -> LabelId {
        self.labels.push(Label { block: OptionalIndex::NONE, last_predecessor: OptionalIndex::NONE });
        LabelId::new(self.labels.len() as u32 - 1)
    }

    #[inline(always)]
    fn get_frame(&self, depth: u32) -> ControlFrame {
        self.frames[self.frames.len() - 1 - depth as usize]
    }

    fn top_frame_mut(&mut self) -> &mut ControlFrame {
        self.frames.last_mut().expect("a valid body has an open frame until its final `end`")
    }
}
