//! Inverts swaps of adjacent instruction ranges, and proves that the ranges commute when it replays each swap.
//!
//! Two ranges commute if they satisfy Bernstein's conditions on locals and their effects commute.

use wasmparser::{Operator, OperatorsReader, ValidatorResources};

use super::effects::{Effect, LocalAccess, TypeContext, analyze_effects};
use super::recoloring::BodySummary;
use super::stores::{Store, classify_non_trapping_stores};
use super::{ByteClass, SwapViolation, create_reader};
use crate::module::{Swap, SwapKind};

const SELECT_OPCODES: [u8; 2] = [0x1b, 0x1c];

/// Pairs for which `a < b` is `b > a`: lt_s and gt_s, lt_u and gt_u, le_s and ge_s, le_u and ge_u; i32, then i64.
const CONVERSE_OPCODES: [(u8, u8); 8] =
    [(0x48, 0x4a), (0x49, 0x4b), (0x4c, 0x4e), (0x4d, 0x4f), (0x53, 0x55), (0x54, 0x56), (0x57, 0x59), (0x58, 0x5a)];

/// Pairs with opposite results: eq and ne, lt_s and ge_s, lt_u and ge_u, gt_s and le_s, gt_u and le_u; i32, then i64.
#[rustfmt::skip]
const NEGATED_OPCODES: [(u8, u8); 10] = [
    (0x46, 0x47), (0x48, 0x4e), (0x49, 0x4f), (0x4a, 0x4c), (0x4b, 0x4d),
    (0x51, 0x52), (0x53, 0x59), (0x54, 0x5a), (0x55, 0x57), (0x56, 0x58),
];

fn find_paired_opcode(pairs: &[(u8, u8)], opcode: u8) -> Option<u8> {
    pairs.iter().find(|pair| pair.0 == opcode || pair.1 == opcode).map(|pair| pair.0 ^ pair.1 ^ opcode)
}

/// Replaces the comparison that belongs to `swap` with its converse or its negation. This is an involution.
fn toggle_comparison(swap: &Swap, body: &mut [u8]) {
    let (offset, pairs) = match swap.kind {
        SwapKind::Statements => return,
        SwapKind::Operands => (swap.end, &CONVERSE_OPCODES[..]),
        SwapKind::Select { comparison } => (comparison, &NEGATED_OPCODES[..]),
    };
    let opcode = &mut body[offset as usize];
    *opcode = find_paired_opcode(pairs, *opcode).unwrap_or(*opcode);
}

/// The inverse of [`SwapChecker::replay_swap`]. It checks only that the ranges are aligned to instruction boundaries,
/// which keeps `byte_classes` correct.
pub(crate) fn invert_swap(swap: &Swap, body: &mut [u8], byte_classes: &mut [ByteClass]) -> Result<(), SwapViolation> {
    let &Swap { start, middle, end, kind } = swap;
    let operator_offset = if let SwapKind::Select { comparison } = kind { comparison } else { end };
    let is_boundary =
        |offset: u32| byte_classes.get(offset as usize).is_some_and(|&class| class != ByteClass::Interior);
    let is_ordered = start < middle && middle < end && end <= operator_offset;
    if !(is_ordered && [start, start + (end - middle), end, operator_offset].into_iter().all(is_boundary)) {
        return Err(SwapViolation::InvalidRange);
    }
    let (range, first_length) = (start as usize..end as usize, (middle - start) as usize);
    toggle_comparison(swap, body);
    body[range.clone()].rotate_right(first_length);
    byte_classes[range].rotate_right(first_length);
    Ok(())
}

#[derive(Default)]
pub struct SwapChecker {
    first_accesses: Vec<LocalAccess>,
    second_accesses: Vec<LocalAccess>,
    /// The index of the last region between two join points whose stores were classified.
    classified_region: Option<usize>,
}

impl SwapChecker {
    /// Starts a function.
    pub(crate) fn reset(&mut self) {
        self.classified_region = None;
    }

    /// Proves a swap that [`invert_swap`] accepted, and applies it to `body` and `byte_classes`.
    pub(crate) fn replay_swap(
        &mut self,
        swap: &Swap,
        body: &mut [u8],
        byte_classes: &mut [ByteClass],
        summary: &BodySummary<'_>,
        resources: &ValidatorResources,
    ) -> Result<(), SwapViolation> {
        let context = TypeContext { resources, local_types: summary.local_types };
        let [start, middle, end] = [swap.start, swap.middle, swap.end].map(|offset| offset as usize);
        match swap.kind {
            SwapKind::Statements => {}
            SwapKind::Operands => {
                if find_paired_opcode(&CONVERSE_OPCODES, body[end]).is_none() && !is_commutative(&body[end..]) {
                    return Err(SwapViolation::NonCommutativeOperator);
                }
            }
            SwapKind::Select { comparison } => {
                let comparison = comparison as usize;
                if find_paired_opcode(&NEGATED_OPCODES, body[comparison]).is_none()
                    || !body.get(comparison + 1).is_some_and(|opcode| SELECT_OPCODES.contains(opcode))
                {
                    return Err(SwapViolation::NonCommutativeOperator);
                }
                // The condition is still evaluated after both operands, so only its stack effect is checked.
                analyze_effects(&body[end..=comparison], 1, context, &mut self.first_accesses)?;
            }
        }
        let result_count = u32::from(swap.kind != SwapKind::Statements);
        let first_effect = analyze_effects(&body[start..middle], result_count, context, &mut self.first_accesses)?;
        let second_effect = analyze_effects(&body[middle..end], result_count, context, &mut self.second_accesses)?;
        if !first_effect.commutes_with(second_effect) {
            self.classify_stores(start, body, byte_classes, summary.join_offsets, context);
            let stores = [start..middle, middle..end]
                .map(|range| Store::decode(&body[range.clone()], &byte_classes[range], context));
            if !matches!(&stores, [Some(first), Some(second)] if first.is_disjoint_from(second)) {
                return Err(SwapViolation::EffectOrder);
            }
        }
        self.check_local_dependences(first_effect, second_effect, summary.has_handler_at(start))?;
        body[start..end].rotate_left(middle - start);
        byte_classes[start..end].rotate_left(middle - start);
        toggle_comparison(swap, body);
        Ok(())
    }

    /// Classifies the non-trapping stores between the join points before and after `offset`.
    fn classify_stores(
        &mut self,
        offset: usize,
        body: &[u8],
        byte_classes: &mut [ByteClass],
        join_offsets: &[usize],
        context: TypeContext<'_>,
    ) {
        let region = join_offsets.partition_point(|&join_offset| join_offset < offset);
        if self.classified_region.replace(region) != Some(region) {
            let after_opcode = join_offsets[..region].last().map_or(0, |join_offset| join_offset + 1);
            let immediates = byte_classes[after_opcode..].iter().take_while(|&&class| class == ByteClass::Interior);
            let range = after_opcode + immediates.count()..join_offsets.get(region).copied().unwrap_or(body.len());
            classify_non_trapping_stores(&body[range.clone()], &mut byte_classes[range], context);
        }
    }

    fn check_local_dependences(
        &mut self,
        first_effect: Effect,
        second_effect: Effect,
        has_handler: bool,
    ) -> Result<(), SwapViolation> {
        let crosses_write = |effect, other_accesses: &[LocalAccess]| {
            effect == Effect::MayThrow && other_accesses.iter().any(|access| access.is_write)
        };
        if has_handler
            && (crosses_write(first_effect, &self.second_accesses)
                || crosses_write(second_effect, &self.first_accesses))
        {
            return Err(SwapViolation::WriteCrossesThrow);
        }
        // The writes to a local sort before its reads, so its first entry shows whether the range writes it.
        self.first_accesses.sort_unstable_by_key(|access| (access.local, !access.is_write));
        let has_dependence = |second: &LocalAccess| {
            let index = self.first_accesses.partition_point(|first| first.local < second.local);
            let first = self.first_accesses.get(index);
            first.is_some_and(|first| first.local == second.local && (first.is_write || second.is_write))
        };
        if self.second_accesses.iter().any(has_dependence) { Err(SwapViolation::LocalDependence) } else { Ok(()) }
    }
}

/// Whether `code` starts with a commutative operator. Float operators are excluded, because NaN payloads would differ.
#[rustfmt::skip]
fn is_commutative(code: &[u8]) -> bool {
    use Operator::*;
    matches!(
        OperatorsReader::new(create_reader(code)).read(),
        Ok(RefEq | I32Add | I32Mul | I32And | I32Or | I32Xor | I32Eq | I32Ne
            | I64Add | I64Mul | I64And | I64Or | I64Xor | I64Eq | I64Ne
            | V128And | V128Or | V128Xor
            | I8x16Add | I16x8Add | I32x4Add | I64x2Add | I16x8Mul | I32x4Mul | I64x2Mul
            | I8x16AddSatS | I8x16AddSatU | I16x8AddSatS | I16x8AddSatU | I8x16AvgrU | I16x8AvgrU
            | I8x16MinS | I8x16MinU | I16x8MinS | I16x8MinU | I32x4MinS | I32x4MinU
            | I8x16MaxS | I8x16MaxU | I16x8MaxS | I16x8MaxU | I32x4MaxS | I32x4MaxU
            | I8x16Eq | I16x8Eq | I32x4Eq | I64x2Eq | I8x16Ne | I16x8Ne | I32x4Ne | I64x2Ne)
    )
}
