//! Removes the `.bss` segments that wasm-ld writes only because of `--emit-relocs`.
//!
//! wasm-ld sorts them last, so their removal renumbers no segment. Size fields keep their width, so the code keeps its
//! file offsets and the relocations of the other segments stay valid.
//!
//! The segments stay if the checker cannot prove them dead. For linker output that happens with an imported, unshared
//! memory: the segment is then the only initialization, and a start function in its place would shift every code
//! offset in stack traces and source maps.

use std::borrow::Cow;
use std::ops::Range;

use wasm_encoder::SectionId;
use wasmparser::{DataSectionReader, Linking, LinkingSectionReader, Naming, SectionLimited};

use super::relocations::find_link_metadata;
use crate::check::data::check_segment_removal;
use crate::module::Module;
use crate::module::sections::{
    Section, create_reader, decrement_leb128, get_reader_offset, read_sections, read_sized_range, remove_ranges,
};

const DATA_NAMES_SUBSECTION: u8 = 9;

/// Returns the module or component `binary` without its dead `.bss` segments, or unchanged if it has none.
pub(crate) fn remove_bss(binary: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    let candidate = if find_link_metadata(&binary).is_empty() { None } else { build_candidate(&binary) };
    candidate.filter(|candidate| check_segment_removal(&binary, candidate).is_ok()).map_or(binary, Cow::Owned)
}

fn build_candidate(binary: &[u8]) -> Option<Vec<u8>> {
    let mut edits = Edits::default();
    for core_module in Module::parse(binary).ok()?.core_modules {
        edits.add_core_module(binary, &Vec::from_iter(read_sections(binary, core_module)));
    }
    (!edits.removed_ranges.is_empty()).then(|| {
        let mut candidate = binary.to_vec();
        edits.decrements.into_iter().for_each(|(offset, amount)| decrement_leb128(&mut candidate, offset, amount));
        remove_ranges(&mut candidate, edits.removed_ranges);
        candidate
    })
}

#[derive(Default)]
struct Edits {
    removed_ranges: Vec<Range<usize>>,
    /// The file offset of a LEB128 count or size, and the amount to subtract.
    decrements: Vec<(usize, usize)>,
}

impl Edits {
    /// Adds the edits for one core module. Returns `None` if it has no `.bss` segment or no name to remove.
    fn add_core_module(&mut self, binary: &[u8], sections: &[Section<'_>]) -> Option<()> {
        let data = sections.iter().find(|section| section.has_id(SectionId::Data))?;
        let segments = DataSectionReader::new(create_reader(binary, data.contents.clone())).ok()?;
        let segment_names = parse_segment_names(binary, sections.iter().find(|section| section.name == "linking")?)?;
        let is_bss = |name: &&&str| **name == ".bss" || name.starts_with(".bss.");
        let removed_count = segment_names.iter().rev().take_while(is_bss).count();
        // Different counts mean that a tool has rewritten the segments since the link.
        if segment_names.len() != segments.count() as usize {
            return None;
        }
        let retained_count = segment_names.len() - removed_count;
        let first_removed = segments.into_iter().nth(retained_count)?.ok()?;
        self.removed_ranges.push(first_removed.range.start as usize..data.contents.end);
        let counted =
            sections.iter().filter(|section| section.has_id(SectionId::Data) || section.has_id(SectionId::DataCount));
        self.decrements.extend(counted.map(|section| (section.contents.start, removed_count)));

        // Shrinking a name section that precedes the code would shift the code.
        let names = sections.iter().find(|section| section.name == "name" && section.data.start > data.data.start)?;
        self.remove_names(binary, names, retained_count)
    }

    /// Removes the names of the segments from `retained_count` on.
    fn remove_names(&mut self, binary: &[u8], names: &Section<'_>, retained_count: usize) -> Option<()> {
        let mut reader = create_reader(binary, names.data.clone());
        while reader.read_u8().ok()? != DATA_NAMES_SUBSECTION {
            read_sized_range(&mut reader).ok()?;
        }
        let size_offset = get_reader_offset(&reader);
        let subsection = read_sized_range(&mut reader).ok()?;
        let name_map = SectionLimited::<Naming>::new(create_reader(binary, subsection.clone())).ok()?;
        let entries = name_map.into_iter_with_offsets().collect::<Result<Vec<_>, _>>().ok()?;
        let removed = &entries[entries.partition_point(|(_, naming)| (naming.index as usize) < retained_count)..];
        let removed_range = removed.first()?.0 as usize..subsection.end;
        self.decrements.extend([(size_offset, removed_range.len()), (subsection.start, removed.len())]);
        self.removed_ranges.push(removed_range);
        Some(())
    }
}

fn parse_segment_names<'a>(binary: &'a [u8], linking: &Section<'_>) -> Option<Vec<&'a str>> {
    let linking = LinkingSectionReader::new(create_reader(binary, linking.data.clone())).ok()?;
    linking.subsections().map_while(Result::ok).find_map(|subsection| {
        let Linking::SegmentInfo(infos) = subsection else { return None };
        infos.into_iter().map(|info| Some(info.ok()?.name)).collect()
    })
}
