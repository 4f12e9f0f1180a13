//! Converts the container tree into a dependency graph, and sorts that topologically, once for all copies.
//!
//! A *blob* is a node of the tree, deduplicated by content hash, so that duplicates are encoded once. A blob depends on
//! its children, and on every blob whose digest it contains.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use serde::Deserialize;

use super::digest::{DigestAlgorithm, DigestReference};
use super::encoder::{Encoder, has_hard_coded_length};
use super::error::PackageError;
use super::tree::{Child, Node};
use crate::archive::zip::CentralDirectory;
use crate::error::InputError;
use crate::path::join_member_path;
use crate::utf8::strip_bom;

/// The manifests that may declare the package's version, in order of precedence.
const MANIFEST_NAMES: [&str; 2] = ["package.json", "manifest.json"];

/// A distinct module of a package.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PackedModule {
    /// The binary, which is not validated.
    pub bytes: Vec<u8>,
    /// The path of each member that contains the module, such as `sdk.tgz!package/app.wasm`. The path of the package
    /// file itself is empty.
    pub paths: Vec<String>,
}

/// An index into [`Plan::blobs`].
pub(super) type BlobIndex = usize;

/// A range of one blob that is computed from the contents of `input_blob`.
pub(super) struct Dependency {
    pub(super) range: Range<usize>,
    pub(super) input_blob: BlobIndex,
    pub(super) encoder: Result<Encoder, PackageError>,
}

pub(super) struct Blob {
    /// Empty for a module, and for a blob that no copy changes.
    bytes: Vec<u8>,
    /// The path of the first member that contains the blob.
    pub(super) path: String,
    pub(super) sha256: [u8; 32],
    pub(super) module_index: Option<usize>,
    /// Sorted by the start of their ranges.
    pub(super) dependencies: Vec<Dependency>,
    pub(super) zip_directory: Option<CentralDirectory>,
    /// The error to return if a copy would change this blob.
    pub(super) write_error: Option<PackageError>,
}

#[derive(Default)]
pub(super) struct Plan {
    pub(super) blobs: Vec<Blob>,
    /// The blobs that may change, in topological levels: each depends only on blobs of earlier levels.
    pub(super) levels: Vec<Vec<BlobIndex>>,
    /// The path and blob of each file or member that may change, sorted.
    pub(super) files: Vec<(String, BlobIndex)>,
    pub(super) modules: Vec<PackedModule>,
    pub(super) opaque_scripts: Vec<(String, InputError)>,
    pub(super) version: Option<String>,
    /// The error to return if a copy would change any module.
    pub(super) write_error: Option<PackageError>,
}

impl Plan {
    pub(super) fn get_original_bytes(&self, index: BlobIndex) -> &[u8] {
        let blob = &self.blobs[index];
        blob.module_index.map_or(&blob.bytes, |module_index| &self.modules[module_index].bytes)
    }
}

#[derive(Default)]
pub(super) struct Planner<'a> {
    plan: Plan,
    blob_contents: Vec<Cow<'a, [u8]>>,
    blob_by_hash: HashMap<[u8; 32], BlobIndex>,
    /// For each digest value, its occurrences and the blobs that contain them.
    references_by_digest: HashMap<Vec<u8>, Vec<(BlobIndex, DigestReference)>>,
    /// The depth and precedence of the manifest that supplied the version. The minimum wins.
    version_rank: Option<(usize, usize)>,
}

impl<'a> Planner<'a> {
    /// Adds the file at `path` with its subtree, and returns its blob.
    pub(super) fn add_file(&mut self, bytes: Cow<'a, [u8]>, node: Node, path: &str) -> BlobIndex {
        self.read_manifest_version(path, &bytes);
        let index = self.add_node(bytes, node, path);
        self.plan.files.push((path.into(), index));
        index
    }

    /// Adds a node with its subtree, and returns its blob. `path` is that of the enclosing file.
    fn add_node(&mut self, bytes: Cow<'a, [u8]>, node: Node, path: &str) -> BlobIndex {
        let dependencies = node.children.into_iter().map(|child| self.add_child(child, path)).collect();
        if node.is_opaque_script {
            self.plan.opaque_scripts.push((path.into(), InputError::Opaque));
        }
        let next_index = self.plan.blobs.len();
        let index = *self.blob_by_hash.entry(node.sha256).or_insert(next_index);
        if index == next_index {
            let module_index = node.is_module.then_some(self.plan.modules.len());
            self.plan.modules.extend(module_index.map(|_| PackedModule { bytes: Vec::new(), paths: Vec::new() }));
            self.plan.blobs.push(Blob {
                bytes: Vec::new(),
                path: path.into(),
                sha256: node.sha256,
                module_index,
                dependencies,
                zip_directory: node.zip_directory,
                write_error: node.write_error,
            });
            self.blob_contents.push(bytes);
            for reference in node.digest_references {
                self.references_by_digest.entry(reference.digest.clone()).or_default().push((index, reference));
            }
        }
        if let Some(module_index) = self.plan.blobs[index].module_index
            && let paths = &mut self.plan.modules[module_index].paths
            && paths.last().is_none_or(|last_path| last_path != path)
        {
            paths.push(path.into());
        }
        index
    }

    fn add_child(&mut self, child: Child, parent_path: &str) -> Dependency {
        let Child { container, name, range, encoder, mut node } = child;
        let bytes = std::mem::take(&mut node.bytes).into();
        let path = name.as_ref().map_or_else(|| parent_path.into(), |name| join_member_path(parent_path, name));
        let input_blob =
            if name.is_some() { self.add_file(bytes, node, &path) } else { self.add_node(bytes, node, &path) };
        Dependency { range, input_blob, encoder: encoder.ok_or(PackageError::Unwritable { path, container }) }
    }

    fn read_manifest_version(&mut self, path: &str, bytes: &[u8]) {
        #[derive(Deserialize)]
        struct Manifest {
            version: String,
        }
        // An archive often has a single top-level directory. A deeper manifest belongs to a dependency.
        let components: Vec<_> = path.trim_start_matches("./").split(['/', '!']).collect();
        if components.len() <= 2
            && let Some(precedence) = MANIFEST_NAMES.iter().position(|name| components.last() == Some(name))
            && let rank = (components.len(), precedence)
            && self.version_rank.is_none_or(|best_rank| rank < best_rank)
            && let Ok(Manifest { version }) = serde_json::from_slice(strip_bom(bytes))
        {
            (self.plan.version, self.version_rank) = (Some(version), Some(rank));
        }
    }

    /// `write_error` is the reason, if any, why no marked copy of the package may be written.
    pub(super) fn build_plan(mut self, write_error: Option<PackageError>) -> Result<Plan, PackageError> {
        if self.plan.modules.is_empty() {
            let custom_encoding = self.plan.opaque_scripts.pop().map(|(path, _)| PackageError::CustomEncoding { path });
            return Err(custom_encoding.or(write_error).unwrap_or(InputError::NoModule.into()));
        }
        let (may_change, dependents) = self.propagate_changes();
        let blob_lengths: Vec<_> = self.blob_contents.iter().map(|bytes| bytes.len()).collect();
        let mut plan = Plan { write_error, ..self.plan };
        for (index, (blob, bytes)) in plan.blobs.iter_mut().zip(self.blob_contents).enumerate() {
            blob.dependencies.retain(|dependency| may_change[dependency.input_blob]);
            blob.dependencies.sort_by_key(|dependency| dependency.range.start);
            match blob.module_index {
                Some(module_index) => plan.modules[module_index].bytes = bytes.into_owned(),
                None if may_change[index] => blob.bytes = bytes.into_owned(),
                None => blob.zip_directory = None,
            }
            blob.reject_unsafe_strings(&blob_lengths);
        }
        plan.files.retain(|&(_, index)| may_change[index]);
        plan.files.sort();

        // Kahn's algorithm. The graph is acyclic, since a blob cannot contain the digest of a blob that depends on it.
        let mut in_degrees: Vec<_> = plan.blobs.iter().map(|blob| blob.dependencies.len()).collect();
        let mut level: Vec<_> =
            (0..in_degrees.len()).filter(|&index| may_change[index] && in_degrees[index] == 0).collect();
        while !level.is_empty() {
            let mut next_level = Vec::new();
            for &dependent in level.iter().flat_map(|&index| &dependents[index]) {
                in_degrees[dependent] -= 1;
                if in_degrees[dependent] == 0 {
                    next_level.push(dependent);
                }
            }
            plan.levels.push(std::mem::replace(&mut level, next_level));
        }
        Ok(plan)
    }

    /// Worklist propagation from the modules. Adds a dependency for each occurrence of the digest of a reached blob.
    ///
    /// Returns, for each blob, whether it may change, and its dependents.
    fn propagate_changes(&mut self) -> (Vec<bool>, Vec<Vec<BlobIndex>>) {
        let blobs = &mut self.plan.blobs;
        let mut dependents = vec![Vec::new(); blobs.len()];
        for (index, blob) in blobs.iter().enumerate() {
            blob.dependencies.iter().for_each(|dependency| dependents[dependency.input_blob].push(index));
        }
        let is_referenced = |algorithm: &DigestAlgorithm| {
            self.references_by_digest.keys().any(|digest| digest.len() == algorithm.output_length())
        };
        let algorithms: Vec<_> = DigestAlgorithm::ALL.into_iter().filter(is_referenced).collect();
        let mut may_change: Vec<_> = blobs.iter().map(|blob| blob.module_index.is_some()).collect();
        let mut worklist: Vec<_> = (0..blobs.len()).filter(|&index| may_change[index]).collect();
        while let Some(input_blob) = worklist.pop() {
            for digest in algorithms.iter().map(|algorithm| algorithm.compute_digest(&self.blob_contents[input_blob])) {
                let Some(references) = self.references_by_digest.remove(&digest) else { continue };
                // A content-addressed file keeps its name, so every occurrence of that name must stay too.
                let hex_digest = const_hex::encode(&digest);
                let is_in_file_name = self.plan.files.iter().any(|(path, _)| path.contains(&hex_digest));
                for (index, DigestReference { range, notation, .. }) in references {
                    if !(is_in_file_name && notation.is_hex()) {
                        blobs[index].dependencies.push(Dependency {
                            range,
                            input_blob,
                            encoder: Ok(Encoder::Digest(notation)),
                        });
                        dependents[input_blob].push(index);
                    }
                }
            }
            let newly_reached =
                dependents[input_blob].iter().filter(|&&index| !std::mem::replace(&mut may_change[index], true));
            worklist.extend(newly_reached);
        }
        (may_change, dependents)
    }
}

impl Blob {
    /// Rejects in advance the strings that overlap another edit, or that would fail for only some recipients.
    fn reject_unsafe_strings(&mut self, blob_lengths: &[usize]) {
        let mut previous_end = 0;
        for dependency in &mut self.dependencies {
            if let Ok(Encoder::String { style, is_compressed }) = &dependency.encoder {
                let (path, length) = (self.path.clone(), blob_lengths[dependency.input_blob]);
                if dependency.range.start < previous_end {
                    dependency.encoder = Err(PackageError::Unwritable { path, container: style.to_container() });
                } else if *is_compressed && has_hard_coded_length(&self.bytes, &dependency.range, length) {
                    dependency.encoder = Err(PackageError::HardCodedLength { path, length });
                }
            }
            previous_end = previous_end.max(dependency.range.end);
        }
    }
}
