//! The interface between the traversal and its consumers.

use std::borrow::Cow;

use crate::archive::MemberHeader;
use crate::edge::Edge;
use crate::error::InputError;
use crate::path::InnerPath;

/// How the walker interpreted the bytes of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeKind {
    Module,
    Tar,
    Zip,
    /// Unstructured text, which may contain encoded strings.
    Text,
    /// Unstructured binary data, which may contain anything at any offset.
    Binary,
    /// A compressed stream or another container.
    Other,
}

/// A bottom-up fold over the container tree.
///
/// Sibling archive members are visited in parallel, each with its own `Node`, and are attached in archive order.
pub(crate) trait Visitor: Sync {
    /// The accumulator of one node.
    type Node: Default + Send;

    /// Whether compressed data is decoded incrementally. A streamed node is never in memory as a whole, so
    /// [`Self::finish_node`] and [`Self::retain_bytes`] are not called for it.
    const IS_STREAMING: bool;

    /// Whether to search the data of the module at `path` for further modules.
    fn should_carve_module(&self, path: &InnerPath) -> bool;

    /// Called for an error that affects the item at `path`. The traversal continues with whatever is still readable.
    fn visit_error(&self, node: &mut Self::Node, path: &InnerPath, error: InputError);

    /// Called after all calls for the subtree of `child`.
    fn attach_child(&self, parent: &mut Self::Node, edge: Edge, child: Self::Node);

    /// Called for a module, before any module that is nested in it.
    fn visit_module(&self, _node: &mut Self::Node, _path: &InnerPath, _module: &[u8]) {}

    /// Called for unstructured data that may be a memory image or native code.
    fn visit_raw(&self, _node: &mut Self::Node, _path: &InnerPath, _bytes: &[u8]) {}

    /// Called for every member of the archive at `archive_path`, including directories, links and empty files.
    fn visit_member_header(&self, _archive: &mut Self::Node, _archive_path: &InnerPath, _header: MemberHeader) {}

    /// Called after all children of `node` are attached.
    fn finish_node(&self, _node: &mut Self::Node, _path: &InnerPath, _bytes: &[u8], _kind: NodeKind) {}

    /// Transfers the decoded bytes of a finished node. Not called for the root, whose bytes the caller owns.
    fn retain_bytes(&self, _node: &mut Self::Node, _bytes: Cow<'_, [u8]>) {}
}
