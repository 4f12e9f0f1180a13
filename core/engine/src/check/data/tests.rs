//! The checker accepts a correct relink and the removal of a dead segment, and rejects each violation.

use super::DataViolation::*;
use super::*;
use crate::data::test_linker::{Program, Reference, Symbol};

const FIRST_TWO_SWAPPED: [usize; 4] = [1, 0, 2, 3];

fn create_program() -> Program {
    let mut program = Program::from_objects(vec![vec![b'a'; 16], vec![b'b'; 32], vec![b'c'; 9], vec![b'd'; 23]]);
    program.data_references = vec![((1, 8), Reference::new(0, 3)), ((3, 1), Reference::new(1, -1))];
    program.code_references.push(Reference::new(0, 16));
    program
}

fn check_order(program: &Program, order: &[usize]) -> Result<(), DataCheckError> {
    check_permutation(&program.link_original(), &program.link_copy(order), &program.compute_placements(order))
}

fn find_violation(program: &Program) -> Option<DataViolation> {
    check_order(program, &FIRST_TWO_SWAPPED).err().map(|error| error.violation)
}

/// Checks a copy that was linked from a mutated program.
fn check_mutant(mutate: impl Fn(&mut Program)) -> DataCheckError {
    let (program, mut mutant) = (create_program(), create_program());
    mutate(&mut mutant);
    let placements = program.compute_placements(&FIRST_TWO_SWAPPED);
    check_permutation(&program.link_original(), &mutant.link_copy(&FIRST_TWO_SWAPPED), &placements).unwrap_err()
}

fn create_misalignment(shift: i64, alignment: u64, offset: usize) -> Result<(), DataCheckError> {
    let location = DataLocation::Segment { segment_index: 0, offset };
    Err(DataCheckError { violation: Misaligned { shift, alignment }, location })
}

#[test]
fn accepts_a_correct_relink() {
    for (is_64_bit, is_passive) in [(false, false), (false, true), (true, false), (true, true)] {
        let program = Program { is_64_bit, is_passive, ..create_program() };
        assert_eq!(check_order(&program, &FIRST_TWO_SWAPPED), Ok(()));
        assert_eq!(check_order(&program, &[2, 3, 1, 0]), Ok(()));
    }
}

#[test]
fn rejects_a_misaligned_object() {
    assert_eq!(check_order(&create_program(), &[0, 2, 1, 3]), create_misalignment(9, 16, 16));
}

/// Object 1 is at offset 1, and its byte 3 is at the 4-aligned offset 4. Version 0.2.0 checked only the first byte.
#[test]
fn rejects_a_misaligned_symbol_inside_an_object() {
    let objects = vec![vec![b'a'], vec![b'b'; 6], vec![b'c'; 2], vec![b'd'; 2]];
    let [shift_by_2, shift_by_4] = [[0, 2, 1, 3], [0, 2, 3, 1]];
    assert_eq!(check_order(&Program::from_objects(objects.clone()), &shift_by_2), Ok(()));
    // The size of symbol 1, and the size of a symbol at its byte 3: a neighbor, an alias, and a zero-sized symbol.
    for (outer_size, inner_size) in [(3, 3), (6, 3), (6, 0)] {
        let mut program = Program::from_objects(objects.clone());
        program.symbols[1].size = outer_size;
        program.symbols.push(Symbol { start: (1, 3), size: inner_size });
        assert_eq!(check_order(&program, &shift_by_2), create_misalignment(2, 4, 4));
        assert_eq!(check_order(&program, &shift_by_4), Ok(()));
    }
    let mut without_symbol = Program::from_objects(objects);
    without_symbol.symbols[1].size = 2;
    assert_eq!(check_order(&without_symbol, &shift_by_2), create_misalignment(2, 4, 4));
}

#[test]
fn rejects_an_incorrect_pointer_with_its_location() {
    let in_code = check_mutant(|program| program.code_references[0].addend = 1);
    assert_eq!(in_code.violation, WrongPointer);
    assert_eq!(in_code.location, DataLocation::Function { function_index: 0, offset: 2 });
    let in_data = check_mutant(|program| program.data_references[0].1.addend = 4);
    assert_eq!(in_data.violation, WrongPointer);
    assert_eq!(in_data.location, DataLocation::Segment { segment_index: 0, offset: 24 });
    // The field still contains the old address.
    assert_eq!(check_mutant(|program| program.dwarf_references[0].addend = -32).violation, WrongPointer);
    // The end of object 0 was also the start of object 1, and must follow object 0.
    assert_eq!(check_mutant(|program| program.code_references[4] = Reference::new(1, 0)).violation, WrongPointer);
    // The target did not move.
    assert_eq!(check_mutant(|program| program.code_references[3].addend = 1).violation, UnexpectedDifference);
}

#[test]
fn rejects_a_move_of_a_pinned_object() {
    let check_pins = |exported_symbols, relative_references| {
        find_violation(&Program { exported_symbols, relative_references, ..create_program() })
    };
    assert_eq!(check_pins(vec![1], vec![]), Some(PinnedObjectMoved));
    assert_eq!(check_pins(vec![], vec![((2, 0), 0)]), Some(PinnedObjectMoved));
    assert_eq!(check_pins(vec![], vec![((0, 0), 2)]), Some(PinnedObjectMoved));
    assert_eq!(check_pins(vec![2], vec![((2, 0), 3)]), None);
}

#[test]
fn rejects_an_invalid_object_boundary() {
    // A symbol that spans the boundary, and a zero-sized symbol on it.
    for symbol in [Symbol { start: (0, 8), size: 12 }, Symbol { start: (1, 0), size: 0 }] {
        let mut program = create_program();
        program.symbols.push(symbol);
        assert_eq!(find_violation(&program), Some(InvalidBoundary));
    }
    let mut program = Program::from_objects(create_program().objects);
    program.symbols[1] = Symbol { start: (1, 4), size: 28 };
    assert_eq!(find_violation(&program), Some(InvalidBoundary));
}

#[test]
fn rejects_a_permutation_of_other_segments() {
    for segment_name in ["em_asm", ".tdata", ".init_array"] {
        assert_eq!(find_violation(&Program { segment_name, ..create_program() }), Some(OutsideSegment));
    }
}

#[test]
fn rejects_incorrect_placements() {
    let (before, after) = (create_program().link_original(), create_program().link_copy(&FIRST_TWO_SWAPPED));
    let check_placements = |mutate: fn(&mut Vec<Placement>)| {
        let mut placements = create_program().compute_placements(&FIRST_TWO_SWAPPED);
        mutate(&mut placements);
        check_permutation(&before, &after, &placements).unwrap_err().violation
    };
    assert_eq!(check_placements(|placements| placements[0].to -= 16), NotPermutation);
    assert_eq!(check_placements(|placements| placements[0].to += 16), NotPermutation);
    assert_eq!(check_placements(|placements| placements.push(placements[0])), NotPermutation);
    assert_eq!(check_placements(|placements| placements[0].to += 4096), OutsideSegment);
    assert_eq!(check_placements(|placements| placements[0].size = u64::MAX), OutsideSegment);
    assert_eq!(check_placements(Vec::clear), UnexpectedDifference);
}

fn flip_each_bit(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..8 * bytes.len()).map(|bit_index| {
        let mut mutant = bytes.to_vec();
        mutant[bit_index / 8] ^= 1 << (bit_index % 8);
        mutant
    })
}

#[test]
fn rejects_any_other_change_after_a_permutation() {
    for is_64_bit in [false, true] {
        let program = Program { is_64_bit, ..create_program() };
        let (before, after) = (program.link_original(), program.link_copy(&FIRST_TWO_SWAPPED));
        let placements = program.compute_placements(&FIRST_TWO_SWAPPED);
        for (bit_index, mutant) in flip_each_bit(&after).enumerate() {
            assert!(check_permutation(&before, &mutant, &placements).is_err(), "bit {bit_index}");
        }
        for resized in [&after[..after.len() - 1], &[&after[..], &[0]].concat(), &[]] {
            assert_eq!(check_permutation(&before, resized, &placements).unwrap_err().violation, UnexpectedDifference);
        }
        let with_relocations = check_permutation(&before, &before, &[]);
        assert_eq!(with_relocations.unwrap_err().violation, UnexpectedDifference);
    }
}

/// Returns a module with `fields` followed by `removed_segment`, and the module with only `fields`.
fn build_module_pair(fields: &str, removed_segment: &str) -> [Vec<u8>; 2] {
    [removed_segment, ""].map(|segment| wat::parse_str(format!("(module {fields} {segment})")).unwrap())
}

#[test]
fn accepts_only_the_removal_of_a_dead_segment() {
    const MEMORY: &str = r#"(memory 1) (data $retained (i32.const 0) "abcd")"#;
    const ZEROS: &str = r#"(data $removed (i32.const 4) "\00\00")"#;
    const IMPORTED_MEMORY: &str = r#"(import "env" "memory" (memory 1)) (data "abcd")"#;
    const VARIABLE_OFFSET: &str =
        r#"(import "env" "base" (global i32)) (memory 1) (data $retained (global.get 0) "a")"#;
    let live = Some(LiveSegmentRemoved);
    for (fields, removed_segment, expected) in [
        (MEMORY, ZEROS, None),
        (MEMORY, r#"(data (i32.const 65534) "\00\00")"#, None),
        (IMPORTED_MEMORY, r#"(data "\00\00")"#, None),
        (r#"(memory 1) (func (data.drop 0)) (data "a")"#, r#"(data "\00")"#, None),
        (MEMORY, r#"(data (i32.const 4) "\00\01")"#, live),
        (MEMORY, r#"(data (i32.const 3) "\00\00")"#, live),
        (MEMORY, r#"(data (i32.const 65535) "\00\00")"#, live),
        (IMPORTED_MEMORY, r#"(data (i32.const 4) "\00\00")"#, live),
        (VARIABLE_OFFSET, ZEROS, live),
        (r#"(memory 1) (func (data.drop 1)) (data "a")"#, r#"(data "\00")"#, live),
    ] {
        let [before, after] = build_module_pair(fields, removed_segment);
        let violation = check_segment_removal(&before, &after).err().map(|error| error.violation);
        assert_eq!(violation, expected, "{fields} {removed_segment}");
    }
}

#[test]
fn rejects_any_other_change_after_a_segment_removal() {
    let fields = r#"(memory 1) (func $function (data.drop 0)) (data $retained (i32.const 0) "abcd")"#;
    let [before, after] = build_module_pair(fields, r#"(data $removed (i32.const 4) "\00\00")"#);
    assert_eq!(check_segment_removal(&before, &after), Ok(()));
    for (bit_index, mutant) in flip_each_bit(&after).enumerate() {
        assert!(check_segment_removal(&before, &mutant).is_err(), "bit {bit_index}");
    }
}
