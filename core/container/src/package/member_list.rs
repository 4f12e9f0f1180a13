//! Checks the member names of an archive or directory for path traversal and for signature files.

use std::collections::HashMap;

use super::error::PackageError;
use crate::archive::Link;
use crate::path::split_components;

/// The number of symbolic links that Linux follows in one path.
const MAX_FOLLOWED_LINKS: usize = 40;

/// Linux's `PATH_MAX`.
const MAX_PATH_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct MemberList {
    /// Pairs of a member name and a path that must resolve inside the root: that name, or the target of a hard link.
    paths: Vec<(String, String)>,
    /// The target of each symbolic link. Keys are lower-case, because some file systems are case-insensitive.
    symlinks: HashMap<String, String>,
}

impl MemberList {
    pub(super) fn add_member(&mut self, name: String, link: Option<Link>) {
        self.paths.push((name.clone(), name.clone()));
        match link {
            Some(Link::Symbolic(target)) => {
                self.symlinks.insert(to_symlink_key(&split_components(&name).collect::<Vec<_>>()), target);
            }
            Some(Link::Hard(target)) => self.paths.push((name, target)),
            None => {}
        }
    }

    /// Fails if the archive at `archive_path` must not be rewritten.
    pub(super) fn check_members(&self, archive_path: &str) -> Result<(), PackageError> {
        if let Some((member, _)) = self.paths.iter().find(|(_, path)| !self.is_contained(path)) {
            return Err(PackageError::PathTraversal { path: archive_path.into(), member: member.clone() });
        }
        match self.paths.iter().find(|(name, _)| is_signature_file(name)) {
            Some((name, _)) => Err(PackageError::Signed { path: archive_path.into(), signature: name.clone() }),
            None => Ok(()),
        }
    }

    fn is_contained(&self, path: &str) -> bool {
        // A member below a symbolic link is extracted to a different path than its name, as is a link that it creates.
        let has_symlink_ancestor = || {
            let components: Vec<_> = split_components(path).collect();
            (1..components.len()).any(|length| self.symlinks.contains_key(&to_symlink_key(&components[..length])))
        };
        !split_components(path).any(|component| component == "..")
            && self.resolve_path(path, &mut Vec::new(), &mut 0)
            && (self.symlinks.is_empty() || !has_symlink_ancestor())
    }

    /// Resolves `path` relative to `resolved`, following symbolic links. Returns whether it stays inside the root.
    fn resolve_path<'a>(&'a self, path: &'a str, resolved: &mut Vec<&'a str>, followed_count: &mut usize) -> bool {
        let has_drive = matches!(path.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
        if path.starts_with(['/', '\\']) || has_drive || path.contains('\0') || path.len() > MAX_PATH_BYTES {
            return false;
        }
        split_components(path).all(|component| {
            if component == ".." {
                return resolved.pop().is_some();
            }
            resolved.push(component);
            if self.symlinks.is_empty() {
                return true;
            }
            let Some(target) = self.symlinks.get(&to_symlink_key(resolved)) else { return true };
            resolved.pop();
            *followed_count += 1;
            *followed_count <= MAX_FOLLOWED_LINKS && self.resolve_path(target, resolved, followed_count)
        })
    }
}

fn to_symlink_key(components: &[&str]) -> String {
    components.join("/").to_lowercase()
}

/// Whether `name` is the signature of a jar, an apk, a browser extension, or a NuGet, Python, Windows or Apple package.
fn is_signature_file(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    match split_components(&name).collect::<Vec<_>>()[..] {
        ["meta-inf", file] => [".sf", ".rsa", ".dsa", ".ec", ".sig"].iter().any(|extension| file.ends_with(extension)),
        [".signature.p7s" | "appxsignature.p7x"]
        | ["_metadata", "verified_contents.json"]
        | ["package", "services", "digital-signature", _, ..]
        | [.., "_codesignature", _] => true,
        [directory, "record.jws" | "record.p7s"] => directory.ends_with(".dist-info"),
        _ => false,
    }
}
