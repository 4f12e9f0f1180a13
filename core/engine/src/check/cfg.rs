//! Builds the control-flow graph of the reachable code in one pass, as linked lists of predecessor edges.

use std::ops::Range;

use wasmparser::FrameKind;

/// The null index of a block, an edge or a frame. It is out of range for every table, so `get` returns `None` for it.
const NULL: u32 = u32::MAX;

/// A basic block, reduced to the definitions of locals in it.
struct BasicBlock {
    /// The index of its first definition. Its definitions end where those of the next block start.
    first_definition: u32,
    /// The head of its list of incoming edges.
    incoming_edges: u32,
}

/// A node in a linked list of edges with a common target.
struct Edge {
    source_block: u32,
    next_edge: u32,
}

/// An entry of the control stack: an open `block`, `loop`, `if`, `try` or `try_table`, or the function itself.
struct ControlFrame {
    kind: FrameKind,
    /// The head of the list of edges to its label.
    branch_edges: u32,
    /// The head of the list of edges from instructions in its body that may throw.
    throw_edges: u32,
    /// The header of a `loop`, the block with the condition of an `if`, or the catch dispatch of a `try`.
    header_block: u32,
    /// The frame whose catch clauses are tried first for an exception that is thrown in this frame.
    handler_frame: u32,
    /// The index of its first entry in [`ControlFlowGraph::catch_labels`].
    first_catch_label: u32,
    catches_all: bool,
}

/// Block 0 is the entry. Unreachable code has no block.
#[derive(Default)]
pub struct ControlFlowGraph {
    blocks: Vec<BasicBlock>,
    edges: Vec<Edge>,
    frames: Vec<ControlFrame>,
    /// The labels of the catch clauses of all open `try_table`s.
    catch_labels: Vec<u32>,
    current_block: u32,
    definition_count: u32,
    /// The number of definitions before the last join point. All later ones are on the only path from that point to
    /// the current instruction.
    definition_count_at_join: u32,
}

impl ControlFlowGraph {
    pub(crate) fn reset(&mut self) {
        self.blocks.clear();
        self.edges.clear();
        self.frames.clear();
        self.catch_labels.clear();
        self.blocks.push(BasicBlock { first_definition: 0, incoming_edges: NULL });
        (self.current_block, self.definition_count, self.definition_count_at_join) = (0, 0, 0);
        self.push_frame(FrameKind::Block);
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The indices of the definitions in `block`, among those of the function.
    pub(crate) fn get_definitions(&self, block: u32) -> Range<usize> {
        let end = self.blocks.get(block as usize + 1).map_or(self.definition_count, |next| next.first_definition);
        self.blocks[block as usize].first_definition as usize..end as usize
    }

    pub(crate) fn iter_predecessors(&self, block: u32) -> impl Iterator<Item = u32> {
        let get_edge = |index: u32| self.edges.get(index as usize);
        let head = get_edge(self.blocks[block as usize].incoming_edges);
        std::iter::successors(head, move |edge| get_edge(edge.next_edge)).map(|edge| edge.source_block)
    }

    /// The block of the current instruction, if that is reachable.
    pub(crate) fn current_block(&self) -> Option<u32> {
        (self.current_block != NULL).then_some(self.current_block)
    }

    pub(crate) fn definition_count_at_join(&self) -> u32 {
        self.definition_count_at_join
    }

    pub(crate) fn current_frame_kind(&self) -> Option<FrameKind> {
        self.frames.last().map(|frame| frame.kind)
    }

    /// Whether this function may catch an exception from the current instruction.
    pub(crate) fn has_handler(&self) -> bool {
        self.get_handler_frame(0) != NULL
    }

    pub(crate) fn add_definition(&mut self) {
        self.definition_count += 1;
    }

    pub(crate) fn push_frame(&mut self, kind: FrameKind) {
        let (mut header_block, mut handler_frame) = (NULL, self.get_handler_frame(0));
        match kind {
            FrameKind::Loop => {
                self.split_block();
                self.definition_count_at_join = self.definition_count;
                header_block = self.current_block;
            }
            FrameKind::If => {
                header_block = self.current_block;
                self.split_block();
            }
            FrameKind::LegacyTry | FrameKind::TryTable => handler_frame = self.frames.len() as u32,
            _ => {}
        }
        self.frames.push(ControlFrame {
            kind,
            branch_edges: NULL,
            throw_edges: NULL,
            header_block,
            handler_frame,
            first_catch_label: self.catch_labels.len() as u32,
            catches_all: false,
        });
    }

    /// Adds a catch clause to the innermost frame, a `try_table`. `label` is relative to the enclosing frame.
    pub(crate) fn add_catch_clause(&mut self, label: u32, catches_all: bool) {
        self.catch_labels.push(label);
        if let Some(frame) = self.frames.last_mut() {
            frame.catches_all |= catches_all;
        }
    }

    /// Starts an `else`, a `catch` or a `catch_all`.
    pub(crate) fn start_arm(&mut self, kind: FrameKind) {
        self.add_branch(0);
        let outer_handler = self.get_handler_frame(1);
        let Some(mut frame) = self.frames.pop() else { return };
        if frame.kind == FrameKind::LegacyTry {
            self.start_join_block(frame.throw_edges);
            (frame.header_block, frame.throw_edges, frame.handler_frame) = (self.current_block, NULL, outer_handler);
        }
        frame.kind = kind;
        frame.catches_all = kind == FrameKind::LegacyCatchAll;
        let incoming_edges = prepend_edge(&mut self.edges, frame.header_block, NULL);
        self.start_join_block(incoming_edges);
        self.frames.push(frame);
    }

    /// Ends the innermost frame. Exceptions that it does not catch are rethrown in the frame at `delegate_depth`.
    pub(crate) fn pop_frame(&mut self, delegate_depth: u32) {
        let Some(frame) = self.frames.pop() else { return };
        let mut incoming_edges = frame.branch_edges;
        match frame.kind {
            FrameKind::Loop => {
                if let Some(header) = self.blocks.get_mut(frame.header_block as usize) {
                    // The predecessors of the header are the block before it and the sources of the back edges.
                    header.incoming_edges = prepend_edge(&mut self.edges, frame.header_block - 1, frame.branch_edges);
                }
                return;
            }
            FrameKind::If => incoming_edges = prepend_edge(&mut self.edges, frame.header_block, incoming_edges),
            FrameKind::LegacyCatch => self.add_throw_edge(frame.header_block, 0),
            _ => {}
        }
        if incoming_edges != NULL || frame.throw_edges != NULL {
            incoming_edges = prepend_edge(&mut self.edges, self.current_block, incoming_edges);
            self.start_join_block(frame.throw_edges);
            for index in frame.first_catch_label as usize..self.catch_labels.len() {
                self.add_branch(self.catch_labels[index]);
            }
            if !frame.catches_all {
                self.add_throw_edge(self.current_block, delegate_depth);
            }
            self.start_join_block(incoming_edges);
        }
        self.catch_labels.truncate(frame.first_catch_label as usize);
    }

    /// Adds an edge to the label at `depth`. [`Self::split_block`] or [`Self::mark_unreachable`] must follow.
    pub(crate) fn add_branch(&mut self, depth: u32) {
        if let Some(frame) = self.frames.iter_mut().nth_back(depth as usize) {
            frame.branch_edges = prepend_edge(&mut self.edges, self.current_block, frame.branch_edges);
        }
    }

    /// Records an instruction that either throws or falls through.
    pub(crate) fn add_throwing_instruction(&mut self) {
        if self.has_handler() {
            self.add_throw_edge(self.current_block, 0);
            self.split_block();
        }
    }

    /// Falls through to a new block, so that later definitions do not flow along the edges that were just added.
    pub(crate) fn split_block(&mut self) {
        let incoming_edges = prepend_edge(&mut self.edges, self.current_block, NULL);
        self.start_block(incoming_edges);
    }

    pub(crate) fn mark_unreachable(&mut self) {
        self.current_block = NULL;
    }

    fn start_join_block(&mut self, incoming_edges: u32) {
        self.start_block(incoming_edges);
        self.definition_count_at_join = self.definition_count;
    }

    fn start_block(&mut self, incoming_edges: u32) {
        self.current_block = NULL;
        if incoming_edges != NULL {
            self.current_block = self.blocks.len() as u32;
            self.blocks.push(BasicBlock { first_definition: self.definition_count, incoming_edges });
        }
    }

    fn get_handler_frame(&self, depth: u32) -> u32 {
        self.frames.iter().nth_back(depth as usize).map_or(NULL, |frame| frame.handler_frame)
    }

    fn add_throw_edge(&mut self, source_block: u32, depth: u32) {
        let handler_frame = self.get_handler_frame(depth);
        if let Some(frame) = self.frames.get_mut(handler_frame as usize) {
            frame.throw_edges = prepend_edge(&mut self.edges, source_block, frame.throw_edges);
        }
    }
}

/// Returns the new head of the list. An unreachable source adds no edge, and a `br_table` that repeats a label adds one.
fn prepend_edge(edges: &mut Vec<Edge>, source_block: u32, head: u32) -> u32 {
    if source_block == NULL || edges.get(head as usize).is_some_and(|edge| edge.source_block == source_block) {
        return head;
    }
    edges.push(Edge { source_block, next_edge: head });
    edges.len() as u32 - 1
}
