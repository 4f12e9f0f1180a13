//! File carving: finds modules, compressed streams and zip members by magic number at any offset of binary data, such
//! as an executable, a disk image or a damaged archive.

use std::ops::Range;

use memchr::memmem;

use crate::archive::zip::LocalHeader;
use crate::budget::Budget;
use crate::compression::decoder::decompress_prefix;
use crate::edge::Embedded;
use crate::error::InputError;
use crate::format::{Codec, Format, WASM_MAGIC};
use crate::path::Container;
use crate::wasm::extent::ModuleExtent;

#[derive(Clone, Copy)]
enum CarvedFormat {
    Module,
    Stream(Codec),
    ZipMember,
}

/// The next occurrence of one magic number.
#[derive(Clone, Copy)]
struct MagicMatch {
    offset: usize,
    format: CarvedFormat,
    magic: &'static [u8],
}

pub(super) struct Carver<'a> {
    bytes: &'a [u8],
    offset: usize,
    /// One entry for each magic number that has not been exhausted.
    matches: Vec<MagicMatch>,
    excluded_ranges: &'a [Range<usize>],
    budget: &'a Budget,
}

impl<'a> Carver<'a> {
    /// Finds the modules in the data of `module`, or after its end.
    pub(super) fn for_nested_modules(module: &'a [u8], budget: &'a Budget) -> Self {
        // The core modules of a component are analyzed as part of it.
        let component = ModuleExtent::measure(module).filter(|extent| extent.is_component);
        let offset = component.map_or(1, |extent| extent.resolve_length(module.len()));
        Self::new(module, offset, [(CarvedFormat::Module, WASM_MAGIC)], &[], budget)
    }

    /// Finds everything in `bytes` that starts outside the sorted `excluded_ranges`.
    pub(super) fn for_all_formats(bytes: &'a [u8], excluded_ranges: &'a [Range<usize>], budget: &'a Budget) -> Self {
        let streams = Codec::MAGICS.map(|(codec, magic)| (CarvedFormat::Stream(codec), magic));
        let others = [(CarvedFormat::Module, WASM_MAGIC), (CarvedFormat::ZipMember, LocalHeader::MAGIC)];
        Self::new(bytes, 0, streams.into_iter().chain(others), excluded_ranges, budget)
    }

    fn new(
        bytes: &'a [u8],
        offset: usize,
        magics: impl IntoIterator<Item = (CarvedFormat, &'static [u8])>,
        excluded_ranges: &'a [Range<usize>],
        budget: &'a Budget,
    ) -> Self {
        let find_first = |(format, magic)| Some(MagicMatch { offset: memmem::find(bytes, magic)?, format, magic });
        Self { bytes, offset, matches: magics.into_iter().filter_map(find_first).collect(), excluded_ranges, budget }
    }

    fn find_next_match(&mut self) -> Option<MagicMatch> {
        let (rest, offset) = (self.bytes.get(self.offset..)?, self.offset);
        self.matches.retain_mut(|entry| {
            entry.offset >= offset
                || memmem::find(rest, entry.magic).map(|distance| entry.offset = offset + distance).is_some()
        });
        self.matches.iter().copied().min_by_key(|entry| entry.offset)
    }

    fn carve_at(&self, start: usize, format: CarvedFormat) -> Result<Option<Embedded<'a>>, InputError> {
        let rest = &self.bytes[start..];
        match format {
            CarvedFormat::Module => {
                let Some(extent) = ModuleExtent::measure(rest) else { return Ok(None) };
                let length = extent.resolve_length(rest.len());
                self.budget.charge_bytes(length as u64)?;
                Ok(extent.has_content.then(|| Embedded::new(Container::Binary, start..start + length, &rest[..length])))
            }
            CarvedFormat::Stream(codec) => self.carve_stream(start, codec),
            CarvedFormat::ZipMember => {
                let Some(header) = LocalHeader::parse(rest).filter(LocalHeader::is_plausible) else { return Ok(None) };
                // The data of an uncompressed member is found by its own magic number.
                let Some(codec) = header.get_codec()? else { return Ok(None) };
                let name = Some(String::from_utf8_lossy(header.name).into_owned());
                let stream = self.carve_stream(start + header.length, codec)?;
                Ok(stream.map(|stream| Embedded { container: Container::Zip, name, ..stream }))
            }
        }
    }

    fn carve_stream(&self, start: usize, codec: Codec) -> Result<Option<Embedded<'a>>, InputError> {
        let output = decompress_prefix(codec, &self.bytes[start..], self.budget)?;
        // A short magic number also occurs by chance, and as a constant in every program that reads the format.
        if output.bytes.is_empty() || output.is_damaged && Format::detect(&output.bytes) == Format::Unknown {
            self.budget.charge_bytes(output.consumed_length as u64)?;
            return Ok(None);
        }
        let stream = Embedded::new(codec.to_container(), start..start + output.consumed_length, output.bytes);
        Ok(Some(Embedded { is_damaged: output.is_damaged, ..stream }))
    }
}

impl<'a> Iterator for Carver<'a> {
    type Item = Result<Embedded<'a>, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let MagicMatch { offset: start, format, .. } = self.find_next_match()?;
            self.offset = start + 1;
            let passed_count = self.excluded_ranges.partition_point(|range| range.end <= start);
            self.excluded_ranges = &self.excluded_ranges[passed_count..];
            if self.excluded_ranges.first().is_some_and(|range| range.contains(&start)) {
                continue;
            }
            match self.carve_at(start, format) {
                Ok(None) => {}
                Ok(Some(carved)) => {
                    // A truncated module extends to the end of the input, but complete modules may follow its header.
                    let reaches_end = carved.container == Container::Binary && carved.range.end == self.bytes.len();
                    if !reaches_end
                        || ModuleExtent::measure(&carved.bytes)
                            .is_some_and(|extent| !extent.is_truncated || extent.is_component)
                    {
                        self.offset = carved.range.end.max(self.offset);
                    }
                    return Some(Ok(carved));
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}
