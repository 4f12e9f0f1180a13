//! Derives the file names that a report or a case discloses.

const MAX_SANITIZED_LENGTH: usize = 100;

/// Returns the last component of `path`. A report goes to third parties, who must not see the examiner's directories.
pub(crate) fn get_base_name(path: &str) -> &str {
    if path.starts_with("env://") {
        return path;
    }
    path.rsplit(std::path::is_separator).find(|component| !component.is_empty()).unwrap_or_default()
}

/// Returns `file_name` with only the characters that every file system and shell accepts. Its extension is retained.
///
/// The member paths of stored cases depend on this function.
pub(crate) fn sanitize_file_name(file_name: &str) -> String {
    let is_portable = |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
    let replaced = file_name.replace(|character| !is_portable(character), "_");
    let suffix = replaced[replaced.len().saturating_sub(MAX_SANITIZED_LENGTH)..].trim_matches(['.', '-']);
    if suffix.is_empty() { "file".into() } else { suffix.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base_name_omits_directories_and_trailing_separators() {
        let paths = ["/home/anna/leak.wasm", "releases/2.1/", "env://KEYS/OWNER", "-"];
        assert_eq!(paths.map(get_base_name), ["leak.wasm", "2.1", "env://KEYS/OWNER", "-"]);
    }

    #[test]
    fn sanitized_name_is_portable_and_keeps_its_extension() {
        assert_eq!(["../a b/é.wasm", "..", "-rf"].map(sanitize_file_name), ["_a_b__.wasm", "file", "rf"]);
        assert_eq!(sanitize_file_name(&("x".repeat(200) + ".wasm")), "x".repeat(95) + ".wasm");
    }
}
