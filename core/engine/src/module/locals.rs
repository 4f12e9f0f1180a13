//! Parses the local declarations at the start of a function body.

use std::ops::Range;

use wasmparser::{BinaryReader, ValType};

use super::{FEATURES, Function};

/// One local declaration: consecutive locals of the same type.
pub struct LocalGroup {
    pub indices: Range<u32>,
    pub value_type: ValType,
    /// The byte range of the encoded type in the body.
    pub type_range: Range<usize>,
}

/// Calls `visit` for each declaration. `reader` must be at the start of a body, and ends at its first instruction.
#[inline]
pub(crate) fn read_local_groups(
    reader: &mut BinaryReader,
    parameter_count: u32,
    mut visit: impl FnMut(LocalGroup),
) -> wasmparser::Result<()> {
    let mut next_index = parameter_count;
    for _ in 0..reader.read_var_u32()? {
        let indices = next_index..next_index.saturating_add(reader.read_var_u32()?);
        let type_offset = reader.current_position();
        next_index = indices.end;
        visit(LocalGroup { indices, value_type: reader.read()?, type_range: type_offset..reader.current_position() });
    }
    Ok(())
}

/// The local declarations of one function body.
pub struct LocalDeclarations {
    pub groups: Vec<LocalGroup>,
    /// The byte range of the groups in the body, without the group count. The first instruction follows it.
    pub byte_range: Range<usize>,
    /// The indices of the declared locals, which follow those of the parameters.
    pub indices: Range<u32>,
}

impl LocalDeclarations {
    pub fn parse(function: &Function, body: &[u8]) -> wasmparser::Result<Self> {
        let parameter_count = function.parameter_types().len() as u32;
        let (mut reader, mut groups) = (BinaryReader::new_features(body, 0, FEATURES), Vec::new());
        read_local_groups(&mut reader, parameter_count, |group| groups.push(group))?;
        let count_width = 1 + body.iter().take_while(|&&byte| byte >= 0x80).count();
        let indices = parameter_count..groups.last().map_or(parameter_count, |last| last.indices.end);
        Ok(Self { groups, byte_range: count_width..reader.current_position(), indices })
    }

    /// Returns the group that declares `local`, or `None` for a parameter or an undeclared index.
    pub fn find_group(&self, local: u32) -> Option<&LocalGroup> {
        let group = self.groups.get(self.groups.partition_point(|group| group.indices.end <= local))?;
        group.indices.contains(&local).then_some(group)
    }
}
