//! Fuzzes the parsers of relocations and of memory images.

#![no_main]

use wasmtint_core::{Message, SecretKey};
use wasmtint_engine::check::data::check_permutation;
use wasmtint_engine::data::{DataError, LinkedModule, MemoryImage, has_relocations, strip_link_metadata};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let key = SecretKey::from_seed(&[1; 32]);
    let mark = key.sign(&Message::new("customer").unwrap());
    assert!(MemoryImage::from_module(bytes).find_sites(&key.layout_key()).compute_evidence(&mark).log2_e_value < 32.0);
    let _ = check_permutation(bytes, &strip_link_metadata(bytes), &[]);

    let Ok(linked) = LinkedModule::analyze(bytes, &key) else { return };
    match linked.permute_data(&mark) {
        Ok(moved) => assert!(!has_relocations(&moved.module)),
        Err(DataError::CheckFailed(violation)) => {
            panic!("an accepted module has an incorrect permutation: {violation}")
        }
        Err(error) => panic!("a module was rejected for one recipient: {error}"),
    }
});
