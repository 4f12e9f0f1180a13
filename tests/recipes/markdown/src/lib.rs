//! Turns Markdown into HTML.

use pulldown_cmark::{Options, Parser, html};
use wasm_bindgen::prelude::wasm_bindgen;

/// The HTML for `markdown`, with every extension on.
#[wasm_bindgen]
pub fn to_html(markdown: &str) -> String {
    let mut page = String::new();
    html::push_html(&mut page, Parser::new_ext(markdown, Options::all()));
    page
}

/// The parser's events, one on each line.
#[wasm_bindgen]
pub fn events(markdown: &str) -> String {
    Parser::new_ext(markdown, Options::all()).map(|event| format!("{event:?}\n")).collect()
}
