//! A named input file, held in memory or read on demand.

use std::io::{self, Read, Seek};

use sha2::{Digest, Sha256};

use super::{ExamineError, FileMetadata};
use crate::input::{SearchItem, search, search_bytes};
use crate::record::ModuleHash;

const MODULE_EXTENSIONS: [&str; 4] = [".wasm", ".wat", ".wasm.gz", ".wasm.br"];

trait SeekableReader: Read + Seek + Send {}

impl<T: Read + Seek + Send> SeekableReader for T {}

enum Source<'a> {
    Bytes(&'a [u8]),
    Reader(Box<dyn SeekableReader + 'a>),
}

/// A named input file of any format, such as a module, a script, an archive or a memory image.
pub struct InputFile<'a> {
    pub(super) file_name: String,
    source: Source<'a>,
    /// Whether the absence of a module or memory image is reported as unread input.
    pub(super) requires_content: bool,
}

impl<'a> InputFile<'a> {
    /// Wraps a file that is in memory. Results refer to it as `file_name`.
    pub fn new(file_name: &str, bytes: &'a [u8]) -> Self {
        Self { file_name: file_name.into(), source: Source::Bytes(bytes), requires_content: true }
    }

    /// Wraps a file that is read on demand, so that an archive is never loaded into memory as a whole.
    pub fn from_reader(file_name: &str, reader: impl Read + Seek + Send + 'a) -> Self {
        Self { file_name: file_name.into(), source: Source::Reader(Box::new(reader)), requires_content: true }
    }

    /// Marks this file as found by a directory traversal. It then has to contain a module only if its extension
    /// indicates one.
    #[must_use]
    pub fn into_directory_entry(self) -> Self {
        Self { requires_content: has_module_extension(&self.file_name), ..self }
    }

    pub(super) fn compute_metadata(&mut self) -> Result<FileMetadata, ExamineError> {
        let (size, sha256) = match &mut self.source {
            Source::Bytes(bytes) => (bytes.len() as u64, ModuleHash::of(bytes)),
            Source::Reader(reader) => {
                compute_size_and_hash(reader).map_err(|error| ExamineError::unreadable(&self.file_name, error))?
            }
        };
        Ok(FileMetadata { name: self.file_name.clone(), size, sha256 })
    }

    /// Unpacks the file and calls `visit` on each item in parallel. The results are in file order.
    pub(super) fn map_items<T: Send>(&mut self, visit: impl Fn(SearchItem<'_>) -> T + Sync) -> Vec<T> {
        match &mut self.source {
            Source::Bytes(bytes) => search_bytes(bytes, visit),
            Source::Reader(reader) => search(reader, visit),
        }
    }
}

pub(super) fn has_module_extension(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    MODULE_EXTENSIONS.iter().any(|extension| path.ends_with(extension))
}

fn compute_size_and_hash(reader: &mut impl SeekableReader) -> io::Result<(u64, ModuleHash)> {
    reader.rewind()?;
    let (mut hasher, mut buffer, mut size) = (Sha256::new(), vec![0; 1 << 16], 0);
    while let length @ 1.. = reader.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
        size += length as u64;
    }
    Ok((size, ModuleHash(hasher.finalize().into())))
}
