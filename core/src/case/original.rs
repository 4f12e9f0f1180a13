//! Decides which form of an original a case may disclose.
//!
//! An original without a linked module is disclosed unchanged. Otherwise the case gets only the modules whose hashes
//! the receipts record, with each linked module redacted, since an audit accepts no other module as the original.

use std::borrow::Cow;

use wasmtint_engine::data::has_relocations;

use super::directory_archive::pack_directory;
use super::error::CaseError;
use crate::contents::Contents;
use crate::input::{Content, search_bytes};
use crate::package::{Entry, EntryKind};
use crate::record::{ModuleHash, Receipt};
use crate::redact::redact_linked_module;

/// An original as a member of a case.
pub(super) struct DisclosedOriginal<'a> {
    /// The value for the manifest's `originals`. That of a directory ends with `/`.
    pub file_name: String,
    pub bytes: Cow<'a, [u8]>,
    pub is_redacted: bool,
}

/// Returns the form of `contents` to disclose for `receipts`, or `None` if they record a linked module only in its
/// unredacted form, or no single module at all.
pub(super) fn disclose_original<'a>(
    file_name: &str,
    contents: &'a Contents,
    receipts: &[&Receipt],
) -> Result<Option<DisclosedOriginal<'a>>, CaseError> {
    let pack = |entries: &[Entry]| pack_directory(entries).map_err(|_| CaseError::TooLarge);
    let modules = extract_modules(contents);
    if !modules.iter().any(|module| has_relocations(module)) {
        let (file_name, bytes) = match contents {
            Contents::File(bytes) => (file_name.into(), bytes.into()),
            Contents::Directory(entries) => (format!("{file_name}/"), pack(entries)?.into()),
        };
        return Ok(Some(DisclosedOriginal { file_name, bytes, is_redacted: false }));
    }
    let mut modules = select_recorded_modules(modules, receipts);
    let stem = file_name.trim_end_matches(".wasm");
    let (file_name, bytes) = match modules.len() {
        0 => return Ok(None),
        1 => (format!("{stem}.redacted.wasm"), modules.remove(0)),
        _ => {
            let to_entry = |(module, number)| Entry {
                path: format!("module-{number}.wasm"),
                mode: 0,
                kind: EntryKind::File(module),
            };
            (format!("{stem}.redacted.zip"), pack(&Vec::from_iter(modules.into_iter().zip(1..).map(to_entry)))?)
        }
    };
    Ok(Some(DisclosedOriginal { file_name, bytes: bytes.into(), is_redacted: true }))
}

/// Returns the distinct modules of `contents`, in whatever container or encoding they are.
fn extract_modules(contents: &Contents) -> Vec<Vec<u8>> {
    let files: Vec<&Vec<u8>> = match contents {
        Contents::File(bytes) => vec![bytes],
        Contents::Directory(entries) => (entries.iter())
            .filter_map(|entry| if let EntryKind::File(bytes) = &entry.kind { Some(bytes) } else { None })
            .collect(),
    };
    let search_file = |file: &Vec<u8>| {
        search_bytes(
            file,
            |found| if let Content::Module(module) = found.content { Some(module.to_vec()) } else { None },
        )
    };
    let mut modules: Vec<Vec<u8>> = files.into_iter().flat_map(search_file).flatten().collect();
    modules.sort_unstable();
    modules.dedup();
    modules
}

/// Redacts the linked modules, and keeps the modules that every receipt records.
fn select_recorded_modules(modules: Vec<Vec<u8>>, receipts: &[&Receipt]) -> Vec<Vec<u8>> {
    let is_recorded = |module: &Vec<u8>| {
        let hash = ModuleHash::of(module);
        receipts.iter().all(|receipt| receipt.has_original_hash(hash))
    };
    let mut selected = Vec::new();
    for module in modules {
        if !has_relocations(&module) {
            selected.extend(Some(module).filter(is_recorded));
        } else if let Some(redacted) = redact_linked_module(&module).filter(is_recorded) {
            selected.push(redacted);
        } else if is_recorded(&module) {
            // Without this marked module, the others would make the suspect look unrelated to the original.
            return Vec::new();
        }
    }
    selected
}
