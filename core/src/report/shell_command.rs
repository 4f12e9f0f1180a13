//! Builds the command lines that repeat an examination.

use std::fmt;

use super::file_names::get_base_name;
use super::text::is_invisible;

/// A `wasmtint` command line, quoted for a POSIX shell.
#[derive(Clone, PartialEq)]
pub(crate) struct ShellCommand(String);

impl ShellCommand {
    pub fn new(subcommand: &str) -> Self {
        Self(format!("wasmtint {subcommand}"))
    }

    /// Appends the base name of `path`, in a form that cannot be parsed as an option.
    pub fn with_file(self, path: &str) -> Self {
        let base_name = get_base_name(path);
        let prefix = if base_name.starts_with('-') && base_name != "-" { "./" } else { "" };
        Self(format!("{self} {}", quote_argument(&format!("{prefix}{base_name}"))))
    }

    /// Appends `option` once for each of `paths`.
    pub fn with_file_options(self, option: &str, paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        paths.into_iter().fold(self, |command, path| Self(format!("{command} {option}")).with_file(path.as_ref()))
    }

    /// Appends a long `option` with `value`, in a form that cannot be parsed as another option.
    pub fn with_option(self, option: &str, value: &str) -> Self {
        let separator = if value.starts_with('-') { '=' } else { ' ' };
        Self(format!("{self} {option}{separator}{}", quote_argument(value)))
    }
}

impl fmt::Display for ShellCommand {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Quotes `argument` as one shell word. A suspect's file name is untrusted, and the reader pastes it into a shell.
fn quote_argument(argument: &str) -> String {
    let is_safe = |character: char| character.is_ascii_alphanumeric() || "+,-./:@_".contains(character);
    if !argument.is_empty() && argument.chars().all(is_safe) {
        argument.into()
    } else if argument.chars().any(is_invisible) {
        format!("$'{}'", argument.as_bytes().escape_ascii())
    } else {
        format!("'{}'", argument.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn untrusted_arguments_stay_single_words() {
        let command = ShellCommand::new("verify")
            .with_file("leaks/-$(id)'.wasm")
            .with_file_options("-K", ["a\n.pub", "-"])
            .with_option("--message", "--json")
            .with_option("--owner", "");
        let expected = r"wasmtint verify './-$(id)'\''.wasm' -K $'a\n.pub' -K - --message=--json --owner ''";
        assert_eq!(command.to_string(), expected);
    }
}
