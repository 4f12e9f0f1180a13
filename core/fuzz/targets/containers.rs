//! Fuzzes the container search and the package writer. A replaced module must be found again, and no duplicate of the
//! old one may remain.

#![no_main]

use std::io::Cursor;

use wasmtint_core::input::{Content, InputError, SearchItem, find_modules, search, search_bytes};
use wasmtint_core::package::{Package, PackageOutput};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let from_memory = search_bytes(file, summarize_item);
    let from_reader = search(Cursor::new(file), summarize_item);
    // Which member reaches a limit first depends on thread scheduling.
    if ![&from_memory, &from_reader]
        .into_iter()
        .flatten()
        .any(|(_, size)| *size == Err(InputError::DecompressedTooLarge))
    {
        assert_eq!(from_memory, from_reader);
    }
    drop(find_modules(file));
    if let Ok(package) = Package::from_file(file.to_vec()) {
        check_round_trip(&package);
    }
});

fn summarize_item(item: SearchItem<'_>) -> (String, Result<usize, InputError>) {
    let size = match item.content {
        Content::Module(module) => {
            assert!(module.starts_with(b"\0asm"));
            Ok(module.len())
        }
        Content::Raw(bytes) => Ok(bytes.len()),
        Content::Unreadable(error) => Err(error),
    };
    (item.path.to_full_path(""), size)
}

/// Appends a custom section to each valid module. Invalid modules are never marked.
fn check_round_trip(package: &Package) {
    let append_section =
        |module: &[u8]| wasmparser::validate(module).is_ok().then(|| [module, b"\0\x07\x01a'\"\\\n\xff"].concat());
    let replacements: Vec<_> = package.modules().iter().map(|module| append_section(&module.bytes)).collect();
    let Ok(copy) = package.write(&replacements.iter().map(Option::as_deref).collect::<Vec<_>>()) else { return };
    let PackageOutput::File(copy) = copy.output else { panic!("a file became a directory") };
    let copy = Package::from_file(copy).expect("the copy must be a valid package");
    let contains_module = |bytes: &[u8]| copy.modules().iter().any(|module| module.bytes == bytes);
    for (old, new) in package.modules().iter().zip(&replacements) {
        if let Some(new) = new {
            assert!(contains_module(new), "a module was lost");
            assert!(
                !contains_module(&old.bytes) || replacements.contains(&Some(old.bytes.clone())),
                "a duplicate of the old module remains"
            );
        }
    }
}
