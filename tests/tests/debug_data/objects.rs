//! Relocatable objects, compiled from the sample's source with DWARF.

use std::assert_matches;
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use wasmtint_core::{Carrier, EmbedError, EmbedOptions};
use wasmtint_engine::data::strip_link_metadata;
use wasmtint_engine::debug_info::{ConstraintCause, DebugError, DebugMode};
use wasmtint_tests::{create_node_command, get_project_directory, run_command};

use crate::variables::{VariableComparison, compare_variables};
use crate::wasm::{extract_custom_sections, find_custom_section, strip_custom_sections};
use crate::{embed_with_defaults, embed_without_payload, list_constraint_causes, randomize_carriers, try_embed};

const TARGET_FLAG: &str = "--target=wasm32-unknown-unknown";

/// One object file with the sample and the parts of the standard library that it uses. `-Clto` merges them only if
/// rustc also links.
pub static SAMPLE_OBJECT: LazyLock<Vec<u8>> =
    LazyLock::new(|| compile_sample("-g --emit=obj=sample,link -Clto -Ccodegen-units=1"));

/// The linked sample. Its own DWARF has version 5, and that of the standard library has version 4.
pub static SAMPLE_WITH_DWARF_5: LazyLock<Vec<u8>> = LazyLock::new(|| compile_sample("-g -Cdwarf-version=5 -o sample"));

/// Compiles the sample with additional rustc `flags`, which must produce a file called `sample`.
pub fn compile_sample(flags: &str) -> Vec<u8> {
    let output_directory = tempfile::tempdir().unwrap();
    let flags = "--edition=2024 --crate-type=cdylib -Copt-level=2".split(' ').chain(flags.split(' '));
    let source_path = get_project_directory().join("corpus/sample/src/lib.rs");
    run_command(Command::new("rustc").current_dir(&output_directory).arg(TARGET_FLAG).args(flags).arg(source_path));
    fs::read(output_directory.path().join("sample")).unwrap()
}

pub fn link_sample(object: &[u8]) -> Vec<u8> {
    link_with_flags(object, "--export=render --export=scene_count")
}

fn link_with_flags(object: &[u8], flags: &str) -> Vec<u8> {
    let get_library_directory = |target_flags: &[&str]| {
        PathBuf::from(run_command(Command::new("rustc").arg("--print=target-libdir").args(target_flags)).trim_end())
    };
    let paths = fs::read_dir(get_library_directory(&[TARGET_FLAG])).unwrap().map(|entry| entry.unwrap().path());
    let archives: BTreeSet<_> =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "rlib")).collect();
    let output_directory = tempfile::tempdir().unwrap();
    fs::write(output_directory.path().join("in.o"), object).unwrap();
    let flags = format!("-flavor wasm --no-entry {flags} in.o -o out.wasm");
    let mut linker = Command::new(get_library_directory(&[]).join("../bin/rust-lld"));
    run_command(linker.current_dir(&output_directory).args(flags.split(' ')).args(archives));
    fs::read(output_directory.path().join("out.wasm")).unwrap()
}

/// Runs a build of the sample, and returns a digest of each scene that it renders.
pub fn render_scene_digests(module: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, module).unwrap();
    let digests = run_command(create_node_command("tests/behaviour/clients/run.mjs").arg("sample").arg(file.path()));
    assert!(digests.contains("scene 6"), "{digests}");
    digests
}

#[test]
fn marked_object_links_and_behaves_like_the_original() {
    assert!(list_constraint_causes(&SAMPLE_OBJECT).contains(&ConstraintCause::RelocatableObject));
    let marked = embed_without_payload(&SAMPLE_OBJECT);
    assert!(marked.changed_function_count > 10);
    let original = link_sample(&SAMPLE_OBJECT);
    for linked in [link_sample(&marked.module), link_sample(&randomize_carriers(&SAMPLE_OBJECT, &Carrier::DEFAULT))] {
        assert_eq!(render_scene_digests(&original), render_scene_digests(&linked));
        assert!(original != linked && extract_custom_sections(&original) == extract_custom_sections(&linked));
        let expected = VariableComparison { are_values_equal: true, coverage: 1.0 };
        assert_eq!(compare_variables(&original, &linked, &linked), expected);
    }
}

#[test]
fn strip_mode_is_rejected_for_an_object() {
    let options = EmbedOptions { debug: DebugMode::Strip, ..EmbedOptions::default() };
    let error = try_embed(&SAMPLE_OBJECT, &options).unwrap_err();
    assert_matches!(error, EmbedError::Debug(DebugError::StripRelocatableObject));
}

#[test]
fn relocations_of_a_linked_module_are_removed_from_the_copy() {
    let find_linker_sections =
        |module: &[u8]| ["linking", "reloc.CODE"].map(|name| find_custom_section(module, name).is_some());
    for memory_flag in ["", " --import-memory"] {
        let module =
            link_with_flags(&SAMPLE_OBJECT, &format!("--export=render --strip-debug --emit-relocs{memory_flag}"));
        assert_eq!(find_linker_sections(&module), [true, true]);
        assert_eq!(list_constraint_causes(&module), [ConstraintCause::DroppedRelocations]);
        let marked = embed_with_defaults(&module).module;
        assert_eq!(find_linker_sections(&marked), [false, false]);
        assert_eq!(strip_custom_sections(&marked).len(), strip_custom_sections(&strip_link_metadata(&module)).len());
    }
}
