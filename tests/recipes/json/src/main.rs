//! Prints each argument as sorted, indented JSON, or says what is wrong with it.

fn main() {
    for text in std::env::args().skip(1) {
        match serde_json::from_str::<serde_json::Value>(&text) {
            Ok(value) => println!("{value:#}\n{value:?}"),
            Err(error) => println!("{error} ({:?})", error.classify()),
        }
    }
}
