//! The input of stamping: a bare module, or a package that contains modules.

use wasmtint_engine::format::ModuleHash;

use super::error::StampError;
use crate::contents::Contents;
use crate::input::{is_text_format, read_plain_module};
use crate::package::{ContentVisitor, Entry, EntryKind, Package, PackageError, PackageOutput};

pub(super) const WASM_MAGIC: &[u8] = b"\0asm";

/// A module or a package to issue copies of.
pub struct Release {
    file_name: String,
    source: ReleaseSource,
}

enum ReleaseSource {
    Module(Vec<u8>),
    /// Unpacking is deferred until the secrets to search for are known. The function pointer keeps the archive code out
    /// of programs that mark only bare modules.
    Package(Contents, fn(Contents, ContentVisitor<'_>) -> Result<Box<dyn ModuleContainer>, PackageError>),
}

impl Release {
    /// Wraps a module or component in the binary format. `file_name` is the default label, and may be empty.
    pub fn module(file_name: &str, binary: Vec<u8>) -> Self {
        Self { file_name: file_name.into(), source: ReleaseSource::Module(binary) }
    }

    /// Wraps a module in either format, a script, an archive or a directory. Copies have the same form, except that a
    /// module in the text format yields binaries.
    ///
    /// # Errors
    ///
    /// Returns an error if `contents` is in the text format and does not assemble. [`Stamper`](super::Stamper) reports
    /// the errors of a package.
    pub fn read(file_name: &str, contents: Contents) -> Result<Self, StampError> {
        let source = match contents {
            Contents::File(binary) if binary.starts_with(WASM_MAGIC) => ReleaseSource::Module(binary),
            Contents::File(text) if is_text_format(&text) => {
                ReleaseSource::Module(read_plain_module(text).map_err(PackageError::from)?.into_owned())
            }
            contents => ReleaseSource::Package(contents, open_package),
        };
        Ok(Self { file_name: file_name.into(), source })
    }

    /// Returns the binary, or `None` for a package.
    pub fn as_module(&self) -> Option<&[u8]> {
        match &self.source {
            ReleaseSource::Module(binary) => Some(binary),
            ReleaseSource::Package(..) => None,
        }
    }

    pub(super) fn file_name(&self) -> &str {
        &self.file_name
    }

    /// Unpacks the release, and passes every file and decoded stream to `visit`.
    pub(super) fn unpack(self, visit: ContentVisitor<'_>) -> Result<UnpackedRelease, StampError> {
        match self.source {
            ReleaseSource::Module(binary) => {
                visit("", &binary);
                Ok(UnpackedRelease::Module(binary))
            }
            ReleaseSource::Package(contents, open) => {
                let extension = contents.as_file().map_or_else(String::new, |_| extract_extension(&self.file_name));
                Ok(UnpackedRelease::Package { package: open(contents, visit)?, extension })
            }
        }
    }
}

pub(super) enum UnpackedRelease {
    Module(Vec<u8>),
    Package {
        package: Box<dyn ModuleContainer>,
        /// The file extension of each copy, with its dot. It is empty for a directory.
        extension: String,
    },
}

impl UnpackedRelease {
    /// Computes the hash that copy marks sign.
    pub fn compute_hash(&self) -> ModuleHash {
        match self {
            Self::Module(binary) => ModuleHash::of(binary),
            Self::Package { package, .. } => package.hash(),
        }
    }

    pub fn version(&self) -> Option<&str> {
        match self {
            Self::Module(_) => None,
            Self::Package { package, .. } => package.version(),
        }
    }

    pub fn list_modules(&self) -> Vec<ModuleRef<'_>> {
        match self {
            Self::Module(binary) => vec![ModuleRef { paths: &[], binary }],
            Self::Package { package, .. } => package.list_modules(),
        }
    }
}

/// Returns the extension of `file_name`, such as `.tgz`, or `.wasm.br` if the last one denotes compression.
pub(super) fn extract_extension(file_name: &str) -> String {
    let is_extension = |suffix: &&str| {
        suffix.len() <= 8
            && suffix.starts_with(|character: char| character.is_ascii_alphabetic())
            && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    let file_name = file_name.to_ascii_lowercase();
    let Some((_, suffixes)) = file_name.split_once('.') else { return String::new() };
    let mut extensions = suffixes.rsplit('.').take_while(is_extension);
    match (extensions.next(), extensions.next()) {
        (Some(outer @ ("gz" | "br" | "zst" | "xz")), Some(inner)) => format!(".{inner}.{outer}"),
        (Some(extension), _) => format!(".{extension}"),
        (None, _) => String::new(),
    }
}

#[derive(Clone, Copy)]
pub(super) struct ModuleRef<'a> {
    /// Every member path at which the module occurs. A bare module has none.
    pub paths: &'a [String],
    pub binary: &'a [u8],
}

/// A copy of a release with the marked modules in it.
pub(super) struct AssembledCopy {
    pub contents: Contents,
    pub hash: ModuleHash,
    pub changed_file_hashes: Vec<ModuleHash>,
}

/// The interface of [`Package`], as a trait object so that the archive code is linked only with [`Release::read`].
pub(super) trait ModuleContainer: Send + Sync {
    fn hash(&self) -> ModuleHash;
    fn version(&self) -> Option<&str>;
    fn list_modules(&self) -> Vec<ModuleRef<'_>>;
    /// Lists the scripts that may contain a module in a custom encoding.
    fn list_opaque_scripts(&self) -> Vec<&str>;
    fn check_writable(&self, module_index: usize) -> Result<(), PackageError>;
    /// Repacks the package. `None` leaves the module with that index unchanged.
    fn assemble(&self, marked_modules: &[Option<&[u8]>]) -> Result<AssembledCopy, PackageError>;
}

fn open_package(contents: Contents, visit: ContentVisitor<'_>) -> Result<Box<dyn ModuleContainer>, PackageError> {
    Ok(Box::new(match contents {
        Contents::File(bytes) => Package::from_file_with_visitor(bytes, visit)?,
        Contents::Directory(entries) => Package::from_directory_with_visitor(entries, visit)?,
    }))
}

impl ModuleContainer for Package {
    fn hash(&self) -> ModuleHash {
        ModuleHash(self.sha256())
    }

    fn version(&self) -> Option<&str> {
        Package::version(self)
    }

    fn list_modules(&self) -> Vec<ModuleRef<'_>> {
        self.modules().iter().map(|module| ModuleRef { paths: &module.paths, binary: &module.bytes }).collect()
    }

    fn list_opaque_scripts(&self) -> Vec<&str> {
        self.opaque_scripts().iter().map(|(path, _)| path.as_str()).collect()
    }

    fn check_writable(&self, module_index: usize) -> Result<(), PackageError> {
        Package::check_writable(self, module_index)
    }

    fn assemble(&self, marked_modules: &[Option<&[u8]>]) -> Result<AssembledCopy, PackageError> {
        let copy = self.write(marked_modules)?;
        let to_entry = |(entry, new_bytes): (&Entry, Option<Vec<u8>>)| Entry {
            path: entry.path.clone(),
            mode: entry.mode,
            kind: new_bytes.map_or_else(|| entry.kind.clone(), EntryKind::File),
        };
        let contents = match copy.output {
            PackageOutput::File(bytes) => Contents::File(bytes),
            PackageOutput::Directory(entries) => Contents::Directory(entries.into_iter().map(to_entry).collect()),
        };
        let changed_file_hashes = copy.changed_files.into_iter().map(|(_, hash)| ModuleHash(hash)).collect();
        Ok(AssembledCopy { contents, hash: ModuleHash(copy.sha256), changed_file_hashes })
    }
}
