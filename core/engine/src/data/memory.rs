//! Builds the memory image in which the detector searches for a data mark.

use std::borrow::Cow;

use wasmparser::{ConstExpr, DataKind, Operator, Parser, Payload};

use super::sites::DataSites;
use crate::format::LayoutKey;
use crate::format::data::GearTable;
use crate::module::FEATURES;

/// A module's initial memory, or any file that may contain a memory image.
#[derive(Clone, Default)]
pub struct MemoryImage<'a> {
    chunks: Vec<Cow<'a, [u8]>>,
}

impl<'a> MemoryImage<'a> {
    /// The data segments of a module or component, in address order. The code is not decoded. If the sections cannot
    /// be parsed, the image is the whole of `module`.
    pub fn from_module(module: &'a [u8]) -> Self {
        collect_chunks(module).map_or_else(|_| Self::from_bytes(module), |chunks| Self { chunks })
    }

    /// Any file, such as a native executable or a memory dump.
    pub fn from_bytes(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { chunks: vec![bytes.into()] }
    }

    /// Copies the borrowed bytes.
    pub fn into_owned(self) -> MemoryImage<'static> {
        MemoryImage::from_bytes(self.chunks.concat())
    }

    /// Finds the sites of `key` in one pass.
    pub fn find_sites(&self, key: &LayoutKey) -> DataSites {
        self.hash_sites(&GearTable::new(key))
    }

    pub(super) fn hash_sites(&self, gear_table: &GearTable) -> DataSites {
        DataSites::find(gear_table, self.chunks.iter().map(|chunk| &chunk[..]))
    }
}

/// Returns the segments in address order. The site hash ignores repeated bytes, so one zero represents each gap.
fn collect_chunks(module: &[u8]) -> wasmparser::Result<Vec<Cow<'_, [u8]>>> {
    let mut chunks = Vec::new();
    let mut parser = Parser::new(0);
    parser.set_features(FEATURES);
    for payload in parser.parse_all(module) {
        let Payload::DataSection(section) = payload? else { continue };
        let mut segments = Vec::new();
        for segment in section {
            let segment = segment?;
            let start = match segment.kind {
                DataKind::Active { memory_index, offset_expr } => {
                    evaluate_constant(&offset_expr).map(|address| (memory_index, address))
                }
                DataKind::Passive => None,
            };
            segments.push((start, segment.data));
        }
        segments.sort_by_key(|&(start, _)| start);
        let mut previous_end = None;
        for (start, contents) in segments {
            if start.is_none() || start != previous_end {
                chunks.push(Cow::Borrowed(&[0][..]));
            }
            chunks.push(contents.into());
            previous_end =
                start.map(|(memory_index, address)| (memory_index, address.wrapping_add(contents.len() as u64)));
        }
    }
    Ok(chunks)
}

/// Returns the value of `expression`, if it is a single integer constant.
pub(super) fn evaluate_constant(expression: &ConstExpr<'_>) -> Option<u64> {
    let mut operators = expression.get_operators_reader();
    match (operators.read().ok()?, operators.read().ok()?) {
        (Operator::I32Const { value }, Operator::End) => Some(u64::from(value as u32)),
        (Operator::I64Const { value }, Operator::End) => Some(value as u64),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_are_sorted_by_address_with_one_zero_per_gap() {
        let segments = r#"(data (i32.const 90) "d") (data (i32.const 10) "b") (data (i32.const 11) "c") (data "a")"#;
        let module = wat::parse_str(format!("(module (memory 1) {segments})")).unwrap();
        assert_eq!(MemoryImage::from_module(&module).chunks.concat(), b"\0a\0bc\0d");
    }

    #[test]
    fn a_malformed_module_is_read_as_raw_bytes() {
        let truncated = b"\0asm\x01\0\0\0\x0b\x7fabc";
        assert_eq!(MemoryImage::from_module(truncated).chunks.concat(), truncated);
    }
}
