//! The errors caused by a module's custom sections or by its external debug file.

use super::cause::OrderDependentData;

/// A custom section or debug file prevents marking with the given options.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DebugError {
    /// A custom section contains a signature over the code.
    #[error(
        "the module is signed (custom section {section_name:?}), and marking would invalidate the signature. \
         Mark the unsigned module: the order is optimize, mark, sign, compress"
    )]
    Signed {
        /// The name of the custom section.
        section_name: String,
    },
    /// The external debug file is not a core module.
    #[error("the debug file is not a WebAssembly core module. Pass the file that contains the module's DWARF")]
    DebugFileNotWasm,
    /// The external debug file has a different build ID or code section size.
    #[error(
        "the debug file belongs to another build: its build_id or code section size differs from the module's. \
         Pass the debug file that was built with the module"
    )]
    DebugFileMismatch,
    /// The `functions` carrier is enabled, and a custom section refers to functions by index or by offset.
    #[error("the functions carrier would invalidate the module's {0}")]
    FunctionOrderDependency(OrderDependentData),
    /// The mode is `strip`, and the module is an object file, whose relocations refer to sections by index.
    #[error("debug mode \"strip\" is not supported for a relocatable object. Link it, and mark the linked module")]
    StripRelocatableObject,
}
