//! Dispatches on the format of each node, and recurses into its children.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{BufRead, BufReader, Cursor, Read, Seek, SeekFrom};

use rayon::prelude::*;

use super::carve::Carver;
use super::unstructured::{self, DataClass};
use super::visitor::{NodeKind, Visitor};
use crate::archive::{Member, asar, tar, warc, zip};
use crate::budget::Budget;
use crate::compression::decoder::Decompressor;
use crate::edge::{Edge, Embedded, Location};
use crate::encoding::opaque;
use crate::error::InputError;
use crate::format::{Codec, Format, PREFIX_BYTES};
use crate::path::{Container, InnerPath};
use crate::version_control;
use crate::wasm::extent::MAX_PROBE_BYTES;

/// When streaming, archive members are buffered up to this total size, and each batch is walked in parallel.
const BATCH_BYTES: usize = 16 << 20;

/// Minimum size of raw data that was decoded from a string or that trails a stream.
const MIN_RAW_BYTES: usize = 1 << 10;

/// A larger unstructured file is read in sliding windows, whose overlap exceeds the size of any real module.
const WINDOW_BYTES: u64 = 256 << 20;
const WINDOW_OVERLAP_BYTES: u64 = 96 << 20;

const BUFFER_BYTES: usize = 1 << 16;

/// The `read_members` function of an archive format, bound to its input.
type MemberReader<'a> = &'a mut dyn FnMut(&mut dyn FnMut(Member)) -> Result<(), InputError>;

/// The visitor's accumulator for one node, and the walker's own summary of that node's subtree.
#[derive(Default)]
struct Subtree<N> {
    node: N,
    max_module_size: usize,
    is_module_limit_reached: bool,
}

/// An archive member that waits for its batch to be walked.
struct PendingMember {
    edge: Edge,
    data: Result<Vec<u8>, InputError>,
}

pub(crate) struct Walker<'a, V> {
    visitor: &'a V,
    budget: &'a Budget,
}

impl<'a, V: Visitor> Walker<'a, V> {
    pub(crate) fn new(visitor: &'a V, budget: &'a Budget) -> Self {
        Self { visitor, budget }
    }

    /// Walks a root that is in memory.
    pub(crate) fn walk_slice(&self, bytes: &[u8], path: &InnerPath) -> V::Node {
        let mut root = Subtree::default();
        self.walk_bytes(bytes, path, &mut root);
        root.node
    }

    /// Walks a root of `file_size` bytes. An archive or a large unstructured file is never loaded as a whole.
    pub(crate) fn walk_file(&self, file: impl Read + Seek, file_size: u64) -> V::Node {
        let (path, mut root) = (InnerPath::default(), Subtree::default());
        if let Err(error) =
            self.walk_seekable(BufReader::with_capacity(BUFFER_BYTES, file), file_size, &path, &mut root)
        {
            self.report_error(&path, error, &mut root);
        }
        root.node
    }

    fn report_error(&self, path: &InnerPath, error: InputError, subtree: &mut Subtree<V::Node>) {
        self.visitor.visit_error(&mut subtree.node, path, error);
    }

    fn attach_child(&self, parent: &mut Subtree<V::Node>, edge: Edge, child: Subtree<V::Node>) {
        parent.max_module_size = parent.max_module_size.max(child.max_module_size);
        parent.is_module_limit_reached |= child.is_module_limit_reached;
        self.visitor.attach_child(&mut parent.node, edge, child.node);
    }

    fn walk_seekable(
        &self,
        mut file: impl BufRead + Seek,
        file_size: u64,
        path: &InnerPath,
        root: &mut Subtree<V::Node>,
    ) -> Result<(), InputError> {
        let format = Format::detect(&read_prefix(&mut file)?);
        if matches!(format, Format::Zip | Format::Asar) && self.try_walk_indexed_archive(format, &mut file, path, root)
        {
            return Ok(());
        }
        file.rewind().map_err(InputError::from_io)?;
        match format {
            Format::Compressed(_) | Format::Tar | Format::Warc => {
                self.walk_stream(&mut file, file_size, &Cell::default(), path, root)?;
            }
            Format::Module => self.walk_bytes(&self.budget.read_to_end(file, file_size)?, path, root),
            _ => {
                let stride = if file_size > WINDOW_BYTES { WINDOW_BYTES - WINDOW_OVERLAP_BYTES } else { WINDOW_BYTES };
                for offset in (0..file_size).step_by(stride as usize) {
                    file.seek(SeekFrom::Start(offset)).map_err(InputError::from_io)?;
                    let window_size = WINDOW_BYTES.min(file_size - offset);
                    let window = self.budget.read_to_end(file.by_ref().take(WINDOW_BYTES), window_size)?;
                    self.walk_unstructured(&window, window.len().min(stride as usize), path, root);
                }
            }
        }
        Ok(())
    }

    fn walk_bytes(&self, bytes: &[u8], path: &InnerPath, subtree: &mut Subtree<V::Node>) {
        if let Err(error) = self.budget.check_depth(path) {
            return self.report_error(path, error, subtree);
        }
        let format = Format::detect(bytes);
        let kind =
            match format {
                Format::Module => {
                    self.walk_module(bytes, path, subtree);
                    NodeKind::Module
                }
                Format::Compressed(_) | Format::Tar | Format::Warc => {
                    if let Err(error) =
                        self.walk_stream(&mut { bytes }, bytes.len() as u64, &Cell::default(), path, subtree)
                    {
                        self.report_error(path, error, subtree);
                    }
                    if format == Format::Tar { NodeKind::Tar } else { NodeKind::Other }
                }
                Format::Zip | Format::Asar
                    if self.try_walk_indexed_archive(format, Cursor::new(bytes), path, subtree) =>
                {
                    if format == Format::Zip { NodeKind::Zip } else { NodeKind::Other }
                }
                _ => self.walk_unstructured(bytes, bytes.len(), path, subtree),
            };
        self.visitor.finish_node(&mut subtree.node, path, bytes, kind);
    }

    /// Walks a node other than the root, and then transfers its bytes to the visitor.
    fn walk_decoded(&self, bytes: Cow<'_, [u8]>, path: &InnerPath, subtree: &mut Subtree<V::Node>) {
        self.walk_bytes(&bytes, path, subtree);
        self.visitor.retain_bytes(&mut subtree.node, bytes);
    }

    fn walk_module(&self, module: &[u8], path: &InnerPath, subtree: &mut Subtree<V::Node>) {
        if !self.try_report_module(module, path, subtree) || !self.visitor.should_carve_module(path) {
            return;
        }
        let nested_path = path.join(Container::Binary, None);
        for nested in Carver::for_nested_modules(module, self.budget) {
            let nested = match nested {
                Ok(nested) => nested,
                Err(error) => return self.report_error(path, error, subtree),
            };
            let mut child = Subtree::default();
            let is_within_limit = self.try_report_module(&nested.bytes, &nested_path, &mut child);
            self.visitor.finish_node(&mut child.node, &nested_path, &nested.bytes, NodeKind::Module);
            self.visitor.retain_bytes(&mut child.node, nested.bytes);
            let edge = Edge { container: nested.container, name: None, location: Location::Embedded(nested.range) };
            self.attach_child(subtree, edge, child);
            if !is_within_limit {
                return;
            }
        }
    }

    /// Returns `false`, and reports an error instead of `module`, if the module limit is reached.
    fn try_report_module(&self, module: &[u8], path: &InnerPath, subtree: &mut Subtree<V::Node>) -> bool {
        if let Err(error) = self.budget.charge_module() {
            subtree.is_module_limit_reached = true;
            self.report_error(path, error, subtree);
            return false;
        }
        subtree.max_module_size = subtree.max_module_size.max(module.len());
        self.visitor.visit_module(&mut subtree.node, path, module);
        true
    }

    /// Walks a sequential `source` that is decoded from at most `compressed_size` bytes.
    fn walk_stream(
        &self,
        source: &mut dyn BufRead,
        compressed_size: u64,
        is_skipping: &Cell<bool>,
        path: &InnerPath,
        subtree: &mut Subtree<V::Node>,
    ) -> Result<(), InputError> {
        self.budget.check_depth(path)?;
        let prefix = read_prefix(source)?;
        let mut source = prefix.as_slice().chain(source);
        let result = match Format::detect(&prefix) {
            Format::Compressed(codec) => {
                let (container, mut child) = (codec.to_container(), Subtree::default());
                let result =
                    self.walk_compressed(codec, &mut source, compressed_size, &path.join(container, None), &mut child);
                self.attach_child(subtree, Edge { container, name: None, location: Location::Stream(codec) }, child);
                result
            }
            Format::Tar => {
                let reader: MemberReader = &mut |visit| tar::read_members(&mut source, is_skipping, self.budget, visit);
                self.walk_members(Container::Tar, reader, path, subtree)
            }
            Format::Warc => {
                let reader: MemberReader = &mut |visit| warc::read_members(&mut source, self.budget, visit);
                self.walk_members(Container::Warc, reader, path, subtree)
            }
            _ => {
                self.walk_bytes(&self.budget.read_to_end(source, 0)?, path, subtree);
                return Ok(());
            }
        };
        match result {
            Ok(()) => {}
            Err(error @ InputError::Damaged(_)) => self.report_error(path, error, subtree),
            Err(error) => return Err(error),
        }

        // The data after the end of the stream, or after the damage, may contain a module too.
        let trailer = self.budget.read_to_end(source, 0)?;
        if trailer.len() >= MIN_RAW_BYTES || !V::IS_STREAMING && !trailer.trim_ascii().is_empty() {
            let mut child = Subtree::default();
            let kind = self.walk_unstructured(&trailer, trailer.len(), path, &mut child);
            self.visitor.finish_node(&mut child.node, path, &trailer, kind);
            self.visitor.retain_bytes(&mut child.node, trailer.into());
            let edge = Edge { container: Container::Binary, name: None, location: Location::Untracked };
            self.attach_child(subtree, edge, child);
        }
        Ok(())
    }

    /// Walks the decompressed contents of `source`. `path` and `subtree` are those of the contents.
    fn walk_compressed(
        &self,
        codec: Codec,
        source: &mut dyn BufRead,
        compressed_size: u64,
        path: &InnerPath,
        subtree: &mut Subtree<V::Node>,
    ) -> Result<(), InputError> {
        let is_skipping = Cell::default();
        let mut decompressor =
            Decompressor::new(codec, source, compressed_size, self.budget).with_skip_flag(&is_skipping);
        if V::IS_STREAMING {
            let mut contents = BufReader::with_capacity(BUFFER_BYTES, &mut decompressor);
            self.walk_stream(&mut contents, compressed_size, &is_skipping, path, subtree)?;
        } else {
            let contents = self.budget.read_to_end(&mut decompressor, 0)?;
            if !decompressor.is_damaged {
                self.walk_decoded(contents.into(), path, subtree);
            }
        }
        if decompressor.is_damaged { Err(InputError::Damaged(codec.to_container())) } else { Ok(()) }
    }

    /// Walks a zip or asar archive. Returns `false` if its index is damaged, so that the caller falls back to carving.
    fn try_walk_indexed_archive(
        &self,
        format: Format,
        mut file: impl Read + Seek,
        path: &InnerPath,
        subtree: &mut Subtree<V::Node>,
    ) -> bool {
        let result = if format == Format::Zip {
            let reader: MemberReader = &mut |visit| zip::read_members(&mut file, self.budget, visit);
            self.walk_members(Container::Zip, reader, path, subtree)
        } else {
            let reader: MemberReader = &mut |visit| asar::read_members(&mut file, self.budget, visit);
            self.walk_members(Container::Asar, reader, path, subtree)
        };
        let is_damaged = matches!(result, Err(InputError::Damaged(_)));
        result.unwrap_or_else(|error| self.report_error(path, error, subtree));
        !is_damaged
    }

    fn walk_members(
        &self,
        container: Container,
        read_members: MemberReader<'_>,
        path: &InnerPath,
        archive: &mut Subtree<V::Node>,
    ) -> Result<(), InputError> {
        let (mut batch, mut batch_size) = (Vec::new(), 0);
        let result = read_members(&mut |Member { header, location, data }| {
            if !data.as_ref().is_ok_and(Vec::is_empty) {
                batch_size += data.as_ref().map_or(0, Vec::len) + header.name.len() + PREFIX_BYTES;
                batch.push(PendingMember { edge: Edge { container, name: Some(header.name.clone()), location }, data });
            }
            self.visitor.visit_member_header(&mut archive.node, path, header);
            if V::IS_STREAMING && batch_size >= BATCH_BYTES {
                self.walk_batch(std::mem::take(&mut batch), path, archive);
                batch_size = 0;
            }
        });
        self.walk_batch(batch, path, archive);
        result
    }

    fn walk_batch(&self, batch: Vec<PendingMember>, archive_path: &InnerPath, archive: &mut Subtree<V::Node>) {
        if archive.is_module_limit_reached {
            return;
        }
        let walk_member = |PendingMember { edge, data }| {
            let (path, mut child) = (archive_path.join(edge.container, edge.name.as_deref()), Subtree::default());
            let result = data.and_then(|data| {
                if let Location::ZipMember { codec: Some(codec), .. } = edge.location {
                    return self.walk_compressed(codec, &mut &data[..], data.len() as u64, &path, &mut child);
                }
                self.walk_decoded(data.into(), &path, &mut child);
                Ok(())
            });
            result.unwrap_or_else(|error| self.report_error(&path, error, &mut child));
            (edge, child)
        };
        for (edge, child) in batch.into_par_iter().with_max_len(1).map(walk_member).collect::<Vec<_>>() {
            self.attach_child(archive, edge, child);
        }
    }

    /// Walks `bytes` that have no readable format. Children that start at or after `end` belong to the next window.
    fn walk_unstructured(
        &self,
        bytes: &[u8],
        end: usize,
        path: &InnerPath,
        subtree: &mut Subtree<V::Node>,
    ) -> NodeKind {
        if let Format::Unsupported(format_name) = Format::detect(bytes) {
            self.report_error(path, InputError::Unsupported(format_name), subtree);
        } else if let Some(description) = version_control::detect_history_file(bytes) {
            self.report_error(path, InputError::VersionControl(description), subtree);
        }
        // The decisions below depend on the modules in `bytes` alone, not on those of earlier windows.
        let earlier_max_module_size = std::mem::take(&mut subtree.max_module_size);
        let class = unstructured::scan_data(bytes, self.budget, &mut |result| match result {
            _ if subtree.is_module_limit_reached => {}
            Ok(embedded) if embedded.range.start >= end => {}
            Ok(embedded) => self.walk_embedded(embedded, path, subtree),
            Err(error) => self.report_error(path, error, subtree),
        });
        let (kind, is_raw) = match class {
            DataClass::Wrapper => (NodeKind::Other, false),
            DataClass::Binary => (NodeKind::Binary, true),
            DataClass::Text { identified_ranges } => {
                if let Some(description) = version_control::detect_binary_patch(bytes) {
                    self.report_error(path, InputError::VersionControl(description), subtree);
                } else if subtree.max_module_size <= MAX_PROBE_BYTES
                    && opaque::may_contain_encoded_module(bytes, &identified_ranges)
                {
                    self.report_error(path, InputError::Opaque, subtree);
                }
                (NodeKind::Text, subtree.max_module_size == 0)
            }
        };
        subtree.max_module_size = subtree.max_module_size.max(earlier_max_module_size);
        let is_from_string = path.containers.last().is_some_and(|container| container.is_text_encoding());
        if is_raw && bytes.len() >= if is_from_string { MIN_RAW_BYTES } else { 1 } {
            self.visitor.visit_raw(&mut subtree.node, path, &bytes[..end]);
        }
        kind
    }

    fn walk_embedded(&self, embedded: Embedded<'_>, parent_path: &InnerPath, parent: &mut Subtree<V::Node>) {
        let Embedded { container, name, range, bytes, is_damaged } = embedded;
        let mut child = Subtree::default();
        self.walk_decoded(bytes, &parent_path.join(container, name.as_deref()), &mut child);
        self.attach_child(parent, Edge { container, name, location: Location::Embedded(range) }, child);
        if is_damaged {
            self.report_error(parent_path, InputError::Damaged(container), parent);
        }
    }
}

fn read_prefix(source: &mut (impl Read + ?Sized)) -> Result<Vec<u8>, InputError> {
    let mut prefix = Vec::with_capacity(PREFIX_BYTES);
    source.take(PREFIX_BYTES as u64).read_to_end(&mut prefix).map_err(InputError::from_io)?;
    Ok(prefix)
}
