//! Extracts the modules of a file that must be intact: an original, or a module to inspect or to rewrite.

use std::borrow::Cow;

use super::search::{Content, search_bytes};
use crate::error::InputError;
use crate::format::WASM_MAGIC;
use crate::path::{Container, InnerPath};

/// A binary that starts with the module magic number. It is not validated.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExtractedModule<'a> {
    /// The binary. It borrows the input if that is a plain `.wasm` file.
    pub bytes: Cow<'a, [u8]>,
    /// The enclosing containers, outermost first.
    pub containers: Vec<Container>,
    /// The names of the enclosing archive members, outermost first.
    pub members: Vec<String>,
}

/// Loads all modules of `file` into memory. The result is not empty.
///
/// ```
/// # extern crate wasmtint_container as wasmtint_core;
/// let html = br#"<script>fetch("data:application/wasm;base64,AGFzbQEAAAAAAgFh")</script>"#;
/// let modules = wasmtint_core::input::find_modules(&html[..])?;
/// assert_eq!(*modules[0].bytes, *b"\0asm\x01\0\0\0\0\x02\x01a");
/// # Ok::<(), wasmtint_core::input::InputError>(())
/// ```
///
/// # Errors
///
/// Fails if `file` has no module, exceeds a limit, has an encrypted member, or has a module in a damaged container.
pub fn find_modules<'a>(file: impl Into<Cow<'a, [u8]>>) -> Result<Vec<ExtractedModule<'a>>, InputError> {
    let bytes = file.into();
    if bytes.is_empty() {
        return Err(InputError::Empty);
    } else if bytes.starts_with(WASM_MAGIC) {
        return Ok(vec![ExtractedModule { bytes, containers: Vec::new(), members: Vec::new() }]);
    }
    let items = search_bytes(&bytes, |item| match item.content {
        Content::Module(module) => Some((item.path, Ok(module.to_vec()))),
        Content::Unreadable(error) => Some((item.path, Err(error))),
        Content::Raw(_) => None,
    });
    let (mut modules, mut errors) = (Vec::<(InnerPath, Vec<u8>)>::new(), Vec::new());
    for (path, result) in items.into_iter().flatten() {
        match result {
            // A module that is nested in the previous one is part of that module's data.
            Ok(_) if modules.last().is_some_and(|(parent, _)| path == parent.join(Container::Binary, None)) => {}
            Ok(module) => modules.push((path, module)),
            Err(error) => errors.push((path, error)),
        }
    }
    // A document may embed arbitrary data, so an error is fatal only if it may have lost or truncated a module.
    let is_fatal = |(error_path, error): &(InnerPath, InputError)| match error {
        _ if modules.is_empty() => true,
        InputError::Damaged(container) => {
            modules.iter().any(|(path, _)| path.starts_with(error_path) && path.containers.contains(container))
        }
        InputError::Syntax(_) | InputError::Opaque | InputError::Unsupported(_) | InputError::VersionControl(_) => {
            false
        }
        _ => true,
    };
    match errors.into_iter().rfind(is_fatal) {
        Some((_, error)) => Err(error),
        None if modules.is_empty() => Err(InputError::NoModule),
        None => Ok(modules
            .into_iter()
            .map(|(InnerPath { members, containers }, bytes)| ExtractedModule {
                bytes: bytes.into(),
                containers,
                members,
            })
            .collect()),
    }
}

/// Returns the only module in `file`, which may be in the text format or in any container.
///
/// # Errors
///
/// Fails like [`find_modules`], and if `file` has more than one module.
pub fn find_single_module<'a>(file: impl Into<Cow<'a, [u8]>>) -> Result<Cow<'a, [u8]>, InputError> {
    match <[_; 1]>::try_from(find_modules(file)?) {
        Ok([module]) => Ok(module.bytes),
        Err(modules) => Err(InputError::MultipleModules(modules.len())),
    }
}

/// Returns the binary of a module that is to be rewritten. `file` is in the binary or the text format.
///
/// # Errors
///
/// Fails like [`find_modules`], and with [`InputError::Packed`] for any other container, which the output would lose.
pub fn read_plain_module<'a>(file: impl Into<Cow<'a, [u8]>>) -> Result<Cow<'a, [u8]>, InputError> {
    let module = find_modules(file)?.swap_remove(0);
    match module.containers.iter().find(|container| !matches!(container, Container::Text | Container::Utf16)) {
        Some(&container) => Err(InputError::Packed(container)),
        None if module.containers.last() == Some(&Container::Utf16) => Err(InputError::Packed(Container::Utf16)),
        None => Ok(module.bytes),
    }
}
