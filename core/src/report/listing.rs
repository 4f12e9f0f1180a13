//! Disassembles the instructions that a mark changed in one function.

use std::collections::BTreeMap;

use petgraph::graph::NodeIndex;
use serde::Serialize;
use wasm_encoder::{CodeSection, FunctionSection, TypeSection};
use wasmtint_engine::module::{Swap, SwapKind};

use super::diagram::GraphExcerpt;

const MAX_ACCESSES_PER_WEB: usize = 40;
/// The number of instructions that are listed before and after each access.
const CONTEXT_LINE_COUNT: usize = 2;
const MAX_LISTED_SWAPS: usize = 40;
/// The middle of a longer instruction sequence is elided.
const MAX_SEQUENCE_LINES: usize = 9;
const EMPTY_LOCAL_DECLARATIONS: u8 = 0;
const END_OPCODE: u8 = 0x0b;

/// The disassembly for a [`FunctionView`](super::FunctionView), as the code was before marking.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Listing {
    /// The definitions and uses of the view's webs, with their context.
    pub lines: Vec<ListingLine>,
    /// The first swaps of the whole function.
    pub swaps: Vec<ListedSwap>,
}

/// One instruction of a listing.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct ListingLine {
    /// The byte offset in the function body.
    pub offset: u32,
    /// The instruction in the text format.
    pub text: String,
    /// The index of the web that it defines or uses, if that web is in the excerpt.
    pub web: Option<usize>,
    /// The local that it accesses in the marked copy, if that differs.
    pub moved_to: Option<u32>,
    /// Whether the preceding instruction is omitted.
    pub follows_gap: bool,
}

/// Two adjacent instruction sequences that were swapped: the marked copy has `second` before `first`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct ListedSwap {
    /// The description of the two sequences.
    pub title: &'static str,
    /// The sequence that is first in the original.
    pub first: Vec<String>,
    /// The sequence that is second in the original.
    pub second: Vec<String>,
    /// The operator that consumes both, or the comparison that selects one, before and after the swap.
    pub operator: Option<[String; 2]>,
}

#[derive(Clone)]
struct Instruction {
    offset: u32,
    text: String,
}

impl Listing {
    /// `body` is the function body from which the graph of `excerpt` was built.
    pub(super) fn new(body: &[u8], excerpt: &GraphExcerpt<'_>, swaps: &[Swap]) -> Self {
        let mut swapped_body = body.to_vec();
        let swaps = swaps.iter().take(MAX_LISTED_SWAPS).map(|swap| describe_and_apply_swap(swap, &mut swapped_body));
        Self { lines: list_accesses(body, excerpt), swaps: swaps.collect() }
    }
}

fn list_accesses(body: &[u8], excerpt: &GraphExcerpt<'_>) -> Vec<ListingLine> {
    let graph = excerpt.graph;
    let webs_by_offset: BTreeMap<u32, NodeIndex> = (excerpt.webs.iter())
        .flat_map(|&web| graph[web].accesses.iter().take(MAX_ACCESSES_PER_WEB).map(move |access| (access.offset, web)))
        .collect();
    let instructions = disassemble_body(body);
    let is_listed = |index: usize| {
        let window = index.saturating_sub(CONTEXT_LINE_COUNT)..instructions.len().min(index + CONTEXT_LINE_COUNT + 1);
        instructions[window].iter().any(|instruction| webs_by_offset.contains_key(&instruction.offset))
    };
    let build_line = |index: usize| {
        let Instruction { offset, text } = instructions[index].clone();
        let web = webs_by_offset.get(&offset).copied();
        let recolored_node = web.map(|web| &graph[web]).filter(|node| node.colour != node.marked_colour);
        ListingLine {
            offset,
            text,
            web: web.map(NodeIndex::index),
            moved_to: recolored_node.map(|node| node.marked_colour),
            follows_gap: index > 0 && !is_listed(index - 1),
        }
    };
    (0..instructions.len()).filter(|&index| is_listed(index)).map(build_line).collect()
}

fn describe_and_apply_swap(swap: &Swap, body: &mut [u8]) -> ListedSwap {
    let (title, operator_offset) = match swap.kind {
        SwapKind::Statements => ("Two statements that do not depend on each other", None),
        SwapKind::Operands => ("The two operands of one operator", Some(swap.end)),
        SwapKind::Select { comparison } => {
            ("The two choices of a select, whose condition is negated", Some(comparison))
        }
    };
    let [first, second] = [swap.start..swap.middle, swap.middle..swap.end].map(|range| {
        let mut lines = disassemble_sequence(&body[range.start as usize..range.end as usize]);
        if lines.len() > MAX_SEQUENCE_LINES {
            lines.splice(MAX_SEQUENCE_LINES / 2..lines.len() - MAX_SEQUENCE_LINES / 2, ["\u{2026}".into()]);
        }
        lines
    });
    let disassemble_operator =
        |body: &[u8]| operator_offset.map(|offset| disassemble_sequence(&body[offset as usize..][..1]).concat());
    let original_operator = disassemble_operator(body);
    swap.apply(body);
    ListedSwap { title, first, second, operator: original_operator.zip(disassemble_operator(body)).map(Into::into) }
}

fn disassemble_sequence(code: &[u8]) -> Vec<String> {
    let body = [&[EMPTY_LOCAL_DECLARATIONS], code, &[END_OPCODE]].concat();
    disassemble_body(&body).into_iter().map(|instruction| instruction.text).collect()
}

/// Returns the instructions of a function body, except its final `end`.
fn disassemble_body(body: &[u8]) -> Vec<Instruction> {
    // wasmprinter prints only whole modules. It does not validate them, so any function type will do.
    let (mut types, mut module) = (TypeSection::new(), wasm_encoder::Module::new());
    types.ty().function([], []);
    module.section(&types).section(FunctionSection::new().function(0)).section(CodeSection::new().raw(body));
    let (module, mut buffer) = (module.finish(), String::new());
    let printer = wasmprinter::Config::new();
    let lines = printer.offsets_and_lines(&module, &mut buffer).into_iter().flatten();
    let instructions = lines.filter_map(|(module_offset, line)| {
        let offset = module_offset?.checked_sub((module.len() - body.len()) as u64)? as u32;
        let code = line.split(";;").next()?.trim();
        (!code.starts_with(['(', ')'])).then(|| Instruction { offset, text: strip_block_comments(code) })
    });
    instructions.filter(|instruction| !instruction.text.is_empty()).collect()
}

fn strip_block_comments(line: &str) -> String {
    line.split(" (;").map(|segment| segment.split_once(";)").map_or(segment, |(_, code)| code)).collect()
}
