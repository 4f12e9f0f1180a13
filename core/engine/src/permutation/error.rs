//! The errors of permuting exports or functions.

/// The exports or functions of a module cannot be permuted as requested.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReorderError {
    /// The binary is a component.
    #[error("the carriers \"exports\" and \"functions\" do not support a component. Remove them from the carrier list")]
    Component,
    /// The new order does not contain every index exactly once.
    #[error("the new order is not a permutation of the module's exports or functions")]
    NotPermutation,
    /// The new index of the function with this index would have a different LEB128 width.
    #[error("the new index of function {0} has a different LEB128 width, which would change the module's size")]
    IndexWidth(u32),
    /// The module cannot be decoded. The value is the decoder's message.
    #[error("the module is malformed: {}", .0.escape_debug())]
    InvalidModule(String),
}

#[doc(hidden)]
impl From<wasmparser::Error> for ReorderError {
    fn from(error: wasmparser::Error) -> Self {
        Self::InvalidModule(error.message().to_owned())
    }
}
