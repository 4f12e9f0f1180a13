//! Decodes a module into raw sections and function bodies, and re-encodes it, for edits that change their sizes.

use std::borrow::Cow;

use wasm_encoder::{CodeSection, Component, Encode, RawSection, SectionId};
use wasmparser::BinaryReader;

use super::sections::{
    COMPONENT_SECTION_ID, CORE_MODULE_SECTION_ID, create_reader, is_component, read_sections, read_sized_range,
};

/// A core module whose sections and function bodies can be replaced.
pub struct EditableModule<'a> {
    /// The ID and contents of each section. The code section's contents are ignored, and encoded from `bodies`.
    pub sections: Vec<(u8, Cow<'a, [u8]>)>,
    pub bodies: Vec<Cow<'a, [u8]>>,
}

impl<'a> EditableModule<'a> {
    pub fn parse(core_module: &'a [u8]) -> wasmparser::Result<Self> {
        let mut module = Self { sections: Vec::new(), bodies: Vec::new() };
        for section in read_sections(core_module, 0..core_module.len()) {
            if section.has_id(SectionId::Code) {
                let mut reader = create_reader(core_module, section.data);
                for _ in 0..reader.read_var_u32()? {
                    module.bodies.push(core_module[read_sized_range(&mut reader)?].into());
                }
            }
            module.sections.push((section.id, core_module[section.contents].into()));
        }
        Ok(module)
    }

    /// Returns the contents of the first section with `section_id`.
    pub fn find_section(&self, section_id: SectionId) -> Option<&[u8]> {
        self.sections.iter().find(|(id, _)| *id == section_id as u8).map(|(_, contents)| &**contents)
    }

    /// Removes the custom sections whose names `should_remove` accepts.
    pub fn remove_custom_sections(&mut self, should_remove: impl Fn(&str) -> bool) {
        self.sections.retain(|(id, contents)| {
            *id != SectionId::Custom as u8
                || !BinaryReader::new(contents, 0).read_unlimited_string().is_ok_and(&should_remove)
        });
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut module = wasm_encoder::Module::new();
        for (id, data) in &self.sections {
            if *id == SectionId::Code as u8 {
                let mut code = CodeSection::new();
                for body in &self.bodies {
                    code.raw(body);
                }
                module.section(&code);
            } else {
                module.section(&RawSection { id: *id, data });
            }
        }
        module.finish()
    }
}

/// Replaces each core module in the valid module or component `bytes` with the result of `transform`. The custom
/// sections of components are dropped.
pub fn map_core_modules<E>(bytes: &[u8], mut transform: impl FnMut(&[u8]) -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
    if !is_component(bytes) {
        return transform(bytes);
    }
    let append_section = |component: &mut Vec<u8>, id: u8, contents: &[u8]| {
        component.push(id);
        contents.encode(component);
    };
    let begin_component = |byte_range| (Component::HEADER.to_vec(), read_sections(bytes, byte_range));
    let ((mut output, mut remaining_sections), mut parent_stack) = (begin_component(0..bytes.len()), Vec::new());
    loop {
        match remaining_sections.next() {
            Some(section) if section.has_id(SectionId::Custom) => {}
            Some(section) if section.id == CORE_MODULE_SECTION_ID => {
                append_section(&mut output, section.id, &transform(&bytes[section.data])?);
            }
            Some(section) if section.id == COMPONENT_SECTION_ID => {
                parent_stack.push((output, remaining_sections));
                (output, remaining_sections) = begin_component(section.data);
            }
            Some(section) => append_section(&mut output, section.id, &bytes[section.data]),
            None => {
                let Some((mut parent_output, parent_sections)) = parent_stack.pop() else { return Ok(output) };
                append_section(&mut parent_output, COMPONENT_SECTION_ID, &output);
                (output, remaining_sections) = (parent_output, parent_sections);
            }
        }
    }
}
