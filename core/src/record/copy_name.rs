//! Maps recipient IDs to portable, collision-free file names.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use wasmtint_engine::format::key::tagged_hash;

use crate::Message;

const MAX_SLUG_BYTES: usize = 64;

/// Returns the file name of the copy for `recipient`, without an extension. It depends only on `recipient`.
///
/// The stem consists of lowercase ASCII letters, digits and hyphens. If it differs from the ID, a hash suffix keeps it
/// unique.
pub(crate) fn build_file_stem(recipient: &Message) -> String {
    let id = recipient.as_str();
    let folded = id.nfkd().filter(|&character| !is_combining_mark(character)).collect::<String>().to_ascii_lowercase();
    let words = folded.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-");
    slug.truncate(MAX_SLUG_BYTES);
    if slug == id && !is_windows_device(id) && !id.is_empty() {
        return slug;
    }
    // No slug contains "--", so a stem with a suffix cannot equal one without.
    let suffix = const_hex::encode(&tagged_hash("file-name", &[id.as_bytes()])[..8]);
    format!("{}--{suffix}", if slug.is_empty() { "copy" } else { slug.trim_end_matches('-') })
}

fn is_windows_device(stem: &str) -> bool {
    matches!(stem, "con" | "prn" | "aux" | "nul")
        || matches!(stem.as_bytes(), [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9'])
}
