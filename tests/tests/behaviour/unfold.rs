//! The legacy scripts write `(try (do ...) (catch ...))`, which the `wast` crate reads only in its flat form.

use wast::lexer::Lexer;

/// The construct that an unclosed parenthesis started.
#[derive(PartialEq)]
enum Construct {
    Try,
    /// A `try` that `delegate` has ended.
    Delegated,
    Clause,
    Other,
}

pub fn unfold_try(text: &str) -> String {
    let lexer = Lexer::new(text);
    let mut tokens = lexer.iter(0).map(|token| token.unwrap().src(text));
    let (mut flat, mut open) = (String::new(), Vec::new());
    while let Some(token) = tokens.next() {
        match token {
            "(" => {
                let keyword = tokens.next().unwrap();
                let kind = match (keyword, open.last_mut()) {
                    ("try", _) => Construct::Try,
                    ("do" | "catch" | "catch_all", Some(Construct::Try)) => Construct::Clause,
                    ("delegate", Some(parent @ Construct::Try)) => {
                        *parent = Construct::Delegated;
                        Construct::Clause
                    }
                    _ => Construct::Other,
                };
                flat.push(if kind == Construct::Other { '(' } else { ' ' });
                flat.push_str(if keyword == "do" { "" } else { keyword });
                open.push(kind);
            }
            ")" => flat.push_str(match open.pop().unwrap() {
                Construct::Try => " end ",
                Construct::Delegated | Construct::Clause => " ",
                Construct::Other => ")",
            }),
            _ => flat.push_str(token),
        }
    }
    flat
}
