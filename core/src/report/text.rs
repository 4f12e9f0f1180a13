//! Escapes and formats text for the HTML and SVG templates.

use std::fmt::{self, Write};

/// The templates' default escaper. Untrusted text displays literally, in an element or in a quoted attribute.
#[derive(Clone, Copy)]
pub(crate) struct Escaper;

impl askama::filters::Escaper for Escaper {
    fn write_escaped_str<W: Write>(&self, mut output: W, text: &str) -> fmt::Result {
        askama::filters::Html.write_escaped_str(&mut output, &escape_invisible(text))
    }
}

/// Whether `character` is a control, zero-width or bidirectional formatting character, or is not allowed in XML.
pub(super) fn is_invisible(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(character, '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Replaces each invisible character by its Rust escape sequence.
pub(crate) fn escape_invisible(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_invisible(character) { escaped.extend(character.escape_default()) } else { escaped.push(character) }
    }
    escaped
}

/// Formats `time` as in "2026-03-01 09:30:00 UTC".
pub(crate) fn format_time(time: jiff::Timestamp) -> String {
    format!("{time:.0}").replace('T', " ").replace('Z', " UTC")
}

/// Renders `template` with LF line terminators, whichever ones the template file was checked out with.
pub(crate) fn render_template(template: &impl askama::Template) -> String {
    template.render().expect("strings and numbers always format").replace('\r', "")
}
