//! The reasons for which the checker rejects a rewritten module.

use crate::module::Function;

/// A change that the checker could not prove correct. Offsets are byte offsets in the module.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// A function body is not provably equivalent to the original.
    #[error("function {function_index}, offset {offset:#x}: {violation}")]
    Function {
        /// The index of the function in its core module.
        function_index: u32,
        /// The offset of the instruction, before any swap.
        offset: usize,
        /// The rule that the change violates.
        violation: Violation,
    },
    /// The content of a section is not the expected permutation of the original.
    #[error("section with ID {section_id}, offset {offset:#x}: the content is not a permutation of the original")]
    Section {
        /// The section ID of the binary format.
        section_id: u8,
        /// The offset of the section's content.
        offset: usize,
    },
    /// The two binaries are not core modules with the same sections at the same offsets.
    #[error("the section IDs or section offsets of the output differ from those of the original core module")]
    SectionLayout,
    /// The claimed order of the functions has a duplicate or an index that is out of range.
    #[error("the function order with {length} entries is not a permutation")]
    InvalidPermutation {
        /// The number of entries in the claimed order.
        length: usize,
    },
    /// A section could not be decoded. The text is the decoder's message.
    #[error("a section cannot be decoded: {}", .0.escape_debug())]
    MalformedSection(String),
}

impl From<wasmparser::Error> for CheckError {
    fn from(error: wasmparser::Error) -> Self {
        Self::MalformedSection(error.to_string())
    }
}

/// The rule that a change to a function body violates.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// The body could not be decoded. The text is the decoder's message.
    #[error("the body cannot be decoded: {}", .0.escape_debug())]
    MalformedBody(String),
    /// A byte differs outside a local index, a comparison with a constant and the claimed swaps.
    #[error("the bytes differ outside a local index, a comparison with a constant and the claimed swaps")]
    UnexpectedChange,
    /// An access was moved to a local that does not exist or has another type.
    #[error("an access to local {original_local} now uses local {new_local}, which is undeclared or has another type")]
    LocalTypeMismatch {
        /// The local index in the original.
        original_local: u32,
        /// The local index in the output.
        new_local: u32,
    },
    /// On some path, a use is reached by another definition than in the original.
    #[error("a use of local {original_local}, now local {new_local}, has different reaching definitions")]
    ReachingDefinitionChanged {
        /// The local index in the original.
        original_local: u32,
        /// The local index in the output.
        new_local: u32,
    },
    /// The instruction that a code annotation refers to has changed.
    #[error("the instruction that a code annotation refers to has changed")]
    AnnotatedInstructionChanged,
    /// The two instruction ranges of a swap do not provably commute.
    #[error("invalid swap: {0}")]
    Swap(SwapViolation),
}

/// The rule that a swap of two adjacent instruction ranges violates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SwapViolation {
    /// A range is empty, exceeds the body, or starts or ends inside an instruction.
    #[error("a range is empty, out of bounds or not aligned to instruction boundaries")]
    InvalidRange,
    /// A range contains a block, a branch or a terminator.
    #[error("a range contains a control instruction")]
    ControlFlow,
    /// A range pops a value that it did not push, or pushes the wrong number of results.
    #[error("a range has the wrong stack effect")]
    StackEffect,
    /// The operator that consumes the two results is not commutative.
    #[error("the consuming operator is not commutative")]
    NonCommutativeOperator,
    /// One range writes a local that the other reads or writes.
    #[error("one range writes a local that the other range accesses")]
    LocalDependence,
    /// The order of side effects or of traps would change.
    #[error("the side effects or traps of the two ranges do not commute")]
    EffectOrder,
    /// A write to a local crosses an instruction that may throw to a handler in the same function.
    #[error("a write to a local crosses an instruction that may throw to a handler in the same function")]
    WriteCrossesThrow,
}

/// A violation at an offset relative to the start of the function body.
pub(super) struct BodyError {
    body_offset: usize,
    violation: Violation,
}

impl Violation {
    pub(super) fn at(self, body_offset: usize) -> BodyError {
        BodyError { body_offset, violation: self }
    }
}

impl BodyError {
    pub(crate) fn locate_in(self, function: &Function) -> CheckError {
        CheckError::Function {
            function_index: function.wasm_index,
            offset: function.body.start + self.body_offset,
            violation: self.violation,
        }
    }
}

/// For errors of readers whose offsets are relative to the body.
impl From<wasmparser::Error> for BodyError {
    fn from(error: wasmparser::Error) -> Self {
        Violation::MalformedBody(error.message().to_owned()).at(error.offset() as usize)
    }
}
