//! Demand-driven reaching definitions: a backward search of the control-flow graph for the writes to a local that
//! reach a range of code.
//!
//! A debugger can read a local after its last use, so the liveness-based webs of `analysis` are not sufficient here.

use std::ops::Range;

use wasmparser::{Catch, FunctionBody, Handle, Operator};

use crate::module::sections::create_reader;

/// The search budget of a function, per byte of its body. Compiler output needs far less.
const MAX_STEPS_PER_BYTE: usize = 512;
const ENTRY_BLOCK: usize = 0;

/// A `local.set` or `local.tee`. Offsets are relative to the start of the body.
pub struct LocalWrite {
    pub start: u32,
    pub end: u32,
    pub local: u32,
}

/// A basic block. That of a label or exception handler is created before its code is reached, and may stay empty.
#[derive(Clone, Default)]
struct BasicBlock {
    /// Indices into [`WriteGraph::writes`].
    writes: Range<usize>,
    predecessors: Vec<usize>,
    /// The ID of the last search that visited the end of the block.
    visited_by: u32,
}

/// An entry of the control stack.
struct ControlFrame {
    /// The block that a branch to this frame targets.
    branch_target: usize,
    is_loop: bool,
    /// The predecessor of the frame's next arm: the block before an `if`, or the exception dispatch block of a `try`.
    next_arm_predecessor: Option<usize>,
    /// The exception dispatch block in effect outside the frame.
    outer_handler: Option<usize>,
}

/// The outgoing edges of an instruction that terminates a basic block without opening or closing a frame.
#[derive(Default)]
struct Terminator {
    /// The relative depths of its branch targets.
    depths: Vec<u32>,
    may_throw: bool,
    falls_through: bool,
}

/// The control-flow graph of one function, annotated with its local writes. Exception edges are overapproximated.
#[derive(Default)]
pub struct WriteGraph {
    /// In code order.
    pub writes: Vec<LocalWrite>,
    blocks: Vec<BasicBlock>,
    /// The start offset and index of each block that has code, in code order.
    block_starts: Vec<(u32, usize)>,
    search_id: u32,
    remaining_steps: usize,
}

/// The writes on the paths by which the value of a local reaches a range of code.
#[derive(Default)]
pub struct ReachingWrites {
    /// Ranges of indices into [`WriteGraph::writes`]. They contain every definition of the local that reaches the
    /// range, and every write to another local that would if it were redirected. Writes that reach the range's start
    /// are first.
    pub write_ranges: Vec<Range<usize>>,
    /// Whether the value of the local at function entry also reaches the range.
    pub includes_entry_value: bool,
}

impl WriteGraph {
    /// Builds the graph of `body`, which must be valid.
    pub fn build(body: &[u8]) -> wasmparser::Result<Self> {
        let mut graph = Self { remaining_steps: body.len().saturating_mul(MAX_STEPS_PER_BYTE), ..Self::default() };
        let (mut current_block, exit_block) = (graph.add_block(None), graph.add_block(None));
        graph.start_block(current_block, 0);
        let mut frames = vec![ControlFrame {
            branch_target: exit_block,
            is_loop: false,
            next_arm_predecessor: None,
            outer_handler: None,
        }];
        let mut handler = None;
        let mut operators = FunctionBody::new(create_reader(body, 0..body.len())).get_operators_reader()?;
        while !operators.eof() {
            let (operator, start) = operators.read_with_offset()?;
            let end = operators.original_position() as u32;
            if let Operator::LocalSet { local_index: local } | Operator::LocalTee { local_index: local } = operator {
                graph.writes.push(LocalWrite { start: start as u32, end, local });
                graph.blocks[current_block].writes.end += 1;
            } else if let Some(next_block) =
                graph.add_operator_edges(operator, current_block, &mut frames, &mut handler)
            {
                graph.start_block(next_block, end);
                current_block = next_block;
            }
        }
        Ok(graph)
    }

    /// Adds the edges of `operator`, which is in `block`. Returns the block of the next instruction, if it is a new
    /// one.
    fn add_operator_edges(
        &mut self,
        operator: Operator,
        block: usize,
        frames: &mut Vec<ControlFrame>,
        handler: &mut Option<usize>,
    ) -> Option<usize> {
        use Operator::*;
        let resolve_depth = |depth: u32| frames[frames.len() - 1 - depth as usize].branch_target;
        match operator {
            Block { .. } | Loop { .. } | If { .. } | Try { .. } | TryTable { .. } => {
                let mut frame = ControlFrame {
                    branch_target: self.add_block(None),
                    is_loop: false,
                    next_arm_predecessor: None,
                    outer_handler: *handler,
                };
                let mut next_block = None;
                match operator {
                    Loop { .. } => {
                        self.add_edge(block, frame.branch_target);
                        (frame.is_loop, next_block) = (true, Some(frame.branch_target));
                    }
                    If { .. } => {
                        (frame.next_arm_predecessor, next_block) = (Some(block), Some(self.add_block(Some(block))));
                    }
                    Try { .. } | TryTable { .. } => {
                        let dispatch_block = self.add_block(None);
                        if let Some(outer_handler) = handler.replace(dispatch_block) {
                            self.add_edge(dispatch_block, outer_handler);
                        }
                        if let TryTable { try_table } = operator {
                            for catch in &try_table.catches {
                                self.add_edge(dispatch_block, resolve_depth(get_catch_depth(catch)));
                            }
                        } else {
                            frame.next_arm_predecessor = Some(dispatch_block);
                        }
                    }
                    _ => {}
                }
                frames.push(frame);
                next_block
            }
            Else | Catch { .. } | CatchAll => {
                let frame = frames.last_mut()?;
                self.add_edge(block, frame.branch_target);
                *handler = frame.outer_handler;
                let predecessor =
                    if operator == Else { frame.next_arm_predecessor.take() } else { frame.next_arm_predecessor };
                Some(self.add_block(predecessor))
            }
            End | Delegate { .. } => {
                let frame = frames.pop()?;
                *handler = frame.outer_handler;
                if frame.is_loop {
                    return None;
                }
                for predecessor in [block].into_iter().chain(frame.next_arm_predecessor) {
                    self.add_edge(predecessor, frame.branch_target);
                }
                Some(frame.branch_target)
            }
            _ => {
                let Terminator { depths, may_throw, falls_through } = classify_terminator(operator, handler.is_some())?;
                for target in depths.into_iter().map(resolve_depth).chain(handler.filter(|_| may_throw)) {
                    self.add_edge(block, target);
                }
                Some(self.add_block(falls_through.then_some(block)))
            }
        }
    }

    fn add_block(&mut self, predecessor: Option<usize>) -> usize {
        self.blocks.push(BasicBlock { predecessors: Vec::from_iter(predecessor), ..BasicBlock::default() });
        self.blocks.len() - 1
    }

    fn add_edge(&mut self, source: usize, target: usize) {
        self.blocks[target].predecessors.push(source);
    }

    fn start_block(&mut self, block: usize, offset: u32) {
        self.blocks[block].writes = self.writes.len()..self.writes.len();
        self.block_starts.push((offset, block));
    }

    /// Finds the writes that determine the value of `local` before each instruction that starts in `offsets`.
    /// Returns `None` once the function's search budget is exhausted.
    pub(crate) fn find_reaching_writes(&mut self, local: u32, offsets: &Range<u32>) -> Option<ReachingWrites> {
        self.search_id += 1;
        let overlapping_blocks = self.block_starts.partition_point(|&(start, _)| start <= offsets.start) - 1
            ..self.block_starts.partition_point(|&(start, _)| start < offsets.end);
        let inner_writes = self.writes.partition_point(|write| write.start < offsets.start)
            ..self.writes.partition_point(|write| write.end < offsets.end);
        let (mut reaching, mut worklist) = (ReachingWrites::default(), Vec::new());
        for start_index in overlapping_blocks {
            let (_, block) = self.block_starts[start_index];
            worklist.push((block, self.blocks[block].writes.start.max(inner_writes.start)));
            // Each block is scanned backward, beginning before the write with index `scan_end`.
            while let Some((block, scan_end)) = worklist.pop() {
                let scan_start = self.blocks[block].writes.start.min(scan_end);
                let last_definition = self.writes[scan_start..scan_end].iter().rposition(|write| write.local == local);
                let scanned = scan_start + last_definition.unwrap_or(0)..scan_end;
                self.remaining_steps =
                    self.remaining_steps.checked_sub(scanned.len() + self.blocks[block].predecessors.len() + 1)?;
                reaching.write_ranges.extend((!scanned.is_empty()).then_some(scanned));
                if last_definition.is_some() {
                    continue;
                }
                reaching.includes_entry_value |= block == ENTRY_BLOCK;
                for edge_index in 0..self.blocks[block].predecessors.len() {
                    let predecessor = self.blocks[block].predecessors[edge_index];
                    if std::mem::replace(&mut self.blocks[predecessor].visited_by, self.search_id) != self.search_id {
                        worklist.push((predecessor, self.blocks[predecessor].writes.end));
                    }
                }
            }
        }
        self.remaining_steps = self.remaining_steps.checked_sub(inner_writes.len())?;
        reaching.write_ranges.extend((!inner_writes.is_empty()).then_some(inner_writes));
        Some(reaching)
    }

    /// Returns the end offset of the basic block that contains `offset`, or `None` for the last block.
    pub(crate) fn find_block_end(&self, offset: u32) -> Option<u32> {
        let next_index = self.block_starts.partition_point(|&(start, _)| start <= offset);
        self.block_starts.get(next_index).map(|&(start, _)| start)
    }
}

/// Returns the edges of `operator`, or `None` if it does not terminate its block. A call does only if it `has_handler`.
fn classify_terminator(operator: Operator, has_handler: bool) -> Option<Terminator> {
    use Operator::*;
    let no_edges = Terminator::default();
    Some(match operator {
        Br { relative_depth } => Terminator { depths: vec![relative_depth], ..no_edges },
        BrIf { relative_depth }
        | BrOnNull { relative_depth }
        | BrOnNonNull { relative_depth }
        | BrOnCast { relative_depth, .. }
        | BrOnCastFail { relative_depth, .. } => {
            Terminator { depths: vec![relative_depth], may_throw: false, falls_through: true }
        }
        BrTable { targets } => {
            Terminator { depths: targets.targets().flatten().chain([targets.default()]).collect(), ..no_edges }
        }
        Return | Unreachable | ReturnCall { .. } | ReturnCallIndirect { .. } | ReturnCallRef { .. } => no_edges,
        Throw { .. } | ThrowRef | Rethrow { .. } => Terminator { may_throw: true, ..no_edges },
        Call { .. } | CallIndirect { .. } | CallRef { .. } | Suspend { .. } | Switch { .. } if has_handler => {
            Terminator { may_throw: true, falls_through: true, ..no_edges }
        }
        Resume { resume_table, .. } | ResumeThrow { resume_table, .. } | ResumeThrowRef { resume_table, .. } => {
            let get_depth = |handle| if let Handle::OnLabel { label, .. } = handle { Some(label) } else { None };
            let depths = resume_table.handlers.into_iter().filter_map(get_depth).collect();
            Terminator { depths, may_throw: true, falls_through: true }
        }
        _ => return None,
    })
}

fn get_catch_depth(catch: &Catch) -> u32 {
    let (Catch::One { label, .. } | Catch::OneRef { label, .. } | Catch::All { label } | Catch::AllRef { label }) =
        catch;
    *label
}
