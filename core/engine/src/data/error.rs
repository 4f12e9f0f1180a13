//! The errors of the data carrier.

use crate::check::data::DataCheckError;
use crate::module::ModuleError;

/// The reason why a module's data objects cannot be permuted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DataError {
    /// The input is not a valid module.
    #[error(transparent)]
    Module(#[from] ModuleError),
    /// The module has no `linking` section or no `reloc.CODE` section.
    #[error("a data mark requires the sections `linking` and `reloc.CODE`, but the module lacks them")]
    NoRelocations,
    /// The module's toolchain does not use wasm-ld, so it cannot emit relocations.
    #[error("a data mark requires a module that has data segments and was linked by wasm-ld")]
    UnsupportedToolchain,
    /// The relocations do not match the module's bytes.
    #[error("stale relocations: {0}")]
    Stale(StaleRelocations),
    /// The input is a component.
    #[error("a data mark requires a core module, but the input is a component")]
    Component,
    /// The input is a relocatable object file.
    #[error("the module imports `__linear_memory`, so it is an object file without final addresses")]
    NotLinked,
    /// The module is a shared library or a position-independent executable.
    #[error("the module is position-independent (it has a `dylink` section), so some addresses have no relocation")]
    PositionIndependent,
    /// The module's DWARF is in an external file, whose addresses cannot be updated.
    #[error("the addresses in the DWARF file that `external_debug_info` names cannot be updated")]
    SeparateDwarf,
    /// Permutations of the objects cannot encode enough evidence.
    #[error(
        "the order of the module's {object_count} movable data objects encodes about {evidence_bits:.0} bits, but a \
         data mark requires {required_bits:.0}"
    )]
    TooFewObjects {
        /// The number of objects in reorderable segments.
        object_count: usize,
        /// The median evidence of the trial permutations.
        evidence_bits: f64,
        /// The minimum for that median.
        required_bits: f64,
    },
    /// The checker rejected the permutation.
    #[error("internal error: the checker rejected the data permutation: {0}")]
    CheckFailed(#[from] DataCheckError),
}

/// An inconsistency between a module and its link metadata. Offsets are file offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StaleRelocations {
    /// The link metadata cannot be decoded at this offset.
    #[error("malformed link metadata at offset {0}")]
    Malformed(u64),
    /// `.debug_info` has no relocation section.
    #[error("`.debug_info` has no `reloc..debug_info` section")]
    MissingDwarfRelocations,
    /// The data contains a pointer, but has no relocation section.
    #[error("the data contains pointers, but there is no `reloc.DATA` section")]
    MissingDataRelocations,
    /// A relocation section refers to this section index, which now belongs to another section.
    #[error("a relocation section does not match its target, section {0}")]
    RenumberedSection(u32),
    /// The `linking` section describes only this number of the data segments.
    #[error("the module has more data segments than the {0} in its `linking` section")]
    SplitSegments(u32),
    /// The segment with this index extends past the address space.
    #[error("data segment {0} extends past the address space")]
    SegmentOutOfBounds(usize),
    /// The symbol with this index is undefined or extends past its segment.
    #[error("symbol {0} is missing or extends past its segment")]
    InvalidSymbol(usize),
    /// The field at this offset extends past its section or object, or overlaps another field.
    #[error("the relocated field at offset {0} crosses the boundary of a section, a symbol or another field")]
    InvalidField(usize),
    /// The field at this offset does not contain its symbol's address plus its addend.
    #[error("the relocated field at offset {0} does not contain its symbol's address")]
    WrongFieldValue(usize),
}

impl From<StaleRelocations> for DataError {
    fn from(inconsistency: StaleRelocations) -> Self {
        Self::Stale(inconsistency)
    }
}

impl From<wasmparser::Error> for DataError {
    /// All other sections are validated before the link metadata is parsed.
    fn from(error: wasmparser::Error) -> Self {
        StaleRelocations::Malformed(error.offset()).into()
    }
}
