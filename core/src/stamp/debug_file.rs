//! Handles a package that ships a module with its separate DWARF file, as `emcc -gseparate-dwarf` writes them.
//!
//! The debug file repeats the module's code. Left unchanged it would be an unmarked duplicate, and marked independently
//! its DWARF would no longer describe the module. So it receives the module's marked sections.

use std::collections::HashMap;

use wasm_encoder::SectionId;
use wasmtint_engine::data::strip_link_metadata;
use wasmtint_engine::module::sections::read_sections_recursively;

use super::release::ModuleRef;
use crate::{is_component, read_external_debug_path};

const HEADER_BYTES: usize = 8;

/// Returns, for each module, the index of the module that its `external_debug_info` section refers to.
pub(super) fn resolve_debug_files(modules: &[ModuleRef<'_>]) -> Vec<Option<usize>> {
    let index_by_path: HashMap<String, usize> = (modules.iter().enumerate())
        .flat_map(|(index, module)| module.paths.iter().map(move |path| (normalize_path(path), index)))
        .collect();
    let resolve = |(module_index, module): (usize, &ModuleRef<'_>)| {
        let url = read_external_debug_path(module.binary)?;
        // An absolute URL refers to where the package is deployed, so its last segment is tried as a sibling.
        let relative_paths = [&url[..], url.rsplit('/').next()?];
        (module.paths.iter())
            .flat_map(|path| relative_paths.map(|relative_path| normalize_path(&format!("{path}/../{relative_path}"))))
            .filter_map(|path| index_by_path.get(&path).copied())
            .find(|&index| index != module_index)
    };
    modules.iter().enumerate().map(resolve).collect()
}

/// Resolves `.` and `..`, and treats an archive as a directory.
fn normalize_path(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split(['/', '!']) {
        match segment {
            "" | "." => {}
            ".." if segments.last().is_some_and(|&last| last != "..") => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}

/// Returns whether `debug_file` has the code section of `module`, or none.
pub(super) fn mirrors_code(debug_file: &[u8], module: &[u8]) -> bool {
    let get_code = |binary| index_sections(binary).get(&(SectionId::Code as u8, "")).map(|section| section.data);
    !is_component(debug_file)
        && !is_component(module)
        && get_code(debug_file).is_none_or(|code| get_code(module) == Some(code))
}

/// Replaces each section that `debug_file` shares with `original` by its version in `marked`.
pub(super) fn copy_marked_sections(debug_file: &[u8], original: &[u8], marked: &[u8]) -> Vec<u8> {
    let (original_sections, marked_sections) = (index_sections(original), index_sections(marked));
    let mut output = debug_file[..HEADER_BYTES.min(debug_file.len())].to_vec();
    for section in read_sections_recursively(debug_file) {
        let (key, data) = ((section.id, section.name), &debug_file[section.data.clone()]);
        let is_shared = original_sections.get(&key).is_some_and(|original| original.data == data);
        output.extend(match marked_sections.get(&key) {
            Some(marked) if is_shared && marked.data != data => marked.encoded,
            _ => &debug_file[section.full_range()],
        });
    }
    strip_link_metadata(&output).into_owned()
}

struct SectionBytes<'a> {
    /// With the ID, size and name.
    encoded: &'a [u8],
    data: &'a [u8],
}

/// Indexes the sections of `binary` by ID and custom section name.
fn index_sections(binary: &[u8]) -> HashMap<(u8, &str), SectionBytes<'_>> {
    (read_sections_recursively(binary).into_iter())
        .map(|section| {
            let bytes = SectionBytes { encoded: &binary[section.full_range()], data: &binary[section.data.clone()] };
            ((section.id, section.name), bytes)
        })
        .collect()
}
