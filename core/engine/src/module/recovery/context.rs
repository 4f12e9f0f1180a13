//! Builds the validation context for function bodies from possibly malformed sections, one entry at a time. A malformed
//! entry is replaced by a placeholder, so that later entries keep their indices.

use wasm_encoder::{Encode, SectionId};
use wasmparser::{
    BinaryReader, Element, Encoding, FromReader, FuncToValidate, FunctionBody, Global, MemoryType, RecGroup,
    SectionLimited, Table, TagType, Validator, ValidatorResources,
};

use crate::module::FEATURES;
use crate::module::long_names::reencode_entry;
use crate::module::sections::{Section, create_reader, get_reader_offset};

type Result<T = ()> = wasmparser::Result<T>;

// The implementation limits of web engines.
const MAX_SECTION_ENTRIES: usize = 1_000_000;
const MAX_DATA_SEGMENTS: u32 = 100_000;
/// The first byte of an encoded function type.
const FUNCTION_TYPE_TAG: u8 = 0x60;

/// Describes a section that defines an index space for function bodies.
struct SectionDescriptor {
    id: SectionId,
    name: &'static str,
    /// Reads one entry, and returns the encoding to validate.
    read_entry: fn(&[u8], &mut BinaryReader) -> Result<Vec<u8>>,
    /// Passes the contents of a section to the validator.
    validate_section: fn(&mut Validator, BinaryReader) -> Result,
    /// The encoding of the most common form of entry.
    placeholder_entry: &'static [u8],
}

macro_rules! describe_section {
    ($id:ident, $name:literal, $read_entry:expr, $validate:ident, $placeholder_entry:literal) => {
        SectionDescriptor {
            id: SectionId::$id,
            name: $name,
            read_entry: $read_entry,
            validate_section: |validator, contents| validator.$validate(&SectionLimited::new(contents)?),
            placeholder_entry: $placeholder_entry,
        }
    };
}

macro_rules! entry_reader {
    ($entry_type:ty) => {
        |bytes, reader| copy_entry::<$entry_type>(bytes, reader)
    };
}

const SECTION_DESCRIPTORS: [SectionDescriptor; 8] = [
    describe_section!(Type, "type", entry_reader!(RecGroup), type_section, b"\x60\0\0"),
    describe_section!(Import, "import", read_import_ignoring_names, import_section, b"\0\0\0\0"),
    describe_section!(Function, "function", entry_reader!(u32), function_section, b"\0"),
    describe_section!(Table, "table", entry_reader!(Table), table_section, b"\x70\0\0"),
    describe_section!(Memory, "memory", entry_reader!(MemoryType), memory_section, b"\0\0"),
    describe_section!(Tag, "tag", entry_reader!(TagType), tag_section, b"\0\0"),
    describe_section!(Global, "global", entry_reader!(Global), global_section, b"\x7f\x01\x41\0\x0b"),
    describe_section!(Element, "element", entry_reader!(Element), element_section, b"\x01\0\0"),
];

fn copy_entry<'a, T: FromReader<'a>>(bytes: &[u8], reader: &mut BinaryReader<'a>) -> Result<Vec<u8>> {
    let start = get_reader_offset(reader);
    reader.read::<T>()?;
    Ok(bytes[start..get_reader_offset(reader)].to_vec())
}

fn read_single_byte_entry(_: &[u8], reader: &mut BinaryReader) -> Result<Vec<u8>> {
    Ok(vec![reader.read_u8()?])
}

fn read_import_ignoring_names(bytes: &[u8], reader: &mut BinaryReader) -> Result<Vec<u8>> {
    reencode_entry(bytes, reader, SectionId::Import, |_| b"_".to_vec())
}

/// A validator that has consumed the sections of one core module up to its code section.
pub struct ValidationContext {
    validator: Validator,
    /// The number of entries in the function section.
    pub declared_function_count: usize,
    /// The names of the sections that had an error.
    pub malformed_sections: Vec<&'static str>,
    /// The number of calls to [`Self::next_function`].
    consumed_function_count: usize,
}

impl ValidationContext {
    pub fn new(bytes: &[u8], sections: &[Section]) -> Self {
        let mut context = Self {
            validator: Validator::new_with_features(FEATURES),
            declared_function_count: 0,
            malformed_sections: Vec::new(),
            consumed_function_count: 0,
        };
        context.validator.version(1, Encoding::Module, &(0..0)).expect("a new validator accepts a module header");
        for descriptor in &SECTION_DESCRIPTORS {
            let previous_function_count = context.count_functions();
            if let Some(section) = sections.iter().find(|section| section.has_id(descriptor.id))
                && !context.add_section(descriptor, bytes, section)
                && !section.is_truncated
            {
                context.malformed_sections.push(descriptor.name);
            }
            match descriptor.id {
                SectionId::Function => {
                    context.declared_function_count = (context.count_functions() - previous_function_count) as usize;
                }
                // An extra definition invalidates no body, and substitutes for a section that is missing entirely.
                SectionId::Table | SectionId::Memory | SectionId::Global => {
                    context.add_entry(descriptor, descriptor.placeholder_entry);
                }
                SectionId::Element => {
                    context.add_entry(descriptor, &encode_declarative_segment(previous_function_count));
                }
                _ => {}
            }
        }
        context.validator.data_count_section(MAX_DATA_SEGMENTS, &(0..0)).expect("the count is within the limit");
        context.validator.code_section_start(&(0..0)).expect("the validator is inside a module");
        context
    }

    /// Returns the index and type of the next declared function, or `None` after the last.
    pub(crate) fn next_function(&mut self) -> Option<FuncToValidate<ValidatorResources>> {
        self.consumed_function_count += 1;
        let empty_body = FunctionBody::new(BinaryReader::new(&[], 0));
        let is_declared = self.consumed_function_count <= self.declared_function_count;
        is_declared.then(|| self.validator.code_section_entry(&empty_body).ok())?
    }

    fn count_functions(&self) -> u32 {
        self.validator.types(0).map_or(0, |types| types.function_count())
    }

    /// Adds the entries of `section`, and returns whether it has no error.
    fn add_section(&mut self, descriptor: &SectionDescriptor, bytes: &[u8], section: &Section) -> bool {
        let section_end = section.data.end;
        let mut reader = create_reader(bytes, section.data.clone());
        let encoded_count = reader.read_var_u32().unwrap_or(0) as usize;
        let (entry_count, mut is_valid) = (encoded_count.min(reader.bytes_remaining()).min(MAX_SECTION_ENTRIES), true);
        // If every type index is one byte long, a corrupt continuation bit must not consume the next entry.
        let has_single_byte_entries = entry_count == reader.bytes_remaining() && descriptor.id == SectionId::Function;
        let read_entry = if has_single_byte_entries { read_single_byte_entry } else { descriptor.read_entry };
        for _ in 0..entry_count {
            let entry_offset = get_reader_offset(&reader);
            let entry = if reader.eof() { None } else { read_entry(bytes, &mut reader).ok() };
            if entry.is_none() {
                // Only the type section has a tag byte on which decoding can resynchronize.
                let find_next_type =
                    || (entry_offset + 1..section_end).find(|&offset| bytes[offset] == FUNCTION_TYPE_TAG);
                let next_offset = (descriptor.id == SectionId::Type).then(find_next_type).flatten();
                reader = create_reader(bytes, next_offset.unwrap_or(section_end)..section_end);
            }
            if !entry.is_some_and(|entry| self.add_entry(descriptor, &entry)) {
                is_valid = false;
                if !self.add_entry(descriptor, descriptor.placeholder_entry) {
                    break;
                }
            }
        }
        is_valid && entry_count == encoded_count && reader.eof()
    }

    /// Validates `entry` as a section of one entry, and returns whether it was accepted.
    fn add_entry(&mut self, descriptor: &SectionDescriptor, entry: &[u8]) -> bool {
        let contents = [&[1], entry].concat();
        (descriptor.validate_section)(&mut self.validator, BinaryReader::new_features(&contents, 0, FEATURES)).is_ok()
    }
}

/// Encodes a declarative element segment of all functions, so that `ref.func` validates without the export section.
fn encode_declarative_segment(function_count: u32) -> Vec<u8> {
    let mut segment = b"\x03\0".to_vec();
    (0..function_count).collect::<Vec<_>>().encode(&mut segment);
    segment
}
