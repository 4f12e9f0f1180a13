//! Errors from reading a file or one of its members.

use std::io;

use wasmtint_engine::module::MAX_MODULE_BYTES;

use crate::limits::{MAX_DECOMPRESSED_BYTES, MAX_MEMBERS, MAX_MODULES, MAX_NESTING_DEPTH, MAX_TEXT_TOKENS};
use crate::path::Container;

/// The reason why a file or member yields no module. The caller prefixes the message with the path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// The file has zero length.
    #[error("the file is empty, so it is not WebAssembly. Copy or build it again")]
    Empty,
    /// The file contains no module header in any supported container.
    #[error(
        "the file is not WebAssembly, and no module was found inside it. \
         Pass a .wasm or .wat file, or an archive, script or HTML file that contains one"
    )]
    NoModule,
    /// Exactly one module was expected. The field is the actual count.
    #[error("the file contains {0} modules, but exactly one is expected. Pass that module's .wasm file")]
    MultipleModules(usize),
    /// A module that is to be rewritten is inside a container, which the output would not preserve.
    #[error("the module is packed in {0}. Pass the .wasm file, and compress or bundle the output")]
    Packed(Container),
    /// A compressed stream or an archive is truncated or malformed.
    #[error("the {0} data is truncated or damaged. Copy or download it again")]
    Damaged(Container),
    /// An archive member is encrypted.
    #[error("the archive member is encrypted. Extract it with its password, and pass the extracted files")]
    Encrypted,
    /// The file is in the named format, which has no reader.
    #[error("the {0} format is not supported. Extract the contents, and pass the extracted files")]
    Unsupported(&'static str),
    /// The file stores revisions in the named version control format, which has no reader.
    #[error("the file is {0}, whose revisions cannot be read. Check out the revisions, and pass their files")]
    VersionControl(&'static str),
    /// A script uses WebAssembly and contains a long high-entropy string, but no module could be decoded.
    #[error(
        "the script uses WebAssembly, and may contain a module in a custom encoding. \
         Capture the module while the script runs, and pass the captured file"
    )]
    Opaque,
    /// The decompressed size exceeds the limit.
    #[error(
        "the decompressed size exceeds the limit of {} MiB. If you trust the file, decompress it first",
        MAX_DECOMPRESSED_BYTES >> 20
    )]
    DecompressedTooLarge,
    /// A module or an archive member is too large to load into memory.
    #[error(
        "the size exceeds the limit of {} GiB for a module or an archive member. Check the path, or extract the file",
        MAX_MODULE_BYTES >> 30
    )]
    FileTooLarge,
    /// The module count exceeds the limit.
    #[error("the module count exceeds the limit of {MAX_MODULES} modules. Split the file")]
    TooManyModules,
    /// The archive member count exceeds the limit.
    #[error("the member count exceeds the limit of {MAX_MEMBERS} members. Split the archive")]
    TooManyMembers,
    /// The nesting depth of containers exceeds the limit.
    #[error("the nesting depth exceeds the limit of {MAX_NESTING_DEPTH} layers. Extract the outer layers first")]
    NestingTooDeep,
    /// The token count of a module in the text format exceeds the limit.
    #[error("the WebAssembly text exceeds the limit of {MAX_TEXT_TOKENS} tokens. Pass the module as a .wasm file")]
    TextTooLong,
    /// The file starts like the text format, but has a syntax error.
    #[error("the file is not valid WebAssembly text: {0}")]
    Syntax(String),
    /// The caller's reader returned an error.
    #[error("the file cannot be read: {0}")]
    Io(String),
}

impl InputError {
    /// Returns the `InputError` that one of this crate's `Read` implementations wrapped in `error`, if any.
    pub(crate) fn downcast_io(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().cloned()
    }

    pub(crate) fn from_io(error: io::Error) -> Self {
        Self::downcast_io(&error).unwrap_or_else(|| Self::Io(error.to_string()))
    }
}
