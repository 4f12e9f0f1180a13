//! Marks modules as toolchains emit them, and verifies on the output that their debug information is still valid.
//!
//! As a negative control, the same assertions must fail for a module that is marked without its debug information.

mod components;
mod dwarf;
mod local_names;
mod modes;
mod objects;
mod recovery;
mod sections;
mod variables;
mod wasm;

use wasmtint_core::{Carrier, EmbedError, EmbedOptions, MarkedModule, Suspect, embed};
use wasmtint_engine::debug_info::{ConstraintCause, DebugMode, collect_constraints};
use wasmtint_engine::embed::randomize_sites;
use wasmtint_engine::module::Module;
use wasmtint_tests::{create_message, create_test_key};

fn try_embed(module: &[u8], options: &EmbedOptions) -> Result<MarkedModule, EmbedError> {
    embed(module, &create_test_key(1), &create_message("customer"), options)
}

/// Embeds a message, and asserts that the mark verifies and that the message is extracted from the output.
#[track_caller]
fn embed_with_options(module: &[u8], options: &EmbedOptions) -> MarkedModule {
    let marked = try_embed(module, options).unwrap();
    let suspect = Suspect::read(&marked.module).unwrap();
    assert!(suspect.verify(&marked.mark).is_found());
    assert_eq!(suspect.extract(&create_test_key(1)).message, Some(create_message("customer")));
    marked
}

#[track_caller]
fn embed_with_defaults(module: &[u8]) -> MarkedModule {
    embed_with_options(module, &EmbedOptions::default())
}

/// For modules whose debug constraints leave too few sites for a payload.
#[track_caller]
fn embed_without_payload(module: &[u8]) -> MarkedModule {
    let options = EmbedOptions { payload: false, max_growth_percent: Some(10.0), ..EmbedOptions::default() };
    let marked = try_embed(module, &options).unwrap();
    assert!(Suspect::read(&marked.module).unwrap().verify(&marked.mark).is_found());
    marked
}

/// Returns a copy whose mark uses every site that the mode `debug` allows.
#[track_caller]
fn embed_in_all_sites(module: &[u8], debug: DebugMode, debug_file: Option<&[u8]>) -> Vec<u8> {
    let options = EmbedOptions {
        debug,
        external_debug_info: debug_file.map(<[u8]>::to_vec),
        payload: false,
        min_evidence: 0.0,
        max_growth_percent: Some(100.0),
        ..EmbedOptions::default()
    };
    let marked = try_embed(module, &options).unwrap();
    assert!(marked.changed_function_count > 0, "no function changed");
    marked.module
}

/// Gives every site of `carriers` a random bit, which changes far more code than a mark does.
#[track_caller]
fn randomize_carriers(module: &[u8], carriers: &[Carrier]) -> Vec<u8> {
    let randomized = randomize_sites(module, carriers, 1).unwrap().module;
    assert!(randomized != module, "no byte changed");
    randomized
}

/// Returns the causes of the debug constraints on `module` in the default mode.
fn list_constraint_causes(module: &[u8]) -> Vec<ConstraintCause> {
    collect_constraints(&Module::parse(module).unwrap(), DebugMode::Keep, None).unwrap().causes()
}
