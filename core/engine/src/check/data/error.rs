//! The errors of the data checker: the violated rule and its location.

use std::fmt;

use wasmparser::{Payload, TypeRef};

use super::input::parse_payloads;
use crate::module::to_usize_range;

/// A change to a module's data that the checker rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{violation} at {location}")]
#[non_exhaustive]
pub struct DataCheckError {
    /// The violated rule.
    pub violation: DataViolation,
    /// The location in the input module.
    pub location: DataLocation,
}

/// A rule of the data checker that a change violates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DataViolation {
    /// The input cannot be parsed, or its relocations do not match its bytes.
    #[error("malformed input or stale relocation")]
    InvalidInput,
    /// An object crosses a segment boundary, or is in a segment whose order is significant.
    #[error("object outside a reorderable segment")]
    OutsideSegment,
    /// Objects overlap or leave a gap.
    #[error("overlap or gap between objects")]
    NotPermutation,
    /// The new address of a symbol, or of bytes without a symbol, is less aligned than the input may require.
    #[error("shift of {shift} bytes breaks the alignment of {alignment}")]
    Misaligned {
        /// The new address minus the old address.
        shift: i64,
        /// The largest alignment that the input may require, in bytes.
        alignment: u64,
    },
    /// An object boundary splits a symbol or a relocated field, or is not the start of a symbol.
    #[error("invalid object boundary")]
    InvalidBoundary,
    /// An object moved although a global, an absolute symbol or a relative relocation refers to its address.
    #[error("move of a pinned object")]
    PinnedObjectMoved,
    /// A relocated field does not point to the same byte of the same object.
    #[error("incorrectly relocated pointer")]
    WrongPointer,
    /// A removed segment affects instantiation, or an instruction refers to it.
    #[error("removal of a live segment")]
    LiveSegmentRemoved,
    /// Other bytes differ, or a `linking` or `reloc.*` section remains.
    #[error("unexpected difference between input and output")]
    UnexpectedDifference,
}

/// A location in the input module. Offsets are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DataLocation {
    /// In a function body.
    Function {
        /// The index in the function index space, which starts with the imports.
        function_index: u32,
        /// The offset from the start of the body.
        offset: usize,
    },
    /// In a data segment.
    Segment {
        /// The index in the data section.
        segment_index: u32,
        /// The offset from the start of the segment's contents.
        offset: usize,
    },
    /// Any other file offset.
    File(usize),
    /// A linear memory address that is in no reorderable segment.
    Address(u64),
}

impl fmt::Display for DataLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function { function_index, offset } => {
                write!(formatter, "function {function_index}, offset {offset}")
            }
            Self::Segment { segment_index, offset } => {
                write!(formatter, "data segment {segment_index}, offset {offset}")
            }
            Self::File(offset) => write!(formatter, "file offset {offset}"),
            Self::Address(address) => write!(formatter, "address {address:#x}"),
        }
    }
}

impl DataViolation {
    /// An error at `file_offset` of the input.
    pub(super) fn at(self, file_offset: usize) -> DataCheckError {
        DataCheckError { violation: self, location: DataLocation::File(file_offset) }
    }
}

impl From<wasmparser::Error> for DataCheckError {
    fn from(error: wasmparser::Error) -> Self {
        DataViolation::InvalidInput.at(error.offset() as usize)
    }
}

impl DataCheckError {
    /// Replaces a file offset by the function or segment of `module` that contains it.
    pub(super) fn resolve_location(self, module: &[u8]) -> Self {
        let DataLocation::File(file_offset) = self.location else { return self };
        Self { location: find_location(module, file_offset).unwrap_or(self.location), ..self }
    }
}

fn find_location(module: &[u8], file_offset: usize) -> Option<DataLocation> {
    let mut function_index = 0;
    for payload in parse_payloads(module) {
        match payload.ok()? {
            Payload::Version { .. } => function_index = 0,
            Payload::ImportSection(section) => {
                let imports = section.into_imports().map_while(Result::ok);
                function_index = imports
                    .filter(|import| matches!(import.ty, TypeRef::Func(_) | TypeRef::FuncExact(_)))
                    .count() as u32;
            }
            Payload::CodeSectionEntry(body) => {
                let range = to_usize_range(body.range());
                if range.contains(&file_offset) {
                    return Some(DataLocation::Function { function_index, offset: file_offset - range.start });
                }
                function_index += 1;
            }
            Payload::DataSection(section) => {
                for (segment_index, segment) in (0..).zip(section.into_iter().map_while(Result::ok)) {
                    let end = to_usize_range(segment.range).end;
                    let start = end - segment.data.len();
                    // A zero-sized symbol may be located at `end`.
                    if (start..=end).contains(&file_offset) {
                        return Some(DataLocation::Segment { segment_index, offset: file_offset - start });
                    }
                }
            }
            _ => {}
        }
    }
    None
}

/// Returns `violation` at `file_offset` unless `condition` is true.
pub(super) fn ensure(condition: bool, violation: DataViolation, file_offset: usize) -> Result<(), DataCheckError> {
    if condition { Ok(()) } else { Err(violation.at(file_offset)) }
}
