//! Differential test of variable locations. Before each call, load and conditional branch, instrumentation reads every
//! variable that gimli locates in a local, and folds its value into a hash. Original and copy must produce the same
//! hash.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;

use gimli::{AttributeValue, Operation};
use wasm_encoder::{CodeSection, Encode, ExportKind, InstructionSink, RawSection, SectionId};
use wasmparser::{BinaryReader, Operator, ValType, ValidPayload, Validator};
use wasmtint_core::EmbedOptions;
use wasmtint_engine::debug_info::DebugMode;
use wasmtint_engine::module::to_usize_range;
use wasmtint_tests::{create_node_command, run_command};

use crate::objects::{SAMPLE_OBJECT, SAMPLE_WITH_DWARF_5, link_sample};
use crate::wasm::{
    append_custom_section, decode_functions, encode_value, is_call, load_dwarf, parse_payloads, strip_custom_sections,
};
use crate::{embed_in_all_sites, try_embed};

/// A read of one piece of one variable at one breakpoint.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Probe {
    address: u64,
    /// The ordinal of the variable's debugging information entry.
    entry_index: usize,
    piece_index: usize,
}

impl Probe {
    /// The smallest probe with `address`, as a bound for range queries.
    fn first_at(address: u64) -> Self {
        Self { address, entry_index: 0, piece_index: 0 }
    }
}

/// A debugging information entry that has address ranges.
struct Scope {
    depth: isize,
    ranges: Vec<Range<u64>>,
}

fn is_breakpoint(operator: &Operator) -> bool {
    is_call(operator) || matches!(operator, Operator::I32Load { .. } | Operator::BrIf { .. })
}

/// Returns the local in which `debug_file` locates each variable at each breakpoint of `module`.
fn collect_probes(debug_file: &[u8], module: &[u8]) -> gimli::Result<BTreeMap<Probe, u32>> {
    let instructions = decode_functions(module).into_iter().flat_map(|function| function.instructions);
    let breakpoints: BTreeSet<u64> =
        instructions.filter(|(_, operator)| is_breakpoint(operator)).map(|(address, _)| address).collect();
    let dwarf = load_dwarf(debug_file);
    let (mut probes, mut headers, mut entry_index) = (BTreeMap::new(), dwarf.units(), 0);
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let (mut entries, mut scopes) = (unit.entries(), Vec::<Scope>::new());
        while let Some(entry) = entries.next_dfs()? {
            entry_index += 1;
            scopes.retain(|scope| scope.depth < entry.depth());
            let ranges: Vec<_> = dwarf.die_ranges(&unit, entry)?.collect::<Result<_, _>>()?;
            if entry.has_attr(gimli::DW_AT_low_pc) || entry.has_attr(gimli::DW_AT_ranges) {
                let live_ranges = ranges.iter().filter(|range| range.begin > 0 && entry.depth() > 0);
                scopes.push(Scope {
                    depth: entry.depth(),
                    ranges: live_ranges.map(|range| range.begin..range.end).collect(),
                });
            }
            let scope_ranges = scopes.last().map_or(&[][..], |scope| &scope.ranges);
            let mut locations: Vec<(Range<u64>, _)> = Vec::new();
            match entry.attr_value(gimli::DW_AT_location).or(entry.attr_value(gimli::DW_AT_frame_base)) {
                Some(AttributeValue::Exprloc(expression)) => {
                    locations.extend(scope_ranges.iter().map(|range| (range.clone(), expression)))
                }
                Some(value) => {
                    let Some(mut list) = dwarf.attr_locations(&unit, value)? else { continue };
                    while let Some(location) = list.next()? {
                        locations.push((location.range.begin..location.range.end, location.data));
                    }
                }
                None => {}
            }
            for (range, expression) in locations.into_iter().filter(|(range, _)| !range.is_empty()) {
                let (mut operations, mut piece_index) = (expression.operations(unit.encoding()), 0);
                while let Some(operation) = operations.next()? {
                    let Operation::WasmLocal { index: local } = operation else { continue };
                    let addresses = breakpoints.range(range.clone());
                    probes.extend(addresses.map(|&address| (Probe { address, entry_index, piece_index }, local)));
                    piece_index += 1;
                }
            }
        }
    }
    Ok(probes)
}

/// Returns `module` with code that folds the local of each of `probes` into the exported global `hash`.
fn instrument_module(module: &[u8], probes: &BTreeMap<Probe, u32>) -> Vec<u8> {
    let hash_global = Validator::new().validate_all(module).unwrap().as_ref().global_count();
    let (mut validator, mut code, mut listings) =
        (Validator::new(), CodeSection::new(), decode_functions(module).into_iter());
    for payload in parse_payloads(module) {
        let ValidPayload::Func(function, body) = validator.payload(&payload).unwrap() else { continue };
        let mut function_validator = function.into_validator(Default::default());
        function_validator.read_locals(&mut body.get_binary_reader()).unwrap();
        let (addresses, mut copied_length, mut new_body) = (listings.next().unwrap().addresses, 0, Vec::new());
        for (probe, &local) in probes.range(Probe::first_at(addresses.start)..Probe::first_at(addresses.end)) {
            let offset = (probe.address - addresses.start) as usize;
            new_body.extend(&body.as_bytes()[std::mem::replace(&mut copied_length, offset)..offset]);
            let Some(value_type) = function_validator.get_local_type(local) else { continue };
            let mut sink = InstructionSink::new(&mut new_body);
            sink.global_get(hash_global).i64_const(1_000_003).i64_mul().local_get(local);
            match value_type {
                ValType::I32 => sink.i64_extend_i32_u(),
                ValType::F32 => sink.i32_reinterpret_f32().i64_extend_i32_u(),
                ValType::F64 => sink.i64_reinterpret_f64(),
                _ => sink.nop(),
            };
            sink.i64_add().global_set(hash_global);
        }
        new_body.extend(&body.as_bytes()[copied_length..]);
        code.raw(&new_body);
    }
    let append_entry = |section: &[u8], entry: &[u8]| {
        let mut reader = BinaryReader::new(section, 0);
        [&encode_value(&(reader.read_var_u32().unwrap() + 1)), &section[reader.current_position()..], entry].concat()
    };
    // `(global (mut i64) (i64.const 1))`
    let global_entry = b"\x7e\x01\x42\x01\x0b";
    let mut export_entry = encode_value("hash");
    ExportKind::Global.encode(&mut export_entry);
    hash_global.encode(&mut export_entry);
    let mut output = wasm_encoder::Module::new();
    for (id, range) in parse_payloads(module).filter_map(|payload| payload.as_section()) {
        let data = &module[to_usize_range(range)];
        match id {
            _ if id == SectionId::Custom as u8 => continue,
            _ if id == SectionId::Global as u8 => {
                output.section(&RawSection { id, data: &append_entry(data, global_entry) })
            }
            _ if id == SectionId::Export as u8 => {
                output.section(&RawSection { id, data: &append_entry(data, &export_entry) })
            }
            _ if id == SectionId::Code as u8 => output.section(&code),
            _ => output.section(&RawSection { id, data }),
        };
    }
    output.finish()
}

/// Runs `module` with `probes`, and returns the hash of the values that they read.
fn hash_probed_values(module: &[u8], probes: &BTreeMap<Probe, u32>) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, instrument_module(module, probes)).unwrap();
    run_command(create_node_command("tests/debug/watch.mjs").arg(file.path()))
}

#[derive(Debug, PartialEq)]
pub struct VariableComparison {
    /// Whether every probe of the copy reads the same values as in the original.
    pub are_values_equal: bool,
    /// The fraction of the original's probes that the copy still has. The others are optimized out.
    pub coverage: f64,
}

/// Compares the variables of `original`, located by its own DWARF, with those of `copy`, located by `debug_file`.
pub fn compare_variables(original: &[u8], copy: &[u8], debug_file: &[u8]) -> VariableComparison {
    let mut original_probes = collect_probes(original, original).unwrap();
    let copy_probes = collect_probes(debug_file, copy).unwrap();
    assert!(original_probes.len() > 5000, "only {} probes", original_probes.len());
    let coverage = copy_probes.len() as f64 / original_probes.len() as f64;
    original_probes.retain(|probe, _| copy_probes.contains_key(probe));
    assert_eq!(original_probes.len(), copy_probes.len(), "the copy locates a variable that the original does not");
    let are_values_equal = hash_probed_values(original, &original_probes) == hash_probed_values(copy, &copy_probes);
    VariableComparison { are_values_equal, coverage }
}

#[test]
fn embedded_location_lists_are_updated_for_recolored_variables() {
    for original in [&link_sample(&SAMPLE_OBJECT), &*SAMPLE_WITH_DWARF_5] {
        let marked = try_embed(original, &EmbedOptions { payload: false, ..EmbedOptions::default() }).unwrap();
        assert!(marked.detection.evidence_bits >= 128.0 && marked.module.len() == original.len());
        for (copy, min_coverage) in [(marked.module, 0.95), (embed_in_all_sites(original, DebugMode::Keep, None), 0.9)]
        {
            let comparison = compare_variables(original, &copy, &copy);
            assert!(comparison.are_values_equal && comparison.coverage >= min_coverage, "{comparison:?}");
        }
    }
}

#[test]
fn external_variable_locations_stay_valid_in_keep_mode_but_not_in_traces_mode() {
    let original = &SAMPLE_WITH_DWARF_5[..];
    let module =
        append_custom_section(&strip_custom_sections(original), "external_debug_info", &encode_value("debug.wasm"));
    for (mode, debug_file, are_values_equal) in
        [(DebugMode::Keep, Some(original), true), (DebugMode::Traces, None, false)]
    {
        let copy = embed_in_all_sites(&module, mode, debug_file);
        assert_eq!(
            compare_variables(original, &copy, original),
            VariableComparison { are_values_equal, coverage: 1.0 }
        );
    }
}
