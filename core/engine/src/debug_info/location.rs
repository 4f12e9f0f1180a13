//! DWARF variable locations, and the in-place narrowing of location list entries. No field changes its size.

use std::ops::Range;

use crate::module::overwrite_leb128;

/// A DWARF location expression that reads locals or the operand stack of one function.
#[derive(Clone, Debug)]
pub struct VariableLocation {
    /// The offsets in the function body at which the expression is valid.
    pub offsets: Range<u32>,
    /// The locals that the expression reads.
    pub locals: Vec<LocalOperand>,
    /// Whether the expression reads the operand stack.
    pub uses_stack: bool,
    /// The fields that encode `offsets`. `None` unless the location is a location list entry that can be narrowed.
    pub range_fields: Option<RangeFields>,
}

/// A local that a location reads, such as the operand of `DW_OP_WASM_location`.
#[derive(Clone, Copy, Debug)]
pub struct LocalOperand {
    pub local: u32,
    /// The file offset of the LEB128 local index. `None` if the location does not come from DWARF.
    pub file_offset: Option<usize>,
}

/// The file offsets of the fields that encode the address range of a location list entry.
#[derive(Clone, Debug)]
pub enum RangeFields {
    /// Two little-endian addresses of `width` bytes each, as in DWARF 4.
    FixedWidthPair { offset: usize, width: usize },
    /// `DW_LLE_offset_pair`: two LEB128 offsets.
    OffsetPair([Range<usize>; 2]),
    /// `DW_LLE_startx_length`: a LEB128 length. The start address is stored in `.debug_addr`.
    Length(Range<usize>),
}

impl RangeFields {
    /// Locates the range fields of `entry`, whose expression starts at `expression_offset` in `file`. gimli reports the
    /// values of the fields but not their offsets, so they are found by scanning backward from the expression.
    pub(crate) fn locate<R: gimli::Reader>(
        entry: &gimli::RawLocListEntry<R>,
        encoding: gimli::Encoding,
        file: &[u8],
        expression_offset: usize,
    ) -> Option<Self> {
        let find_leb128_before = |end: usize| {
            let continuation_bytes = file[..end - 1].iter().rev().take_while(|&&byte| byte >= 0x80).count();
            end - 1 - continuation_bytes..end
        };
        // The expression's length is encoded between the range and the expression.
        let find_last_field = || find_leb128_before(find_leb128_before(expression_offset).start);
        match entry {
            gimli::RawLocListEntry::AddressOrOffsetPair { .. } => {
                let width = usize::from(encoding.address_size);
                Some(Self::FixedWidthPair { offset: expression_offset - size_of::<u16>() - 2 * width, width })
            }
            _ if encoding.version < 5 => None,
            gimli::RawLocListEntry::OffsetPair { .. } => {
                Some(Self::OffsetPair([find_leb128_before(find_last_field().start), find_last_field()]))
            }
            gimli::RawLocListEntry::StartxLength { .. } => Some(Self::Length(find_last_field())),
            _ => None,
        }
    }

    /// Narrows the encoded range from `old_range` to its subrange `new_range`. If the fields cannot encode that, the
    /// range becomes empty, and a debugger reports the variable as optimized out.
    pub(crate) fn narrow_range(&self, file: &mut [u8], old_range: &Range<u32>, new_range: &Range<u32>) {
        // An empty range is put at the old end, because a pair of zeros would terminate the list.
        let new_range = if new_range.is_empty() { old_range.end..old_range.end } else { new_range.clone() };
        let (start_increase, end_decrease) = (new_range.start - old_range.start, old_range.end - new_range.end);
        match self {
            &Self::FixedWidthPair { offset, width } => {
                let deltas = [i64::from(start_increase), -i64::from(end_decrease)];
                for (field, delta) in file[offset..].chunks_mut(width).zip(deltas) {
                    let address = field.iter().rfold(0_u64, |address, &byte| address << 8 | u64::from(byte));
                    field.copy_from_slice(&address.wrapping_add_signed(delta).to_le_bytes()[..width]);
                }
            }
            Self::OffsetPair([start_field, end_field]) => {
                let old_start = decode_leb128(&file[start_field.clone()]);
                let fits = u64::from(old_start.saturating_add(start_increase)) >> (7 * start_field.len()).min(32) == 0;
                let (start, end) = if fits {
                    (old_start.wrapping_add(start_increase), old_start.wrapping_add(new_range.end - old_range.start))
                } else {
                    (old_start, old_start)
                };
                overwrite_leb128(&mut file[start_field.clone()], start);
                overwrite_leb128(&mut file[end_field.clone()], end);
            }
            Self::Length(length_field) => {
                let length = if start_increase == 0 { new_range.len() as u32 } else { 0 };
                overwrite_leb128(&mut file[length_field.clone()], length);
            }
        }
    }
}

fn decode_leb128(field: &[u8]) -> u32 {
    field.iter().rfold(0, |value, byte| value << 7 | u32::from(byte & 0x7f))
}

#[cfg(test)]
mod tests {
    use super::RangeFields;

    #[test]
    fn narrowed_range_is_encoded_in_place_or_becomes_empty() {
        let offset_pair = || RangeFields::OffsetPair([0..1, 1..3]);
        let fixed_width = || RangeFields::FixedWidthPair { offset: 0, width: 2 };
        for (fields, encoded, new_range, expected) in [
            (fixed_width(), &[120, 0, 140, 0][..], 12..25, &[122, 0, 135, 0][..]),
            (fixed_width(), &[120, 0, 140, 0], 15..15, &[140, 0, 140, 0]),
            (offset_pair(), &[120, 0x8c, 1], 12..25, &[122, 0x87, 1]),
            // The new start, 130, does not fit in one LEB128 byte.
            (offset_pair(), &[120, 0x8c, 1], 20..25, &[120, 0xf8, 0]),
            (RangeFields::Length(0..1), &[20], 10..25, &[15]),
            (RangeFields::Length(0..1), &[20], 12..25, &[0]),
        ] {
            let mut file = encoded.to_vec();
            fields.narrow_range(&mut file, &(10..30), &new_range);
            assert_eq!(file, expected, "{fields:?}, {new_range:?}");
        }
    }
}
