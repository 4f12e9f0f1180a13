//! Detection of version control data, by contents and by path.
//!
//! A repository stores revisions as compressed deltas, so it can contain a module that no scan finds. Each function
//! returns a description of the data for error messages.

use memchr::memmem;

use crate::path::split_components;

/// Magic numbers of files that store revisions.
const MAGICS: [(&[u8], &str); 15] = [
    (b"PACK\0\0\0\x02", "a Git pack file"),
    (b"PACK\0\0\0\x03", "a Git pack file"),
    (b"# v2 git bundle\n", "a Git bundle"),
    (b"# v3 git bundle\n", "a Git bundle"),
    (b"HG10UN", "a Mercurial bundle"),
    (b"HG10GZ", "a Mercurial bundle"),
    (b"HG10BZ", "a Mercurial bundle"),
    (b"HG20\0\0", "a Mercurial bundle"),
    (b"HGS1UN", "a Mercurial bundle"),
    (b"SVN-fs-dump-format-version: ", "a Subversion dump"),
    (b"DELTA\nSVN", "a Subversion revision file"),
    (b"Bazaar pack format 1", "a Bazaar pack file"),
    (b"# Bazaar revision bundle v", "a Bazaar bundle"),
    (b"# Bazaar merge directive format ", "a Bazaar bundle"),
    (b"head\t1.", "an RCS or CVS history file"),
];

/// Names of the metadata directories of working copies.
const DIRECTORY_NAMES: [(&str, &str); 8] = [
    (".git", "a Git repository"),
    (".hg", "a Mercurial repository"),
    (".sl", "a Sapling repository"),
    (".jj", "a Jujutsu repository"),
    (".svn", "a Subversion working copy"),
    (".bzr", "a Bazaar repository"),
    ("_darcs", "a Darcs repository"),
    (".pijul", "a Pijul repository"),
];

/// Offset of the application ID in an SQLite header.
const SQLITE_APPLICATION_ID_OFFSET: usize = 68;

/// Detects a file whose revisions this crate cannot read, whatever its name.
pub(crate) fn detect_history_file(bytes: &[u8]) -> Option<&'static str> {
    if let Some((_, description)) = MAGICS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return Some(description);
    }
    let is_fossil = bytes.starts_with(b"SQLite format 3\0")
        && matches!(bytes.get(SQLITE_APPLICATION_ID_OFFSET..), Some([0x0f, 0x05, 0x51, 0x11 | 0x12, ..]));
    is_fossil.then_some("a Fossil repository")
}

/// Detects a diff that contains a file as zlib data in base85.
pub(crate) fn detect_binary_patch(text: &[u8]) -> Option<&'static str> {
    const MARKER: &[u8] = b"\nGIT binary patch";
    let has_hunk = |offset: usize| {
        let hunk = text[offset + MARKER.len()..].trim_ascii_start();
        hunk.starts_with(b"literal ") || hunk.starts_with(b"delta ")
    };
    memmem::find_iter(text, MARKER).any(has_hunk).then_some("a Git binary patch")
}

/// Detects a loose Git blob from its decompressed `bytes`: `blob`, the size in decimal, NUL and the contents.
pub(crate) fn detect_loose_object(bytes: &[u8]) -> Option<&'static str> {
    let (size, contents) = bytes.strip_prefix(b"blob ")?.split_at(memchr::memchr(0, bytes)? - b"blob ".len());
    (size == (contents.len() - 1).to_string().as_bytes()).then_some("a Git object")
}

/// A repository that was detected from the name of one of its files.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Repository {
    pub(crate) path: String,
    pub(crate) description: &'static str,
}

/// Detects the repository that contains the member `member_name`.
///
/// The last component is not compared with [`DIRECTORY_NAMES`]: the `.git` file of a submodule contains only a path.
pub(crate) fn detect_repository(member_name: &str) -> Option<Repository> {
    let components: Vec<_> = split_components(member_name).collect();
    let (file_name, parents) = components.split_last()?;
    for (index, parent) in parents.iter().enumerate() {
        if let Some((_, description)) = DIRECTORY_NAMES.iter().find(|(name, _)| parent.eq_ignore_ascii_case(name)) {
            return Some(Repository { path: parents[..=index].join("/"), description });
        }
    }
    // Revlogs have no magic number, but every Mercurial store has this one.
    (*file_name == "00changelog.i").then(|| Repository { path: member_name.into(), description: "a Mercurial store" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repository_path_ends_at_the_metadata_directory() {
        let get_path = |member_name| detect_repository(member_name).map(|repository| repository.path);
        assert_eq!(get_path("./sdk/vendor/.git/objects/pack/a.pack").as_deref(), Some("sdk/vendor/.git"));
        assert_eq!(get_path("sdk\\.SVN\\wc.db").as_deref(), Some("sdk/.SVN"));
        assert_eq!(get_path("backup/store/00changelog.i").as_deref(), Some("backup/store/00changelog.i"));
        for member_name in ["", "vendor/.git", ".gitignore", ".github/workflows/ci.yml", "app.git.js/index.js"] {
            assert_eq!(get_path(member_name), None, "{member_name}");
        }
    }

    #[test]
    fn loose_object_must_have_its_declared_size() {
        assert!(detect_loose_object(b"blob 5\0hello").is_some());
        for bytes in [&b"blob 4\0hello"[..], b"blob 5 hello", b"blob \0", b"tree 5\0hello"] {
            assert_eq!(detect_loose_object(bytes), None);
        }
    }

    #[test]
    fn similar_files_are_not_detected() {
        // A Quake archive, an SQLite database of another application, and documentation.
        assert_eq!(detect_history_file(b"PACK\x0c\0\0\0\x40\0\0\0"), None);
        assert_eq!(detect_history_file(&[&b"SQLite format 3\0"[..], &[0; 84]].concat()), None);
        assert_eq!(detect_binary_patch(b"Unsupported:\nGIT binary patch sections\n"), None);
    }
}
