//! A data mark is detected in any file that contains its bytes, and in no other.

use std::collections::BTreeMap;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasmtint_engine::data::{LinkedModule, MemoryImage, PermutedModule};
use wasmtint_tests::{create_message, create_test_key, read_corpus_module, run_wasm_merge, run_wasm_opt};

pub const LINKED_SAMPLE: &[u8] = include_bytes!("../../../cli/assets/sample-linked.wasm");

fn permute_sample(key_seed: u8, recipient: &str) -> PermutedModule {
    let key = create_test_key(key_seed);
    LinkedModule::analyze(LINKED_SAMPLE, &key).unwrap().permute_data(&key.sign(&create_message(recipient))).unwrap()
}

fn measure_evidence(image: &MemoryImage<'_>, recipient: &str) -> f64 {
    image
        .find_sites(&create_test_key(1).layout_key())
        .compute_evidence(&create_test_key(1).sign(&create_message(recipient)))
        .log2_e_value
}

fn generate_random_bytes(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    ChaCha8Rng::seed_from_u64(length as u64).fill_bytes(&mut bytes);
    bytes
}

#[test]
fn the_mark_survives_tools_corruption_and_embedding_in_other_files() {
    let copy = permute_sample(1, "a");
    let module = &copy.module;
    let mut undecodable = module.clone();
    undecodable[300..3000].fill(0xff);
    let embedded =
        [&generate_random_bytes(1 << 20)[..], module, &[0; 5000], module, &generate_random_bytes(99)].concat();
    let xor_masked: Vec<u8> = embedded.iter().map(|byte| byte ^ 0xa7).collect();
    for (case, image) in [
        ("packed", MemoryImage::from_module(&run_wasm_opt(module, &["--memory-packing"]))),
        ("merged", MemoryImage::from_module(&run_wasm_merge(&read_corpus_module("png"), module))),
        ("undecodable", MemoryImage::from_module(&undecodable)),
        ("truncated", MemoryImage::from_module(&module[..module.len() - 100])),
        ("embedded twice", MemoryImage::from_bytes(&embedded)),
        ("XOR-masked", MemoryImage::from_bytes(xor_masked)),
    ] {
        let bits = measure_evidence(&image, "a");
        assert!((bits - copy.evidence_bits).abs() < 8.0, "{case}: {bits} of {}", copy.evidence_bits);
    }
}

#[test]
fn two_copies_in_one_file_are_both_detected() {
    let [first, second] = ["a", "b"].map(|recipient| permute_sample(1, recipient));
    let image = MemoryImage::from_bytes([&first.module[..], &second.module].concat());
    assert!(measure_evidence(&image, "a") > first.evidence_bits - 8.0);
    assert!(measure_evidence(&image, "b") > second.evidence_bits - 8.0);
    assert!(measure_evidence(&image, "c") < 0.0);
}

#[test]
fn data_without_a_mark_of_the_key_has_an_e_value_of_one() {
    let periodic_tables: Vec<u8> = generate_random_bytes(40_000).chunks(20).flat_map(|row| row.repeat(30)).collect();
    for bytes in [
        LINKED_SAMPLE.to_vec(),
        permute_sample(2, "a").module,
        read_corpus_module("sqlite"),
        periodic_tables,
        Vec::new(),
    ] {
        let images = [MemoryImage::from_module(&bytes), MemoryImage::from_bytes(&bytes)];
        assert_eq!(images.map(|image| measure_evidence(&image, "a")), [0.0; 2]);
    }
}

/// The bound is tight only for few sites, so this uses the shortest prefix of a copy that has a high-scoring segment.
#[test]
fn the_false_positive_rate_is_within_its_bound() {
    const TRIAL_COUNT: usize = 4000;
    let (key, copy) = (create_test_key(1), permute_sample(1, "a").module);
    let find_prefix_sites = |length: usize| MemoryImage::from_bytes(&copy[..length]).find_sites(&key.layout_key());
    let min_length = Vec::from_iter(0..copy.len()).partition_point(|&length| find_prefix_sites(length).is_empty());
    let sites = find_prefix_sites(min_length);
    assert!(sites.compute_evidence(&key.sign(&create_message("a"))).log2_e_value > 16.0);
    let null_bits: Vec<f64> = (0..TRIAL_COUNT)
        .map(|recipient| sites.compute_evidence(&key.sign(&create_message(&recipient.to_string()))).log2_e_value)
        .collect();
    for threshold in 1..=12 {
        let count = null_bits.iter().filter(|&&bits| bits >= f64::from(threshold)).count();
        assert!(count <= TRIAL_COUNT.div_ceil(1 << threshold), "{count} marks reached {threshold} bits");
    }
}

/// `vector.bin` is the data of two copies of the sample. It is frozen, because stored marks must stay detectable.
#[test]
fn the_frozen_vector_has_its_stored_evidence() {
    let expected: BTreeMap<String, f64> = serde_json::from_str(include_str!("vector.json")).unwrap();
    assert_eq!(expected.len(), 3);
    for (recipient, expected_bits) in expected {
        let bits = measure_evidence(&MemoryImage::from_bytes(&include_bytes!("vector.bin")[..]), &recipient);
        assert_eq!(format!("{bits:.3}"), format!("{expected_bits:.3}"), "{recipient}");
    }
}
