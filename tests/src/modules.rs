//! The real modules that `corpus/modules.tsv` lists, and our own sample.

use std::fs;
use std::path::PathBuf;

use crate::get_project_directory;

/// The name, package and file of each module.
fn read_manifest() -> impl Iterator<Item = [&'static str; 3]> {
    include_str!("../../corpus/modules.tsv").lines().skip(1).map(|line| {
        let mut fields = line.split('\t');
        [(); 3].map(|()| fields.next().expect("each line has a name, a package and a file"))
    })
}

/// The names of the corpus modules, smallest first.
pub fn list_corpus_names() -> Vec<&'static str> {
    read_manifest().map(|[name, ..]| name).collect()
}

/// The path of the corpus module `name`.
pub fn get_corpus_path(name: &str) -> PathBuf {
    let [_, package, file] = read_manifest()
        .find(|[listed, ..]| *listed == name)
        .unwrap_or_else(|| panic!("corpus/modules.tsv lists no module {name:?}"));
    get_project_directory().join("corpus/node_modules").join(package).join(file)
}

/// The bytes of the corpus module `name`.
pub fn read_corpus_module(name: &str) -> Vec<u8> {
    let path = get_corpus_path(name);
    fs::read(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}. Run tests/setup", path.display()))
}

/// The sample program that is embedded in `wasmtint demo`.
pub fn read_sample() -> Vec<u8> {
    fs::read(get_project_directory().join("cli/assets/sample.wasm")).expect("the sample is in the checkout")
}

/// Reads the file `name` if it contains a dot, and otherwise the corpus module `name`.
pub fn read_named_module(name: &str) -> Vec<u8> {
    if name.contains('.') {
        fs::read(name).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    } else {
        read_corpus_module(name)
    }
}
