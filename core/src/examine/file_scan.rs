//! Runs a detector on every module and every range of raw bytes in a suspect file.
//!
//! The scan salvages damaged modules, records unreadable input, and assigns each item an equal Bonferroni weight, so
//! that the false-positive bound applies to the file as a whole. It also decides whether the file contains a module or
//! a memory image at all, which a "not found" verdict requires.

use std::collections::HashMap;

use wasmtint_engine::module::{Module, ModuleError};

use super::input_file::has_module_extension;
use super::{ContentId, ExamineError, InputFile, UnreadInput, formatting};
use crate::input::{Container, Content, InnerPath, InputError, SearchItem, decode_utf8, has_media_magic};

/// A smaller module has no capacity for a mark. Scripts embed such modules, often invalid, for feature detection.
const MIN_MARKABLE_MODULE_BYTES: usize = 256;
/// The size of a linear memory is a multiple of this.
const WASM_PAGE_BYTES: usize = 1 << 16;

/// The input of a detector.
#[derive(Clone, Copy)]
pub(super) enum ScanInput<'a> {
    /// A parsed module whose function bodies have not been validated.
    Module(&'a Module<'a>),
    RawBytes(&'a [u8]),
}

/// The output of a detector.
pub(super) struct ScanOutput<T> {
    pub result: T,
    /// Whether the input could contain a mark, and so counts as a hypothesis in the Bonferroni correction.
    pub has_sites: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ScanError {
    /// The suspect module is invalid. The scan continues with the other items.
    #[error(transparent)]
    InvalidSuspect(#[from] ModuleError),
    /// An original is invalid. The scan is aborted.
    #[error(transparent)]
    InvalidOriginal(#[from] ExamineError),
}

/// A module or a range of raw bytes, with the detector's result.
pub(super) struct ScannedItem<T> {
    pub path: String,
    /// `path` for display, with the module number if several modules have that path.
    pub label: String,
    pub id: ContentId,
    pub size: usize,
    /// Whether this is a damaged module in which no function could be decoded.
    pub is_undecodable: bool,
    /// The Bonferroni weight. The weights of a file's items sum to 1.
    pub weight: f64,
    pub result: T,
}

impl<T> ScannedItem<T> {
    fn new(path: String, id: ContentId, size: usize, result: T) -> Self {
        Self { path, label: String::new(), id, size, is_undecodable: false, weight: 1.0, result }
    }
}

/// The result of scanning one file.
pub(super) struct FileScan<T> {
    /// The items that have sites. If there are none, a memory image without sites represents the file.
    pub items: Vec<ScannedItem<T>>,
    pub module_count: usize,
    /// Whether the file contains a memory image, or a decodable module other than a feature-detection probe.
    pub has_module_or_memory: bool,
    pub unread: Vec<UnreadInput>,
    pub remarks: Vec<String>,
}

/// The result for one search item, before the items of the file are considered together.
enum ItemResult<T> {
    Module { size: usize, result: T, damage: Option<ModuleDamage>, is_probe: bool },
    RawBytes { size: usize, output: ScanOutput<T>, is_memory_image: bool },
    Unreadable(String),
    Ignored,
}

struct ModuleDamage {
    description: String,
    is_undecodable: bool,
    /// Whether any code or data was lost, which excludes damage such as trailing bytes.
    may_hide_mark: bool,
}

impl<T: Send> FileScan<T> {
    /// Calls `detect` on each item of `file`. If it rejects a module, it is called again on the salvaged module.
    pub fn scan(
        file: &mut InputFile<'_>,
        detect: impl Fn(ScanInput<'_>) -> Result<ScanOutput<T>, ScanError> + Sync,
    ) -> Result<Self, ExamineError> {
        let (file_name, requires_content) = (file.file_name.clone(), file.requires_content);
        let scan_item = |SearchItem { path: inner_path, content }: SearchItem<'_>| {
            let path = inner_path.to_full_path(&file_name);
            let is_explicit = requires_content && inner_path.members.is_empty();
            let result = match content {
                Content::Module(bytes) => scan_module(bytes, &inner_path, &detect),
                Content::Raw(bytes) => detect(ScanInput::RawBytes(bytes)).map(|output| ItemResult::RawBytes {
                    size: bytes.len(),
                    output,
                    is_memory_image: is_memory_image(bytes, is_explicit),
                }),
                // Many text files other than WAT start with a parenthesis and a keyword.
                Content::Unreadable(InputError::Syntax(_)) if !is_explicit && !has_module_extension(&path) => {
                    Ok(ItemResult::Ignored)
                }
                Content::Unreadable(error) => Ok(ItemResult::Unreadable(error.to_string())),
            };
            match result {
                Ok(result) => Ok((path, result)),
                Err(ScanError::InvalidSuspect(error)) => Ok((path, ItemResult::Unreadable(error.to_string()))),
                Err(ScanError::InvalidOriginal(error)) => Err(error),
            }
        };
        Ok(Self::from_item_results(file.map_items(scan_item).into_iter().collect::<Result<_, _>>()?, file))
    }

    /// Like [`Self::scan`], but ignores raw bytes.
    pub fn scan_modules(
        file: &mut InputFile<'_>,
        detect: impl Fn(&Module<'_>) -> Result<T, ScanError> + Sync,
    ) -> Result<Self, ExamineError> {
        let FileScan { items, module_count, has_module_or_memory, unread, remarks } =
            FileScan::scan(file, |input| match input {
                ScanInput::Module(module) => Ok(ScanOutput { result: Some(detect(module)?), has_sites: true }),
                ScanInput::RawBytes(_) => Ok(ScanOutput { result: None, has_sites: false }),
            })?;
        let items = items.into_iter().filter_map(|item| {
            let ScannedItem { path, label, id, size, is_undecodable, weight, result } = item;
            Some(ScannedItem { path, label, id, size, is_undecodable, weight, result: result? })
        });
        Ok(Self { items: items.collect(), module_count, has_module_or_memory, unread, remarks })
    }

    fn from_item_results(results: Vec<(String, ItemResult<T>)>, file: &InputFile<'_>) -> Self {
        let mut scan = Self {
            items: Vec::new(),
            module_count: 0,
            has_module_or_memory: false,
            unread: Vec::new(),
            remarks: Vec::new(),
        };
        // The number of modules and read errors at each path.
        let mut entry_counts = HashMap::<String, usize>::new();
        for (path, result) in &results {
            if matches!(result, ItemResult::Module { .. } | ItemResult::Unreadable(_)) {
                *entry_counts.entry(path.clone()).or_default() += 1;
            }
        }
        let is_empty_file = results.is_empty();
        let mut memory_without_sites = None;
        for (path, result) in results {
            match result {
                ItemResult::Module { size, result, damage, is_probe } => {
                    let is_undecodable = damage.as_ref().is_some_and(|damage| damage.is_undecodable);
                    let is_markable = size >= MIN_MARKABLE_MODULE_BYTES;
                    let is_whole_file = entry_counts[&path] == 1
                        && (has_module_extension(&path) || (file.requires_content && path == file.file_name));
                    match damage {
                        Some(damage) if damage.may_hide_mark && (is_markable || is_whole_file) => {
                            scan.unread.push(UnreadInput::new(&path, damage.description));
                        }
                        Some(damage) if is_markable => scan.remarks.push(format!("{path}: {}", damage.description)),
                        _ => {}
                    }
                    scan.module_count += 1;
                    scan.has_module_or_memory |= !is_probe && !is_undecodable;
                    let item = ScannedItem::new(path, ContentId::Module(scan.module_count), size, result);
                    scan.items.push(ScannedItem { is_undecodable, ..item });
                }
                ItemResult::RawBytes { size, output, is_memory_image } => {
                    if has_module_extension(&path) && !entry_counts.contains_key(&path) {
                        entry_counts.insert(path.clone(), 1);
                        scan.unread.push(UnreadInput::new(&path, InputError::NoModule));
                    }
                    let item = ScannedItem::new(path, ContentId::RawBytes, size, output.result);
                    if output.has_sites {
                        scan.has_module_or_memory = true;
                        scan.items.push(item);
                    } else if is_memory_image {
                        memory_without_sites.get_or_insert(item);
                    }
                }
                ItemResult::Unreadable(reason) => scan.unread.push(UnreadInput::new(path, reason)),
                ItemResult::Ignored => {}
            }
        }
        if !scan.has_module_or_memory {
            // A verdict on a probe would be mistaken for a verdict on the module that the script loads.
            scan.items.retain(|item| item.size >= MIN_MARKABLE_MODULE_BYTES);
            scan.has_module_or_memory = memory_without_sites.is_some();
            if file.requires_content && scan.unread.is_empty() {
                match memory_without_sites {
                    Some(item) => scan.items.push(item),
                    None if is_empty_file => scan.unread.push(UnreadInput::new(&file.file_name, InputError::Empty)),
                    None => scan.unread.push(UnreadInput::new(&file.file_name, InputError::NoModule)),
                }
            }
        }
        scan.assign_labels_and_weights();
        scan
    }

    fn assign_labels_and_weights(&mut self) {
        let weight = 1.0 / self.items.len() as f64;
        let mut module_counts = HashMap::<String, usize>::new();
        for item in self.items.iter().filter(|item| item.id.is_module()) {
            *module_counts.entry(item.path.clone()).or_default() += 1;
        }
        for item in &mut self.items {
            let path = formatting::display_file_name(&item.path);
            item.weight = weight;
            item.label = match item.id {
                ContentId::Module(number) if module_counts[&item.path] > 1 => {
                    format!("{path} (module {number} of {})", self.module_count)
                }
                _ => path.into(),
            };
        }
    }

    /// Converts the scan of a file that has no usable item into an error.
    pub fn into_error(self, file_name: &str) -> ExamineError {
        match self.unread.first() {
            Some(UnreadInput { path, unread: reason }) => ExamineError::unreadable(path, reason),
            None => ExamineError::unreadable(file_name, InputError::NoModule),
        }
    }
}

/// Whether `bytes` count as a memory image even if they have no sites. A dump has no signature, so this accepts binary
/// data that is a whole number of pages, or that the user named explicitly, such as a core dump or `wasm2c` executable.
fn is_memory_image(bytes: &[u8], is_explicit: bool) -> bool {
    (is_explicit || bytes.len().is_multiple_of(WASM_PAGE_BYTES))
        && !has_media_magic(bytes)
        && !decode_utf8(bytes).is_ok_and(|text| !text.contains('\0'))
}

fn scan_module<T>(
    bytes: &[u8],
    path: &InnerPath,
    detect: impl Fn(ScanInput<'_>) -> Result<ScanOutput<T>, ScanError>,
) -> Result<ItemResult<T>, ScanError> {
    let size = bytes.len();
    let is_embedded = path.containers.iter().any(|layer| layer.is_text_encoding() || *layer == Container::Binary);
    let is_probe = is_embedded && size < MIN_MARKABLE_MODULE_BYTES;
    let error =
        match Module::parse(bytes).map_err(ScanError::from).and_then(|module| detect(ScanInput::Module(&module))) {
            Err(ScanError::InvalidSuspect(error)) => error,
            output => return Ok(ItemResult::Module { size, result: output?.result, damage: None, is_probe }),
        };
    let (module, damage) = Module::parse_with_recovery(bytes)?;
    let is_undecodable = damage.recovered_function_count == 0;
    let description = if is_undecodable { error.to_string() } else { damage.to_string() };
    let damage = Some(ModuleDamage { description, is_undecodable, may_hide_mark: !damage.is_complete() });
    Ok(ItemResult::Module { size, result: detect(ScanInput::Module(&module))?.result, damage, is_probe })
}
