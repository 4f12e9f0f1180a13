//! Checks that a permutation preserves every alignment that the linker's inputs may have required.
//!
//! In the linking convention, alignment is a property of an input segment (`WASM_SEGMENT_INFO`), and a data symbol is
//! only a segment index, an offset and a size. The linker pads each input segment with zeros to its alignment, and
//! concatenates the segments. The output records the maximum of their alignments, but not their boundaries. Hence:
//!
//! 1. Any symbol, including a zero-sized, unreferenced or aliased one, may start an input segment. That segment may
//!    require any power of two that divides the symbol's address, up to the alignment of the output segment.
//! 2. Bytes outside all symbols are padding if they are zero and fewer than the alignment of the next symbol. Any
//!    other such byte may start an input segment, because a compiler may omit a private symbol.
//!
//! The rules refer to symbols and addresses only, not to the embedder's partition into objects.

use super::error::{DataCheckError, DataViolation, ensure};
use super::input::{LinkedInput, Segment};
use super::shift_map::ShiftMap;

pub(super) fn check_alignment(module: &[u8], input: &LinkedInput, shifts: &ShiftMap) -> Result<(), DataCheckError> {
    let mut symbols: Vec<_> = input.symbols.iter().flatten().collect();
    symbols.sort_unstable_by_key(|symbol| symbol.range.start);
    for symbols in symbols.chunk_by(|left, right| left.segment_index == right.segment_index) {
        let segment = &input.segments[symbols[0].segment_index];
        if segment.range.is_empty() {
            continue;
        }
        let check_offset = |file_offset: usize| {
            // A zero-sized symbol at the end of the segment moves with the last byte.
            let byte_offset = file_offset.min(segment.range.end - 1);
            let shift = shifts.get_shift(byte_offset..byte_offset + 1)?;
            let alignment = infer_max_alignment(segment, file_offset);
            let is_aligned = shift.unsigned_abs().is_multiple_of(alignment);
            ensure(is_aligned, DataViolation::Misaligned { shift, alignment }, file_offset)
        };
        let mut covered_end = segment.range.start;
        for symbol in symbols {
            check_offset(symbol.range.start)?;
            let mut gap = covered_end.min(symbol.range.start)..symbol.range.start;
            let is_padding = (gap.len() as u64) < infer_max_alignment(segment, gap.end)
                && module[gap.clone()].iter().all(|&byte| byte == 0);
            if !is_padding {
                gap.try_for_each(check_offset)?;
            }
            covered_end = covered_end.max(symbol.range.end);
        }
        (covered_end..segment.range.end).try_for_each(check_offset)?;
    }
    Ok(())
}

/// Returns the largest alignment with which the linker could have placed an input segment at `file_offset`.
fn infer_max_alignment(segment: &Segment, file_offset: usize) -> u64 {
    let address = segment.address.unwrap_or(0).wrapping_add((file_offset - segment.range.start) as u64);
    1 << address.trailing_zeros().min(segment.log2_alignment).min(u64::BITS - 1)
}
