//! A streaming visitor that flattens the container tree into a list of modules, raw data and errors.

use std::io::{Read, Seek, SeekFrom};

use crate::budget::Budget;
use crate::edge::Edge;
use crate::error::InputError;
use crate::path::{Container, InnerPath};
use crate::walk::{Visitor, Walker};

/// One result of a search.
#[derive(Debug)]
pub struct SearchItem<'a> {
    /// The item's path inside the searched file.
    pub path: InnerPath,
    /// The item's bytes, or the error that prevented reading them.
    pub content: Content<'a>,
}

/// The contents of a search result.
#[derive(Debug)]
pub enum Content<'a> {
    /// Bytes that start with the module magic number. They are not validated, and may be truncated or have a trailer.
    Module(&'a [u8]),
    /// Bytes in no known container format. Binary data is reported even if a module was carved from it.
    Raw(&'a [u8]),
    /// Data that may contain a module, and that could not be read completely.
    Unreadable(InputError),
}

/// Applies `map_item` to each item in `file`, in parallel, and returns the results in file order.
///
/// An archive is never loaded as a whole: memory use is proportional to its largest member.
pub fn search<T: Send>(mut file: impl Read + Seek, map_item: impl Fn(SearchItem<'_>) -> T + Sync) -> Vec<T> {
    match file.seek(SeekFrom::End(0)).and_then(|file_size| file.rewind().map(|()| file_size)) {
        Ok(file_size) => Walker::new(&SearchVisitor(&map_item), &Budget::new(file_size)).walk_file(file, file_size),
        Err(error) => {
            vec![map_item(SearchItem {
                path: InnerPath::default(),
                content: Content::Unreadable(InputError::from_io(error)),
            })]
        }
    }
}

/// [`search`] for a file that is already in memory.
///
/// ```
/// # extern crate wasmtint_container as wasmtint_core;
/// use wasmtint_core::input::{Content, search_bytes};
///
/// let script = b"new WebAssembly.Module(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0, 0, 2, 1, 97]))";
/// let sizes = search_bytes(script, |item| match item.content {
///     Content::Module(module) => Some(module.len()),
///     _ => None,
/// });
/// assert_eq!(sizes, [Some(12)]);
/// ```
pub fn search_bytes<T: Send>(file: &[u8], map_item: impl Fn(SearchItem<'_>) -> T + Sync) -> Vec<T> {
    Walker::new(&SearchVisitor(&map_item), &Budget::new(file.len() as u64)).walk_slice(file, &InnerPath::default())
}

/// The callback is a trait object, so that the walker is instantiated once per result type and not once per closure.
struct SearchVisitor<'a, T>(&'a (dyn Fn(SearchItem<'_>) -> T + Sync));

impl<T> SearchVisitor<'_, T> {
    fn push_item(&self, results: &mut Vec<T>, path: &InnerPath, content: Content<'_>) {
        results.push(self.0(SearchItem { path: path.clone(), content }));
    }
}

impl<T: Send> Visitor for SearchVisitor<'_, T> {
    type Node = Vec<T>;

    const IS_STREAMING: bool = true;

    /// A module that was itself carved has already been scanned as part of its parent.
    fn should_carve_module(&self, path: &InnerPath) -> bool {
        path.containers.last() != Some(&Container::Binary)
    }

    fn visit_error(&self, results: &mut Vec<T>, path: &InnerPath, error: InputError) {
        self.push_item(results, path, Content::Unreadable(error));
    }

    fn attach_child(&self, results: &mut Vec<T>, _: Edge, child_results: Vec<T>) {
        results.extend(child_results);
    }

    fn visit_module(&self, results: &mut Vec<T>, path: &InnerPath, module: &[u8]) {
        self.push_item(results, path, Content::Module(module));
    }

    fn visit_raw(&self, results: &mut Vec<T>, path: &InnerPath, bytes: &[u8]) {
        self.push_item(results, path, Content::Raw(bytes));
    }
}
