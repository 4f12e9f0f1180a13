//! The fast path of decoding: the most frequent instructions in their common encodings, at a third of the cost of
//! wasmparser's general reader.
//!
//! Each instruction is still passed to wasmparser's validator, with the immediates that its reader would produce. Any
//! other instruction or encoding, and so every encoding error, falls back to that reader.

use wasmparser::{BlockType, FrameKind, MemArg, MemArgTarget, VisitOperator};

use super::{Decoder, Result};
use crate::format::context_hash::fold_constant;

const EMPTY_BLOCK_TYPE: u8 = 0x40;
/// The lowest flag bit in the alignment field of a `memarg`.
const MIN_ALIGNMENT_FLAG: u8 = 0x10;

impl Decoder<'_> {
    /// Decodes instructions from `offset` until one needs the slow path. Returns the offset of that instruction.
    #[inline(always)]
    pub(super) fn decode_fast_instructions(
        &mut self,
        mut offset: usize,
        instruction_starts: &mut [bool],
    ) -> Result<usize> {
        let (body, is_after_final_end) = (self.body, self.analysis.cfg.current_frame_kind().is_none());
        while !is_after_final_end && let Some(bytes) = body.get(offset..offset + 8).and_then(<[u8]>::first_chunk) {
            self.begin_instruction(offset, instruction_starts);
            let Some(next_offset) = self.try_decode_fast(offset, bytes)? else { break };
            offset = next_offset;
        }
        Ok(offset)
    }

    /// Decodes the instruction at the start of `bytes`, and returns the next offset, or `None` if it needs the slow
    /// path.
    #[inline(always)]
    #[rustfmt::skip]
    fn try_decode_fast(&mut self, offset: usize, bytes: &[u8; 8]) -> Result<Option<usize>> {
        let get_immediates = || u64::from_le_bytes(*bytes) >> 8;

        /// Validates an instruction of `$length` bytes, and then evaluates `$handler`.
        macro_rules! control {
            ($length:expr, $visit:ident($($immediate:expr)?), $handler:expr) => {{
                if self.should_validate {
                    self.validator.visitor(self.body_offset + offset as u64).$visit($($immediate)?)?;
                }
                $handler;
                offset + $length
            }};
        }
        /// Like `control!`, but evaluates `$handler` only in reachable code.
        macro_rules! expression {
            ($length:expr, $visit:ident($($immediate:expr)?), $handler:expr) => {
                control!($length, $visit($($immediate)?), if self.analysis.cfg.is_reachable { $handler })
            };
        }
        /// Like `expression!`, for an instruction that can complete a statement.
        macro_rules! statement {
            ($($instruction:tt)*) => {{
                let next_offset = expression!($($instruction)*);
                self.analysis.expressions.finish_instruction(next_offset as u32);
                next_offset
            }};
        }
        /// Unwraps a decoded immediate, or falls back to the slow path.
        macro_rules! or_fall_back {
            ($immediate:expr) => { match $immediate { Some(decoded) => decoded, None => return Ok(None) } };
        }
        /// An instruction with one index immediate. `$category` is one of the first three macros.
        macro_rules! indexed {
            ($category:ident, $visit:ident, $handler:ident) => {{
                let (index, length) = if bytes[1] < 0x80 { (bytes[1].into(), 1) } else { or_fall_back!(decode_u32(get_immediates())) };
                $category!(1 + length, $visit(index), self.$handler(index))
            }};
        }
        macro_rules! memory_access {
            ($category:ident, $visit:ident, $max_align:literal, $handler:ident $(($opcode:literal))?) => {{
                let (memarg, length) = or_fall_back!(decode_memarg(get_immediates(), $max_align));
                $category!(1 + length, $visit(memarg), self.$handler($($opcode,)? memarg))
            }};
        }
        macro_rules! frame_start {
            ($visit:ident, $kind:ident) => { control!(2, $visit(BlockType::Empty), self.handle_frame_start(FrameKind::$kind)) };
        }

        // A literal opcode lets the compiler constant-fold most of the operator's hashing.
        Ok(Some(match bytes[0] {
            0x02 if bytes[1] == EMPTY_BLOCK_TYPE => frame_start!(visit_block, Block),
            0x03 if bytes[1] == EMPTY_BLOCK_TYPE => frame_start!(visit_loop, Loop),
            0x04 if bytes[1] == EMPTY_BLOCK_TYPE => frame_start!(visit_if, If),
            0x0b if self.analysis.cfg.is_in_nested_frame() => control!(1, visit_end(), self.handle_frame_end(None)),
            0x0c => indexed!(control, visit_br, handle_br),
            0x0d => indexed!(control, visit_br_if, handle_br_if),
            0x10 => {
                let (callee, length) = or_fall_back!(decode_u32(get_immediates()));
                statement!(1 + length, visit_call(callee), self.handle_direct_call(callee))
            }
            0x1b => expression!(1, visit_select(), self.handle_select()),
            0x20 => indexed!(expression, visit_local_get, handle_local_get),
            0x21 => indexed!(statement, visit_local_set, handle_local_set),
            0x22 => indexed!(expression, visit_local_tee, handle_local_tee),
            0x23 => indexed!(expression, visit_global_get, handle_global_get),
            0x24 => indexed!(statement, visit_global_set, handle_global_set),
            0x28 => memory_access!(expression, visit_i32_load, 2, handle_load(0x28)),
            0x29 => memory_access!(expression, visit_i64_load, 3, handle_load(0x29)),
            0x2a => memory_access!(expression, visit_f32_load, 2, handle_any_load),
            0x2d => memory_access!(expression, visit_i32_load8_u, 0, handle_load(0x2d)),
            0x2f => memory_access!(expression, visit_i32_load16_u, 1, handle_any_load),
            0x36 => memory_access!(statement, visit_i32_store, 2, handle_store(0x36)),
            0x37 => memory_access!(statement, visit_i64_store, 3, handle_store(0x37)),
            0x38 => memory_access!(statement, visit_f32_store, 2, handle_any_store),
            0x3a => memory_access!(statement, visit_i32_store8, 0, handle_store(0x3a)),
            0x3b => memory_access!(statement, visit_i32_store16, 1, handle_any_store),
            0x41 => {
                let (constant, length) = or_fall_back!(decode_i64(get_immediates()));
                let constant = or_fall_back!(i32::try_from(constant).ok());
                expression!(1 + length, visit_i32_const(constant), self.handle_constant(constant as u32))
            }
            0x42 => {
                let (constant, length) = or_fall_back!(decode_i64(get_immediates()));
                expression!(1 + length, visit_i64_const(constant), self.handle_constant(fold_constant(constant)))
            }
            0x45 => expression!(1, visit_i32_eqz(), self.handle_unary(0x45)),
            0x46 => expression!(1, visit_i32_eq(), self.handle_binary(0x46)),
            0x47 => expression!(1, visit_i32_ne(), self.handle_binary(0x47)),
            0x48 => expression!(1, visit_i32_lt_s(), self.handle_any_binary()),
            0x49 => expression!(1, visit_i32_lt_u(), self.handle_binary(0x49)),
            0x4a => expression!(1, visit_i32_gt_s(), self.handle_any_binary()),
            0x4b => expression!(1, visit_i32_gt_u(), self.handle_any_binary()),
            0x4f => expression!(1, visit_i32_ge_u(), self.handle_any_binary()),
            0x6a => expression!(1, visit_i32_add(), self.handle_binary(0x6a)),
            0x6b => expression!(1, visit_i32_sub(), self.handle_binary(0x6b)),
            0x6c => expression!(1, visit_i32_mul(), self.handle_binary(0x6c)),
            0x71 => expression!(1, visit_i32_and(), self.handle_binary(0x71)),
            0x72 => expression!(1, visit_i32_or(), self.handle_binary(0x72)),
            0x73 => expression!(1, visit_i32_xor(), self.handle_any_binary()),
            0x74 => expression!(1, visit_i32_shl(), self.handle_binary(0x74)),
            0x75 => expression!(1, visit_i32_shr_s(), self.handle_any_binary()),
            0x76 => expression!(1, visit_i32_shr_u(), self.handle_binary(0x76)),
            0x7c => expression!(1, visit_i64_add(), self.handle_binary(0x7c)),
            0x83 => expression!(1, visit_i64_and(), self.handle_any_binary()),
            0x92 => expression!(1, visit_f32_add(), self.handle_any_binary()),
            0x94 => expression!(1, visit_f32_mul(), self.handle_any_binary()),
            0xa7 => expression!(1, visit_i32_wrap_i64(), self.handle_unary(0xa7)),
            0xad => expression!(1, visit_i64_extend_i32_u(), self.handle_unary(0xad)),
            _ => return Ok(None),
        }))
    }
}

/// Decodes the LEB128 at the start of the little-endian `bytes`. Returns its value and length, or `None` if it is
/// longer than five bytes. The length is unpredictable, so no branch depends on it.
#[inline(always)]
fn decode_leb128(bytes: u64) -> Option<(u64, usize)> {
    let terminator_bits = !bytes & 0x80_8080_8080;
    let encoded = bytes & (terminator_bits ^ terminator_bits.checked_sub(1)?);
    let value = (0..5).fold(0, |value, byte_index| value | (encoded >> byte_index & 0x7f << (7 * byte_index)));
    Some((value, terminator_bits.trailing_zeros() as usize / 8 + 1))
}

#[inline(always)]
fn decode_u32(bytes: u64) -> Option<(u32, usize)> {
    let (value, length) = decode_leb128(bytes)?;
    Some((u32::try_from(value).ok()?, length))
}

#[inline(always)]
fn decode_i64(bytes: u64) -> Option<(i64, usize)> {
    let (value, length) = decode_leb128(bytes)?;
    let extension_bits = 64 - 7 * length;
    Some(((value << extension_bits) as i64 >> extension_bits, length))
}

/// Decodes a `memarg` without flags, which refers to memory 0. Returns it and its length.
#[inline(always)]
fn decode_memarg(bytes: u64, max_align: u8) -> Option<(MemArg, usize)> {
    let (align, (offset, length)) = (bytes as u8, decode_u32(bytes >> 8)?);
    let memarg = MemArg { align, max_align, offset: offset.into(), target: MemArgTarget::Memory(0), ordering: None };
    (align < MIN_ALIGNMENT_FLAG).then_some((memarg, 1 + length))
}

#[cfg(test)]
mod tests {
    use wasmparser::{BinaryReader, FunctionBody};

    use crate::analysis::FunctionAnalysis;
    use crate::module::{FEATURES, Module};

    const MODULE_TEXT: &str = "(module (memory 1) (memory i64 1) (global (mut i32) (i32.const 0))
        (func (param i32 i64 f32 f64)) (func (param i32) (result i32) local.get 0))";
    const NOPS: [u8; 8] = [1; 8];
    const OPERANDS: [&[u8]; 9] = [
        &[],
        &[0x20, 0],
        &[0x20, 1],
        &[0x20, 0, 0x41, 9],
        &[0x20, 0, 0x20, 1],
        &[0x20, 0, 0x20, 2],
        &[0x20, 1, 0x42, 9],
        &[0x20, 2, 0x20, 2],
        &[0x20, 0, 0x20, 0, 0x20, 0],
    ];
    #[rustfmt::skip]
    const IMMEDIATES: [&[u8]; 20] = [
        &[], &[0], &[1], &[0x40], &[0x40, 0x0b], &[0x7f], &[0x80, 0], &[0xff, 0x7e], &[0, 5], &[1, 5], &[2, 0x85, 1], &[3, 5], &[4, 5],
        &[0x42, 0, 5], &[0x82, 0, 5], &[0x81, 0x80, 0x80, 0x80, 0], &[0xff, 0xff, 0xff, 0xff, 0x0f], &[0xff, 0xff, 0xff, 0xff, 0x77],
        &[0x80, 0x80, 0x80, 0x80, 0x80, 0], &[0, 0xff, 0xff, 0xff, 0xff, 0x1f],
    ];

    /// Combines each opcode with several operands and immediates, followed by nothing or by a write of each type.
    fn generate_body_prefixes() -> impl Iterator<Item = Vec<u8>> {
        let with_operands = (0..=0xc4).flat_map(|opcode| OPERANDS.map(|operands| [&[0], operands, &[opcode]].concat()));
        let with_immediates =
            with_operands.flat_map(|prefix| IMMEDIATES.map(|immediates| [&prefix, immediates].concat()));
        let writes = [&[][..], &[0x21, 0], &[0x21, 1], &[0x21, 2]];
        with_immediates.flat_map(move |prefix| writes.map(|write| [&prefix, write].concat()))
    }

    #[test]
    fn fast_path_matches_wasmparser_in_validity_and_instruction_boundaries() {
        let bytes = wat::parse_str(MODULE_TEXT).unwrap();
        let (module, mut analysis, mut starts) =
            (Module::parse(&bytes).unwrap(), FunctionAnalysis::default(), Vec::new());
        let (function, mut valid_count) = (&module.functions[0], 0);
        for body in generate_body_prefixes().map(|prefix| [&prefix[..], &NOPS, &[0x0b]].concat()) {
            let reference = FunctionBody::new(BinaryReader::new_features(&body, 0, FEATURES));
            let is_valid = function.create_validator(Default::default()).validate(&reference).is_ok();
            assert_eq!(analysis.analyze_with_boundaries(function, &body, &mut starts).is_ok(), is_valid, "{body:x?}");
            if is_valid {
                let operators = reference.get_operators_reader().unwrap().into_iter_with_offsets();
                let actual_offsets = (0..body.len()).filter(|&offset| starts[offset]);
                assert!(actual_offsets.eq(operators.map(|operator| operator.unwrap().1 as usize)), "{body:x?}");
                valid_count += 1;
            }
        }
        assert!(valid_count > 1000, "{valid_count}");
    }

    #[test]
    fn fast_path_and_slow_path_produce_the_same_analysis() {
        let bytes = wat::parse_str(MODULE_TEXT).unwrap();
        let (module, mut analysis) = (Module::parse(&bytes).unwrap(), FunctionAnalysis::default());
        let mut format_analysis = |body: &[u8]| {
            analysis.analyze(&module.functions[0], body).ok()?;
            Some(format!(
                "{:?}",
                (analysis.accesses(), analysis.statements(), analysis.operand_pairs(), analysis.constant_comparisons())
            ))
        };
        // The last seven bytes of a body always take the slow path, so padding selects the path.
        let mut compared_count = 0;
        for prefix in generate_body_prefixes() {
            let slow = format_analysis(&[&prefix[..], &[0x00, 0x0b]].concat());
            let fast = slow.as_ref().and_then(|_| format_analysis(&[&prefix[..], &[0x00; 9], &[0x0b]].concat()));
            assert_eq!(slow, fast, "{prefix:x?}");
            compared_count += usize::from(slow.is_some());
        }
        assert!(compared_count > 1000, "{compared_count}");
    }
}
