//! A buffering visitor that builds a package's container tree, with an encoder on each edge that can be written back.
//!
//! Unlike a search, it fails on any data that it cannot read, because that data could contain an unmarked module.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::digest::{self, DigestReference};
use super::encoder::Encoder;
use super::error::PackageError;
use super::member_list::MemberList;
use crate::archive::zip::{CentralDirectory, MemberEncoder};
use crate::archive::{Link, MemberHeader};
use crate::compression::deflate::GzipEncoder;
use crate::edge::{Edge, Location};
use crate::error::InputError;
use crate::format::Codec;
use crate::path::{Container, InnerPath, join_member_path};
use crate::version_control;
use crate::walk::{NodeKind, Visitor};

/// A callback that receives a member path and some bytes of a package, from several threads and in no fixed order.
///
/// It is called for every file, archive member, decompressed stream and decoded string, whether or not that contains a
/// module. It is also called with each member's name, and with each link's target, as the bytes.
pub type ContentVisitor<'a> = &'a (dyn Fn(&str, &[u8]) + Sync);

pub(super) struct Child {
    pub(super) container: Container,
    pub(super) name: Option<String>,
    /// The range of the parent to replace when the child changes.
    pub(super) range: Range<usize>,
    /// `None` if the child cannot be written back.
    pub(super) encoder: Option<Encoder>,
    pub(super) node: Node,
}

#[derive(Default)]
pub(super) struct Node {
    /// Empty for a root, whose bytes the caller owns.
    pub(super) bytes: Vec<u8>,
    pub(super) sha256: [u8; 32],
    pub(super) is_module: bool,
    pub(super) is_opaque_script: bool,
    pub(super) children: Vec<Child>,
    pub(super) digest_references: Vec<DigestReference>,
    pub(super) zip_directory: Option<CentralDirectory>,
    /// The error to return if a copy would change this node.
    pub(super) write_error: Option<PackageError>,
    /// The first version control data in the subtree, as the error to return for any copy.
    pub(super) version_control_error: Option<PackageError>,
    /// The first error in the subtree that prevents opening the package.
    pub(super) read_error: Option<PackageError>,
    pub(super) members: MemberList,
    contains_module: bool,
    /// Children wait here until the node's own bytes are available to select their encoders.
    pending_children: Vec<(Edge, Node)>,
}

pub(super) struct TreeBuilder<'a> {
    pub(super) visit_contents: ContentVisitor<'a>,
}

impl Visitor for TreeBuilder<'_> {
    type Node = Node;

    const IS_STREAMING: bool = false;

    /// A bare module is marked as a unit. In a package, a module inside another could be an unmarked duplicate.
    fn should_carve_module(&self, path: &InnerPath) -> bool {
        *path != InnerPath::default()
    }

    fn visit_error(&self, node: &mut Node, path: &InnerPath, error: InputError) {
        match error {
            // Much other text starts with a parenthesis and a keyword.
            InputError::Syntax(_) => {}
            InputError::Opaque => node.is_opaque_script = true,
            InputError::VersionControl(description) => node.record_version_control(path.to_member_path(), description),
            _ => {
                _ = node.read_error.get_or_insert_with(|| PackageError::from_input_error(path.to_member_path(), error))
            }
        }
    }

    fn attach_child(&self, parent: &mut Node, edge: Edge, mut child: Node) {
        parent.read_error = parent.read_error.take().or(child.read_error.take());
        parent.version_control_error = parent.version_control_error.take().or(child.version_control_error.take());
        // A module's data may contain a module header by coincidence, or as a template.
        if !parent.is_module || wasmparser::validate(&child.bytes).is_ok() {
            parent.contains_module |= child.contains_module;
            parent.pending_children.push((edge, child));
        }
    }

    fn visit_module(&self, node: &mut Node, _: &InnerPath, _: &[u8]) {
        (node.is_module, node.contains_module) = (true, true);
    }

    fn visit_member_header(&self, archive: &mut Node, archive_path: &InnerPath, header: MemberHeader) {
        let archive_member_path = archive_path.to_member_path();
        let member_path = join_member_path(&archive_member_path, &header.name);
        (self.visit_contents)(&member_path, header.name.as_bytes());
        if let Some(Link::Symbolic(target) | Link::Hard(target)) = &header.link {
            (self.visit_contents)(&member_path, target.as_bytes());
        }
        if let Some(repository) = version_control::detect_repository(&header.name) {
            archive.record_version_control(
                join_member_path(&archive_member_path, &repository.path),
                repository.description,
            );
        }
        // The stored extent of a sparse file is unknown, so the members after it cannot be located.
        if header.is_sparse {
            let cause = InputError::Unsupported("sparse tar member");
            archive.read_error.get_or_insert(PackageError::from_input_error(member_path, cause));
        }
        archive.members.add_member(header.name, header.link);
    }

    fn finish_node(&self, node: &mut Node, path: &InnerPath, bytes: &[u8], kind: NodeKind) {
        if node.read_error.is_some() {
            return;
        }
        let member_path = path.to_member_path();
        (self.visit_contents)(&member_path, bytes);
        node.sha256 = Sha256::digest(bytes).into();
        if path.containers.last() == Some(&Container::Zlib)
            && let Some(description) = version_control::detect_loose_object(bytes)
        {
            node.record_version_control(member_path.clone(), description);
        }
        if kind == NodeKind::Zip {
            node.read_error = node.validate_zip(bytes, &member_path).err();
        }
        let members = std::mem::take(&mut node.members);
        if matches!(kind, NodeKind::Tar | NodeKind::Zip) {
            node.write_error = node.write_error.take().or_else(|| members.check_members(&member_path).err());
            // Every copy changes the outermost archive, so its error need not be deferred.
            if path.members.is_empty() {
                node.read_error = node.read_error.take().or(node.write_error.take());
            }
        }
        node.select_encoders(bytes, kind);
        if kind == NodeKind::Text {
            node.digest_references = digest::find_references(bytes);
            if node.contains_module && bytes.trim_ascii_start().starts_with(b"<") {
                node.split_inline_scripts(bytes);
            }
        }
    }

    fn retain_bytes(&self, node: &mut Node, bytes: Cow<'_, [u8]>) {
        node.bytes = bytes.into_owned();
    }
}

impl Node {
    fn record_version_control(&mut self, path: String, description: &'static str) {
        self.version_control_error.get_or_insert(PackageError::VersionControl { path, description });
    }

    /// Verifies the layout and checksums of a zip `archive`, and records its directory and any signature.
    fn validate_zip(&mut self, archive: &[u8], archive_path: &str) -> Result<(), PackageError> {
        let create_error = |path: String| PackageError::from_input_error(path, InputError::Damaged(Container::Zip));
        let directory = CentralDirectory::parse(archive).ok_or_else(|| create_error(archive_path.into()))?;
        let corrupt_member = self.pending_children.par_iter().find_first(|(edge, child)| {
            matches!(edge.location, Location::ZipMember { crc32, .. } if crc32 != crc32fast::hash(&child.bytes))
        });
        if let Some((edge, _)) = corrupt_member {
            return Err(create_error(join_member_path(archive_path, edge.name.as_deref().unwrap_or_default())));
        }
        match directory.find_signature(archive) {
            Some(signature) => {
                self.write_error =
                    Some(PackageError::Signed { path: archive_path.into(), signature: signature.into() });
            }
            // Unlisted data could contain anything.
            None if directory.has_unlisted_data(archive) => return Err(create_error(archive_path.into())),
            None => {}
        }
        self.zip_directory = Some(directory);
        Ok(())
    }

    /// Moves the pending children to `children`, each with its range in `bytes` and its encoder.
    fn select_encoders(&mut self, bytes: &[u8], kind: NodeKind) {
        let has_single_child = self.pending_children.len() == 1;
        for (Edge { mut container, name, location }, node) in std::mem::take(&mut self.pending_children) {
            let (range, encoder) = match location {
                // A second child is a trailer, which may be a signature of the stream.
                Location::Stream(Codec::Gzip) if has_single_child => {
                    (0..bytes.len(), Some(Encoder::Gzip(GzipEncoder::from_original(bytes, &node.bytes))))
                }
                Location::Stream(_) | Location::Untracked => (0..0, None),
                // In an executable, a string cannot change its length, and a signature may cover it.
                Location::Embedded(range) if kind == NodeKind::Binary => {
                    container = Container::Binary;
                    (range, None)
                }
                Location::Embedded(range) => {
                    let encoder = Encoder::for_embedded(container, bytes, &range, &node.bytes);
                    (range, encoder)
                }
                Location::TarMember { range, header_length } => (
                    range.start as usize..range.end as usize,
                    Some(Encoder::TarMember { header_length: header_length as usize }),
                ),
                Location::ZipMember { header_offset, header_length, codec, .. } => match (&self.zip_directory, codec) {
                    (Some(directory), None | Some(Codec::Deflate)) => (
                        directory.get_member_range(header_offset as usize),
                        Some(Encoder::ZipMember(MemberEncoder::new(header_length, codec.is_some()))),
                    ),
                    _ => {
                        container = codec.map_or(container, Codec::to_container);
                        (0..0, None)
                    }
                },
            };
            self.children.push(Child { container, name, range, encoder, node });
        }
    }

    /// Inserts a node for each `<script>` element of `html` that contains a module, because a Content Security Policy
    /// may list the digest of that element.
    fn split_inline_scripts(&mut self, html: &[u8]) {
        let find_end =
            |offset: usize, needle: &[u8]| Some(offset + memmem::find(&html[offset..], needle)? + needle.len());
        let mut end = 0;
        while let Some(start) = find_end(end, b"<script").and_then(|tag_offset| find_end(tag_offset, b">")) {
            let Some(length) = memmem::find(&html[start..], b"</script") else { return };
            end = start + length;
            let is_in_script = |range: &Range<usize>| start <= range.start && range.end <= end;
            if !self.children.iter().any(|child| is_in_script(&child.range) && child.node.contains_module) {
                continue;
            }
            let rebase_range = |range: &mut Range<usize>| *range = range.start - start..range.end - start;
            let bytes = html[start..end].to_vec();
            let mut script = Self { sha256: Sha256::digest(&bytes).into(), bytes, ..Self::default() };
            script.children.extend(self.children.extract_if(.., |child| is_in_script(&child.range)));
            script.children.iter_mut().for_each(|child| rebase_range(&mut child.range));
            script
                .digest_references
                .extend(self.digest_references.extract_if(.., |digest| is_in_script(&digest.range)));
            script.digest_references.iter_mut().for_each(|digest| rebase_range(&mut digest.range));
            let encoder = Some(Encoder::Verbatim);
            self.children.push(Child {
                container: Container::Text,
                name: None,
                range: start..end,
                encoder,
                node: script,
            });
        }
    }
}
