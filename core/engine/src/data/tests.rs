//! Compares the embedder's output with that of the test linker, and checks which inputs it rejects.

use std::assert_matches;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasm_encoder::{CustomSection, Section};

use super::test_linker::{Program, Reference, Symbol};
use super::*;
use crate::format::{Mark, Message, SecretKey};

const LINKED_SAMPLE: &[u8] = include_bytes!("../../../../cli/assets/sample-linked.wasm");

fn create_key(seed: u8) -> SecretKey {
    SecretKey::from_seed(&[seed; 32])
}

fn sign_mark(key_seed: u8, recipient: &str) -> Mark {
    create_key(key_seed).sign(&Message::new(recipient).unwrap())
}

fn permute_module(module: &[u8], key_seed: u8) -> PermutedModule {
    LinkedModule::analyze(module, &create_key(key_seed)).unwrap().permute_data(&sign_mark(key_seed, "a")).unwrap()
}

/// Permutes the data, asserts that the result equals a link in the same order, and returns each object's shift.
fn permute_and_relink(program: &Program) -> Vec<i64> {
    let permuted = permute_module(&program.link_original(), 1);
    assert!(permuted.evidence_bits >= 64.0, "{}", permuted.evidence_bits);
    let addresses = program.compute_addresses(&program.original_order());
    let get_shift = |&address: &u64| {
        let placement = permuted.placements.iter().rfind(|placement| placement.from <= address).unwrap();
        placement.to.wrapping_sub(placement.from) as i64
    };
    let shifts: Vec<i64> = addresses.iter().map(get_shift).collect();
    let mut order = program.original_order();
    order.sort_by_key(|&index| addresses[index].wrapping_add_signed(shifts[index]));
    assert!(permuted.module == program.link_copy(&order));
    shifts
}

fn count_nonzero(shifts: &[i64]) -> usize {
    shifts.iter().filter(|&&shift| shift != 0).count()
}

fn expect_error(module: &[u8]) -> DataError {
    LinkedModule::analyze(module, &create_key(1)).err().expect("the module should be rejected")
}

/// Replaces the last occurrence of `old` by `new`.
fn replace_last(module: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let offset = module.windows(old.len()).rposition(|bytes| bytes == old).unwrap();
    [&module[..offset], new, &module[offset + old.len()..]].concat()
}

#[test]
fn a_copy_equals_a_relink() {
    // The second layout crosses 2 GiB, where an `i32.const` becomes negative.
    let layouts =
        [(false, false, 1024), (false, false, (1 << 31) - 2048), (false, true, 1 << 20), (true, true, 1 << 33)];
    for (seed, (is_64_bit, is_passive, base_address)) in (0..).zip(layouts) {
        let shifts =
            permute_and_relink(&Program { is_64_bit, is_passive, base_address, ..Program::generate(seed, 240) });
        assert!(count_nonzero(&shifts) > 200);
    }
}

#[test]
fn addresses_without_a_relocation_are_pinned() {
    let (exported_symbols, relative_references) = (vec![7, 120], vec![((121, 0), 233)]);
    let shifts = permute_and_relink(&Program { exported_symbols, relative_references, ..Program::generate(5, 240) });
    assert_eq!([7, 120, 121, 233].map(|index| shifts[index]), [0; 4]);
}

#[test]
fn possibly_dependent_neighbors_move_together() {
    let mut program = Program::generate(6, 240);
    // A symbol that spans two objects, a zero-sized label, bytes without a symbol, and a symbol that only DWARF uses.
    let spanning_symbol = Symbol { start: (11, 3), size: program.objects[11].len() };
    program.symbols.extend([spanning_symbol, Symbol { start: (22, 0), size: 0 }]);
    program.code_references.extend([Reference::new(240, 0), Reference::new(241, 0)]);
    program.symbols[31].size -= 2;
    program.code_references.retain(|target| target.symbol_index != 42);
    program.data_references.retain(|(_, target)| target.symbol_index != 42);
    let shifts = permute_and_relink(&program);
    for index in [11, 21, 31, 41, 42] {
        assert!(shifts[index] != 0 && shifts[index] == shifts[index + 1], "object {index}");
    }
}

#[test]
fn a_symbol_inside_an_object_keeps_its_alignment() {
    let mut program = Program::generate(12, 300);
    let addresses = program.compute_addresses(&program.original_order());
    // A zero-sized symbol joins each 8-aligned object to its predecessor.
    let aligned: Vec<usize> = (1..300).filter(|&index| addresses[index].is_multiple_of(8)).collect();
    program.symbols.extend(aligned.iter().map(|&index| Symbol { start: (index, 0), size: 0 }));
    let shifts = permute_and_relink(&program);
    let aligned_shifts: Vec<i64> = aligned.iter().map(|&index| shifts[index]).collect();
    assert!(count_nonzero(&aligned_shifts) > 20, "{aligned_shifts:?}");
    assert!(aligned_shifts.iter().all(|shift| shift % 8 == 0), "{aligned_shifts:?}");
}

#[test]
fn a_layout_of_aligned_records_is_permuted() {
    // Most 16-byte records must keep their address modulo 16.
    let mut program = Program::generate(7, 240);
    for (index, bytes) in program.objects.iter_mut().enumerate() {
        bytes.resize(if index % 60 == 1 { 12 } else { 16 }, b'.');
        program.symbols[index].size = bytes.len();
    }
    assert!(count_nonzero(&permute_and_relink(&program)) > 100);
}

#[test]
fn a_window_of_identical_objects_is_skipped() {
    let distinct_objects = Program::generate(10, 200).objects;
    let program = Program::from_objects([distinct_objects, vec![b"all are the same".to_vec(); 500]].concat());
    assert!(count_nonzero(&permute_and_relink(&program)[..200]) > 150);
}

#[test]
fn the_sample_has_enough_capacity_for_every_key() {
    for key_seed in 0..10 {
        let permuted = permute_module(LINKED_SAMPLE, key_seed);
        assert!(permuted.evidence_bits >= 210.0, "key {key_seed}: {}", permuted.evidence_bits);
        assert!(!has_relocations(&permuted.module));
        assert_eq!(permuted.module.len(), strip_link_metadata(LINKED_SAMPLE).len());
    }
}

#[test]
fn a_barely_accepted_module_reaches_the_minimum_for_every_recipient() {
    let try_count =
        |object_count| LinkedModule::analyze(&Program::generate(8, object_count).link_original(), &create_key(1)).ok();
    let linked = (20..200).step_by(4).find_map(try_count).unwrap();
    for recipient in 0..100 {
        let bits = linked.permute_data(&sign_mark(1, &recipient.to_string())).unwrap().evidence_bits;
        assert!(bits >= 64.0, "{} objects, recipient {recipient}: {bits}", linked.object_count());
    }
}

#[test]
fn unsupported_inputs_are_rejected() {
    let linked = Program::generate(9, 240).link_original();
    let append_section = |module: &[u8], name: &str| {
        let mut module = module.to_vec();
        CustomSection { name: name.into(), data: (&[]).into() }.append_to(&mut module);
        module
    };
    let stripped = strip_link_metadata(&linked);
    let object_file = wat::parse_str(r#"(module (import "env" "__linear_memory" (memory 0)))"#).unwrap();
    assert_matches!(expect_error(&stripped), DataError::NoRelocations);
    assert_matches!(expect_error(&replace_last(&linked, b"reloc.CODE", b"other.CODE")), DataError::NoRelocations);
    assert_matches!(expect_error(&append_section(&stripped, "go:buildid")), DataError::UnsupportedToolchain);
    assert_matches!(expect_error(&append_section(&linked, "dylink.0")), DataError::PositionIndependent);
    assert_matches!(expect_error(&append_section(&linked, "external_debug_info")), DataError::SeparateDwarf);
    assert_matches!(expect_error(&object_file), DataError::NotLinked);
    assert_matches!(expect_error(&wat::parse_str("(component)").unwrap()), DataError::Component);
    assert_matches!(expect_error(&linked[..linked.len() - 1]), DataError::Module(_));
    let small = Program::generate(9, 20);
    assert_matches!(expect_error(&small.link_original()), DataError::TooFewObjects { object_count: 20, .. });
    let ordered = Program { segment_name: "em_js", ..Program::generate(9, 240) };
    assert_matches!(expect_error(&ordered.link_original()), DataError::TooFewObjects { object_count: 0, .. });
}

#[test]
fn stale_relocations_are_rejected() {
    use StaleRelocations::*;
    let linked = Program::generate(9, 240).link_original();
    let find_error = |module, old: &[u8], new: &[u8]| expect_error(&replace_last(module, old, new));
    assert_matches!(find_error(LINKED_SAMPLE, b"reloc.DATA", b"other.DATA"), DataError::Stale(MissingDataRelocations));
    assert_matches!(find_error(&linked, b"reloc..debug", b"other..debug"), DataError::Stale(MissingDwarfRelocations));
    // `i32.const 1024` becomes `i32.const 1025`.
    let error = find_error(&linked, b"\x41\x80\x88\x80\x80\x00", b"\x41\x81\x88\x80\x80\x00");
    assert_matches!(error, DataError::Stale(WrongFieldValue(_)));
}

#[test]
fn corrupted_metadata_is_rejected_or_passes_the_checker() {
    let (key, mut rng) = (create_key(1), ChaCha8Rng::seed_from_u64(0));
    let mut accepted_count = 0;
    for is_passive in [false, true] {
        let module = Program { is_passive, ..Program::generate(11, 130) }.link_original();
        let metadata_start = module.windows(7).position(|bytes| bytes == b"linking").unwrap();
        for _ in 0..150 {
            let mut corrupted = module.clone();
            let offset = metadata_start + rng.next_u32() as usize % (module.len() - metadata_start);
            corrupted[offset] ^= 1 << (rng.next_u32() % 8);
            let Ok(linked) = LinkedModule::analyze(&corrupted, &key) else { continue };
            linked.permute_data(&sign_mark(1, "a")).unwrap_or_else(|error| panic!("offset {offset}: {error}"));
            accepted_count += 1;
        }
    }
    assert!((10..200).contains(&accepted_count), "{accepted_count}");
}

#[test]
fn bss_is_removed_from_a_core_module_of_a_component() {
    // A `linking` section of version 2 with the segment info of `.data` and `.bss`.
    let linking = r#"(@custom "linking" "\02\05\10\02\05.data\00\00\04.bss\00\00")"#;
    let bss = format!(r#"(data $bss (i32.const 8) "{}")"#, r"\00".repeat(50));
    let build_component = |fields: &str| {
        wat::parse_str(format!(r#"(component (core module (memory 1) (data $data (i32.const 0) "a") {fields}))"#))
            .unwrap()
    };
    assert_eq!(strip_link_metadata(&build_component(&format!("{bss} {linking}"))), build_component(""));
}

#[test]
fn foreign_presence_ignores_the_segments_of_the_given_mark() {
    let sites =
        MemoryImage::from_module(&permute_module(LINKED_SAMPLE, 1).module).find_sites(&create_key(1).layout_key());
    assert!(sites.presence_bits() > 30.0);
    assert_eq!(sites.foreign_presence(Some(&sign_mark(1, "a"))), 0.0);
    assert_eq!(sites.foreign_presence(Some(&sign_mark(1, "b"))), sites.presence_bits());
    assert_eq!(sites.foreign_presence(None), sites.presence_bits());
}
