//! Paths through nested containers.

use std::fmt;

use serde::Serialize;

/// Member names are truncated to this length, because every search result stores its path.
const MAX_STORED_NAME_BYTES: usize = 1024;

/// An archive format, compression format or encoding that encloses a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Container {
    /// The WebAssembly text format.
    Text,
    /// gzip compression.
    Gzip,
    /// Brotli compression.
    Brotli,
    /// zlib compression.
    Zlib,
    /// Raw DEFLATE compression, with no header.
    Deflate,
    /// Zstandard compression.
    Zstd,
    /// xz compression.
    Xz,
    /// A tar archive.
    Tar,
    /// A zip archive, or a format derived from zip.
    Zip,
    /// An Electron archive.
    Asar,
    /// A web archive.
    Warc,
    /// Base64 inside a script, an HTML document or any other text.
    Base64,
    /// A string of hexadecimal digits.
    Hex,
    /// An array literal with one number per byte.
    Numbers,
    /// A JavaScript string literal with one character per byte.
    ByteString,
    /// Text encoded as UTF-16.
    Utf16,
    /// Any other file that contains the bytes verbatim at some offset.
    Binary,
}

impl Container {
    /// Whether this container is a binary-to-text encoding.
    pub fn is_text_encoding(self) -> bool {
        matches!(self, Self::Base64 | Self::Hex | Self::Numbers | Self::ByteString)
    }
}

impl fmt::Display for Container {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Text => "WebAssembly text",
            Self::Gzip => "gzip",
            Self::Brotli => "brotli",
            Self::Zlib => "zlib",
            Self::Deflate => "deflate",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Tar => "tar",
            Self::Zip => "zip",
            Self::Asar => "asar",
            Self::Warc => "WARC",
            Self::Base64 => "base64",
            Self::Hex => "hexadecimal digits",
            Self::Numbers => "an array of numbers",
            Self::ByteString => "a JavaScript string",
            Self::Utf16 => "UTF-16 text",
            Self::Binary => "a binary file",
        })
    }
}

/// The path from a file to an item nested in it. Both lists are empty for the file itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InnerPath {
    /// The names of the enclosing archive members, outermost first. They are untrusted input.
    pub members: Vec<String>,
    /// The enclosing containers, outermost first.
    pub containers: Vec<Container>,
}

impl InnerPath {
    /// Returns the path prefixed with `file_name`, as in `leak.zip!sdk.tgz!package/app.wasm`.
    pub fn to_full_path(&self, file_name: &str) -> String {
        self.members.iter().fold(file_name.to_owned(), |path, member| path + "!" + member)
    }

    /// Returns the member names alone, as in `sdk.tgz!package/app.wasm`.
    pub(crate) fn to_member_path(&self) -> String {
        self.members.join("!")
    }

    pub(crate) fn join(&self, container: Container, member_name: Option<&str>) -> Self {
        let mut child = self.clone();
        child.containers.push(container);
        child.members.extend(member_name.map(|name| name[..name.floor_char_boundary(MAX_STORED_NAME_BYTES)].into()));
        child
    }

    pub(crate) fn starts_with(&self, ancestor: &Self) -> bool {
        self.members.starts_with(&ancestor.members) && self.containers.starts_with(&ancestor.containers)
    }
}

/// Returns the member path of `member_name` in the archive at `archive_path`, which is empty for the outermost archive.
pub(crate) fn join_member_path(archive_path: &str, member_name: &str) -> String {
    if archive_path.is_empty() { member_name.into() } else { format!("{archive_path}!{member_name}") }
}

/// Splits a member name into components. A backslash is a separator too, as on Windows.
pub(crate) fn split_components(member_name: &str) -> impl Iterator<Item = &str> {
    member_name.split(['/', '\\']).filter(|component| !matches!(*component, "" | "."))
}
