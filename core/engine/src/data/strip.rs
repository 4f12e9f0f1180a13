//! Removes link metadata: the `linking` and `reloc.*` sections, with which a recipient could erase the data mark.

use std::borrow::Cow;

use super::bss::remove_bss;
use super::relocations::find_link_metadata;
use crate::module::sections::remove_ranges;

/// Returns whether `module` has a `linking` or `reloc.*` section.
pub fn has_relocations(module: &[u8]) -> bool {
    !find_link_metadata(module).is_empty()
}

/// Returns `module` without what `--emit-relocs` added: the `linking` and `reloc.*` sections and dead `.bss` segments.
pub fn strip_link_metadata(module: &[u8]) -> Cow<'_, [u8]> {
    let mut stripped = remove_bss(module.into());
    if has_relocations(&stripped) {
        remove_link_metadata(stripped.to_mut());
    }
    stripped
}

pub(super) fn remove_link_metadata(module: &mut Vec<u8>) {
    remove_ranges(module, find_link_metadata(module));
}
