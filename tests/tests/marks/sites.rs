//! The frozen site IDs of the format 2 channels, and a regression hash of the embedder's output, which is not frozen.

use std::fs;

use wasmtint_core::record::ModuleHash;
use wasmtint_engine::format::SiteStatus;
use wasmtint_engine::module::Module;
use wasmtint_engine::scan::ModuleSites;
use wasmtint_tests::{embed_message, get_project_directory, read_corpus_module};

#[test]
fn format_2_site_ids_and_hazard_classes_match_the_vector() {
    let vector_directory = get_project_directory().join("tests/vectors/format-2");
    let module = wat::parse_file(vector_directory.join("sites.wat")).unwrap();
    let sites = ModuleSites::new(&Module::parse(&module).unwrap()).unwrap();
    let lines = sites.site_slices().into_iter().flatten().map(|site| {
        let bit = if site.status == SiteStatus::Erased { "-".into() } else { u8::from(site.bit).to_string() };
        let (channel, hazard_class) = (site.channel as u8, site.hazards.class());
        format!("{:016x} {} {} {bit} {channel} {hazard_class}\n", site.id, site.function_index, site.cost)
    });
    assert_eq!(lines.collect::<String>(), fs::read_to_string(vector_directory.join("sites.txt")).unwrap());
}

/// A refactoring must not change this hash. Update it after retuning the embedder.
#[test]
fn embedder_output_matches_the_regression_hash() {
    let hash = ModuleHash::of(&embed_message(&read_corpus_module("gofmt"), 1, "customer").module);
    assert_eq!(hash.to_string(), "a1a3065a5a46adff3b1cc9a72a6b8efd032ecf9987879b84c77603e1cfc4d101");
}
