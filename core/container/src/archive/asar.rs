//! Reads Electron's asar archives: four 32-bit lengths, a JSON index, and the concatenated files.

use std::collections::BTreeMap;
use std::io::{Read, Seek};

use serde::Deserialize;

use super::member::Member;
use crate::budget::Budget;
use crate::error::InputError;
use crate::limits::MAX_MEMBERS;
use crate::path::Container;

const PREFIX_BYTES: u64 = 16;
const DAMAGED: InputError = InputError::Damaged(Container::Asar);

/// A directory has `files`. A link, or a file that is stored outside the archive, has no `offset`.
#[derive(Deserialize)]
struct IndexNode {
    #[serde(default)]
    files: BTreeMap<String, IndexNode>,
    offset: Option<String>,
    #[serde(default)]
    size: u64,
}

pub(crate) fn read_members(
    mut file: impl Read + Seek,
    budget: &Budget,
    visit: &mut dyn FnMut(Member),
) -> Result<(), InputError> {
    let prefix = budget.read_range(&mut file, 0, PREFIX_BYTES)?;
    let read_length = |offset: usize| Some(u64::from(u32::from_le_bytes(*prefix.get(offset..)?.first_chunk()?)));
    let (header_length, index_length) = read_length(4).zip(read_length(12)).ok_or(DAMAGED)?;
    let index = budget.read_range(&mut file, PREFIX_BYTES, index_length)?;
    // An entry has up to two JSON objects, one of them for its hashes. Count them before parsing allocates memory.
    if memchr::memchr_iter(b'{', &index).count() > 2 * MAX_MEMBERS {
        return Err(InputError::TooManyMembers);
    }
    let root = serde_json::from_slice(&index).map_err(|_| DAMAGED)?;
    traverse_index(&root, &mut String::new(), &mut |name, node| {
        budget.charge_members(1)?;
        let Some(offset) = &node.offset else { return Ok(()) };
        let offset = offset.parse::<u64>().ok().and_then(|offset| offset.checked_add(8 + header_length));
        let data = offset.ok_or(DAMAGED).and_then(|offset| budget.read_range(&mut file, offset, node.size));
        let is_truncated = data.as_ref().is_ok_and(|data| (data.len() as u64) < node.size);
        visit(Member::new(name.as_bytes(), data));
        if is_truncated {
            visit(Member::new(name.as_bytes(), Err(DAMAGED)));
        }
        Ok(())
    })
}

/// Pre-order traversal. The JSON parser's recursion limit bounds the depth.
fn traverse_index(
    directory: &IndexNode,
    path: &mut String,
    visit: &mut dyn FnMut(&str, &IndexNode) -> Result<(), InputError>,
) -> Result<(), InputError> {
    let parent_length = path.len();
    for (name, node) in &directory.files {
        path.push_str(name);
        visit(path, node)?;
        path.push('/');
        traverse_index(node, path, visit)?;
        path.truncate(parent_length);
    }
    Ok(())
}
