//! Lists the modules of a package, and writes copies of the package with those modules replaced.
//!
//! A package is a directory, or any file that contains modules. It is parsed once. Each copy then re-encodes only the
//! modules, their enclosing containers, and the files that contain their digests.
//!
//! ```
//! # extern crate wasmtint_container as wasmtint_core;
//! use wasmtint_core::package::{Package, PackageOutput};
//!
//! let package = Package::from_file(b"load('AGFzbQEAAAAAAgFh')".to_vec())?;
//! assert_eq!(package.modules()[0].bytes, b"\0asm\x01\0\0\0\0\x02\x01a");
//!
//! let copy = package.write(&[Some(b"\0asm\x01\0\0\0\0\x02\x01b")])?;
//! assert_eq!(copy.output, PackageOutput::File(b"load('AGFzbQEAAAAAAgFi')".to_vec()));
//! # Ok::<(), wasmtint_core::package::PackageError>(())
//! ```

mod digest;
mod directory;
mod encoder;
mod error;
mod member_list;
mod plan;
#[cfg(test)]
mod tests;
mod tree;
mod write;

use std::borrow::Cow;
use std::collections::HashMap;

use rayon::prelude::*;
use sha2::{Digest, Sha256};

pub use directory::{Entry, EntryKind, hash_directory};
pub use error::PackageError;
pub use plan::PackedModule;
pub use tree::ContentVisitor;

use crate::budget::Budget;
use crate::error::InputError;
use crate::input::read_plain_module;
pub use crate::limits::MAX_PACKAGE_BYTES;
use crate::path::InnerPath;
use crate::walk::{Visitor, Walker};
use crate::wasm::text::is_text_format;
use plan::{BlobIndex, Plan, Planner};
use tree::{Node, TreeBuilder};

/// One copy of a package.
#[derive(Debug)]
#[non_exhaustive]
pub struct PackageCopy<'a> {
    /// The contents to write.
    pub output: PackageOutput<'a>,
    /// The value of [`Package::sha256`] for the copy.
    pub sha256: [u8; 32],
    /// The path and new SHA-256 of each changed file or member, sorted by path.
    pub changed_files: Vec<(String, [u8; 32])>,
}

/// The contents of a copy, in the same form as its package.
#[derive(Debug, PartialEq, Eq)]
pub enum PackageOutput<'a> {
    /// A single file.
    File(Vec<u8>),
    /// Every entry of a directory, parents first, each with its new contents if it changed.
    Directory(Vec<(&'a Entry, Option<Vec<u8>>)>),
}

enum Root {
    File(BlobIndex),
    /// Each regular file is paired with its blob.
    Directory(Vec<(Entry, Option<BlobIndex>)>),
}

/// A parsed release, from which copies with replaced modules can be written.
pub struct Package {
    root: Root,
    plan: Plan,
    sha256: [u8; 32],
}

impl Package {
    /// Opens a module, a script, a compressed file or an archive.
    ///
    /// # Errors
    ///
    /// Fails if the file has no module, if any part of it cannot be read or exceeds a limit, or if its outermost
    /// archive is signed or has a path traversal.
    pub fn from_file(bytes: Vec<u8>) -> Result<Self, PackageError> {
        Self::from_file_with_visitor(bytes, &|_, _| ())
    }

    /// Like [`Self::from_file`], and passes all contents to `visit_contents`.
    ///
    /// # Errors
    ///
    /// See [`Self::from_file`].
    pub fn from_file_with_visitor(bytes: Vec<u8>, visit_contents: ContentVisitor<'_>) -> Result<Self, PackageError> {
        if bytes.is_empty() {
            return Err(InputError::Empty.into());
        }
        let text_sha256 = is_text_format(&bytes).then(|| Sha256::digest(&bytes).into());
        let bytes = if text_sha256.is_some() { read_plain_module(bytes)?.into_owned() } else { bytes };
        let budget = Budget::new(bytes.len() as u64);
        let mut node = Walker::new(&TreeBuilder { visit_contents }, &budget).walk_slice(&bytes, &InnerPath::default());
        if let Some(error) = node.read_error {
            return Err(error);
        }
        let (sha256, write_error) = (text_sha256.unwrap_or(node.sha256), node.version_control_error.take());
        let mut planner = Planner::default();
        let root = Root::File(planner.add_file(Cow::Owned(bytes), node, ""));
        Ok(Self { root, plan: planner.build_plan(write_error)?, sha256 })
    }

    /// Opens a directory from its `entries`, which may be in any order.
    ///
    /// # Errors
    ///
    /// Fails like [`Self::from_file`], and if two entries have the same path.
    pub fn from_directory(entries: Vec<Entry>) -> Result<Self, PackageError> {
        Self::from_directory_with_visitor(entries, &|_, _| ())
    }

    /// Like [`Self::from_directory`], and passes all contents to `visit_contents`.
    ///
    /// # Errors
    ///
    /// See [`Self::from_directory`].
    pub fn from_directory_with_visitor(
        mut entries: Vec<Entry>,
        visit_contents: ContentVisitor<'_>,
    ) -> Result<Self, PackageError> {
        entries.sort_by(|left, right| left.path.cmp(&right.path));
        let budget = directory::create_budget(&entries)?;
        let (builder, mut root) = (TreeBuilder { visit_contents }, Node::default());
        for entry in &entries {
            builder.visit_member_header(&mut root, &InnerPath::default(), entry.to_member_header());
        }
        root.members.check_members("")?;
        directory::check_unique_paths(&entries)?;

        let walk_entry = |entry: &Entry| {
            let path = InnerPath { members: vec![entry.path.clone()], containers: Vec::new() };
            Some(Walker::new(&builder, &budget).walk_slice(entry.as_file()?, &path))
        };
        let mut nodes: Vec<_> = entries.par_iter().map(walk_entry).collect();
        if let Some(error) = nodes.iter_mut().flatten().find_map(|node| node.read_error.take()) {
            return Err(error);
        }
        let write_error = root
            .version_control_error
            .or_else(|| nodes.iter_mut().flatten().find_map(|node| node.version_control_error.take()));
        let file_hashes = nodes.iter().map(|node| node.as_ref().map(|node| node.sha256));
        let sha256 = directory::hash_sorted_entries(entries.iter().zip(file_hashes));

        let mut planner = Planner::default();
        let blob_indices: Vec<_> = (entries.iter().zip(nodes))
            .map(|(entry, node)| Some(planner.add_file(Cow::Borrowed(entry.as_file()?), node?, &entry.path)))
            .collect();
        let plan = planner.build_plan(write_error)?;
        Ok(Self { root: Root::Directory(entries.into_iter().zip(blob_indices).collect()), plan, sha256 })
    }

    /// The version in the outermost `package.json` or `manifest.json`.
    pub fn version(&self) -> Option<&str> {
        self.plan.version.as_deref()
    }

    /// The hash that identifies the release: the SHA-256 of the file, or the result of [`hash_directory`].
    pub fn sha256(&self) -> [u8; 32] {
        self.sha256
    }

    /// The distinct modules of the package. There is at least one.
    pub fn modules(&self) -> &[PackedModule] {
        &self.plan.modules
    }

    /// The paths of the scripts that may contain a module in a custom encoding. Copies contain them unchanged.
    pub fn opaque_scripts(&self) -> &[(String, InputError)] {
        &self.plan.opaque_scripts
    }

    /// Checks that a copy can replace every occurrence of the module at `module_index` of [`Self::modules`].
    ///
    /// # Errors
    ///
    /// Fails if the module or its digest is in a signed archive or in a container that has no encoder, or if the
    /// package contains version control data, from which the original module could be restored.
    pub fn check_writable(&self, module_index: usize) -> Result<(), PackageError> {
        write::find_changed_blobs(&self.plan, |index| index == module_index).map(drop)
    }

    /// Builds a copy. `replacements` has one element for each of [`Self::modules`]; `None` keeps that module.
    ///
    /// # Errors
    ///
    /// Fails if `replacements` has the wrong length, if [`Self::check_writable`] fails for a replaced module, or if a
    /// changed length is hard-coded in a script or overflows a zip field.
    pub fn write(&self, replacements: &[Option<&[u8]>]) -> Result<PackageCopy<'_>, PackageError> {
        if replacements.len() != self.modules().len() {
            return Err(PackageError::ModuleCount { actual: replacements.len(), expected: self.modules().len() });
        }
        let mut new_blobs = write::rewrite_blobs(&self.plan, replacements)?;
        let new_hashes: HashMap<BlobIndex, [u8; 32]> = (self.plan.files.par_iter())
            .filter_map(|&(_, index)| Some((index, Sha256::digest(&new_blobs[index].as_ref()?.bytes).into())))
            .collect();
        let changed = self.plan.files.iter().filter_map(|(path, index)| Some((path.clone(), *new_hashes.get(index)?)));
        let get_hash = |index: BlobIndex| *new_hashes.get(&index).unwrap_or(&self.plan.blobs[index].sha256);
        let (output, sha256) = match &self.root {
            &Root::File(index) => {
                let bytes = match new_blobs[index].take() {
                    Some(new_blob) => new_blob.bytes.into_owned(),
                    None => self.plan.get_original_bytes(index).to_vec(),
                };
                (PackageOutput::File(bytes), get_hash(index))
            }
            Root::Directory(entries) => {
                let get_new_contents = |index: Option<BlobIndex>| Some(new_blobs[index?].as_ref()?.bytes.to_vec());
                (
                    PackageOutput::Directory(
                        entries.iter().map(|(entry, index)| (entry, get_new_contents(*index))).collect(),
                    ),
                    directory::hash_sorted_entries(entries.iter().map(|(entry, index)| (entry, index.map(get_hash)))),
                )
            }
        };
        Ok(PackageCopy { output, sha256, changed_files: changed.collect() })
    }
}
