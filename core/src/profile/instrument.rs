//! Basic-block profiling instrumentation. Inserts a counter increment at the start of every function and basic block,
//! and appends exported functions that return and reset the counters. No import is added, so every index is preserved.

use std::cell::Cell;

use rayon::prelude::*;
use serde::Serialize;
use wasm_encoder::{Encode, ExportKind, InstructionSink, MemArg, MemArgTarget, SectionId, ValType};
use wasmparser::{FuncValidatorAllocations, WasmModuleResources};
use wasmtint_engine::module::append::{AppendedEntries, append_entries, write_size_prefixed};
use wasmtint_engine::module::{Function, MAX_MODULE_BYTES, Module, ModuleError, is_component};
use wasmtint_engine::{debug_info, permutation};

use super::FORMAT_VERSION;
use super::basic_blocks::{BasicBlock, FunctionBlocks};
use super::estimate::CALL_COUNTER_OFFSET;
use crate::examine::formatting::format_quantity;
use crate::record::ModuleHash;
use crate::remedy::{Action, Advice, Remedy};

const EXPORT_PREFIX: &str = "wasmtint:";

/// Implementation limits of the WebAssembly JavaScript API.
const MAX_GLOBALS: usize = 1_000_000;
const MAX_BODY_BYTES: usize = 7_654_321;

/// The results that describe one counter: function index, offset, instruction count and execution count.
const COUNTER_RESULT_TYPES: [ValType; 4] = [ValType::I32, ValType::I32, ValType::I32, ValType::F64];
/// A function can have at most 1,000 results.
const COUNTERS_PER_EXPORT: usize = 1000 / COUNTER_RESULT_TYPES.len();

const COUNTER_BYTES: usize = 8;
const PAGE_BYTES: usize = 1 << 16;
const FUNCTION_TYPE_TAG: u8 = 0x60;
/// The encoding of `(global (mut f64) (f64.const 0))`.
const COUNTER_GLOBAL: &[u8] = b"\x7c\x01\x44\0\0\0\0\0\0\0\0\x0b";

/// An instrumented module. It serializes to the JSON of `profile instrument`.
#[derive(Serialize)]
#[non_exhaustive]
pub struct InstrumentedModule {
    /// The binary.
    #[serde(skip)]
    pub module: Vec<u8>,
    /// The number of basic blocks that have a counter.
    #[serde(rename = "blocks")]
    pub block_count: usize,
    /// Whether the counters exceed the limit on globals, and are stored in an additional memory instead.
    pub needs_multi_memory: bool,
}

impl InstrumentedModule {
    /// Formats the result for a module that was written to `output_name`.
    pub fn format_summary(&self, output_name: &str) -> String {
        let blocks = format_quantity(self.block_count, "block");
        format!("{output_name} counts {blocks}. Save a run for each input (see docs/profiles.md)")
    }

    /// Returns a warning if the module needs an engine feature that the original did not.
    pub fn warning(&self) -> Option<&'static str> {
        self.needs_multi_memory
            .then_some("the counters are in a second memory, so the engine must support multi-memory")
    }
}

/// An error in instrumenting a module.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InstrumentError {
    /// The module is invalid.
    #[error(transparent)]
    Module(#[from] ModuleError),
    /// The input is a component, which would not re-export the counter functions.
    #[error("a component cannot be profiled. Profile and mark its core module, then build the component")]
    Component,
    /// The module already has counter exports.
    #[error("the module is already instrumented: it has exports that start with `{EXPORT_PREFIX}`. Give the original")]
    AlreadyInstrumented,
    /// The counters would make a function or the module exceed an engine limit.
    #[error(
        "the instrumented module would exceed the engine limit of {MAX_BODY_BYTES} bytes for a function or \
         {MAX_MODULE_BYTES} bytes for a module"
    )]
    TooLarge,
}

impl Advice for InstrumentError {
    fn remedies(&self) -> Vec<Remedy> {
        Vec::from_iter(matches!(self, Self::TooLarge).then(|| Remedy::new("mark it", Action::WithoutProfile)))
    }
}

/// Instruments `binary` to count the executions of each basic block and the calls of each function.
///
/// # Errors
///
/// Fails if `binary` is invalid, a component, already instrumented, or too large to instrument.
pub fn instrument(binary: &[u8]) -> Result<InstrumentedModule, InstrumentError> {
    let module = Module::parse(binary)?;
    if is_component(binary) {
        return Err(InstrumentError::Component);
    }
    if permutation::read_export_names(&module).iter().any(|name| name.starts_with(EXPORT_PREFIX)) {
        return Err(InstrumentError::AlreadyInstrumented);
    }
    let Some(last_function) = module.functions.last() else {
        return Ok(InstrumentedModule { module: binary.to_vec(), block_count: 0, needs_multi_memory: false });
    };
    let decode_function =
        |allocations: &mut FuncValidatorAllocations, function| FunctionBlocks::decode(&module, function, allocations);
    let results: Vec<_> = module.functions.par_iter().map_init(Default::default, decode_function).collect();
    let function_blocks = results.into_iter().collect::<Result<Vec<_>, _>>().map_err(ModuleError::from)?;
    let instrumenter = Instrumenter::new(&module, last_function, &function_blocks);
    let instrumented = instrumenter.encode_module().map_err(ModuleError::from)?;
    if instrumented.len() > MAX_MODULE_BYTES || instrumenter.max_body_bytes.get() > MAX_BODY_BYTES {
        return Err(InstrumentError::TooLarge);
    }
    Ok(InstrumentedModule {
        module: instrumented,
        block_count: instrumenter.counter_count - function_blocks.len(),
        needs_multi_memory: matches!(instrumenter.storage, CounterStorage::Memory { .. }),
    })
}

/// Each counter is an `f64`, which is exact up to 2^53 and converts to a JavaScript number instead of a `BigInt`.
#[derive(Clone, Copy)]
enum CounterStorage {
    Globals { first_index: u32 },
    Memory { memory_index: u32 },
}

impl CounterStorage {
    fn emit_load(self, counter_index: usize, sink: &mut InstructionSink) {
        match self {
            Self::Globals { first_index } => sink.global_get(first_index + counter_index as u32),
            Self::Memory { memory_index } => sink.i32_const(0).f64_load(build_memarg(memory_index, counter_index)),
        };
    }

    fn emit_store(
        self,
        counter_index: usize,
        sink: &mut InstructionSink,
        emit_value: impl FnOnce(&mut InstructionSink),
    ) {
        match self {
            Self::Globals { first_index } => {
                emit_value(sink);
                sink.global_set(first_index + counter_index as u32)
            }
            Self::Memory { memory_index } => {
                emit_value(sink.i32_const(0));
                sink.f64_store(build_memarg(memory_index, counter_index))
            }
        };
    }

    fn emit_increment(self, counter_index: usize, sink: &mut InstructionSink) {
        self.emit_store(counter_index, sink, |sink| {
            self.emit_load(counter_index, sink);
            sink.f64_const(1.0.into()).f64_add();
        });
    }
}

fn build_memarg(memory_index: u32, counter_index: usize) -> MemArg {
    MemArg {
        offset: (counter_index * COUNTER_BYTES) as u64,
        align: COUNTER_BYTES.ilog2(),
        target: MemArgTarget::Memory(memory_index),
        ordering: None,
    }
}

/// Counters are numbered in code order: for each function, its call counter and then one counter for each block.
struct Instrumenter<'a> {
    module: &'a Module<'a>,
    last_function: &'a Function,
    function_blocks: &'a [FunctionBlocks],
    counter_count: usize,
    storage: CounterStorage,
    /// The size of the largest instrumented body that has been encoded.
    max_body_bytes: Cell<usize>,
}

/// Returns the size of an index space, given a test for valid indices.
fn count_indices(is_valid: impl Fn(u32) -> bool) -> u32 {
    (0..).take_while(|&index| is_valid(index)).count() as u32
}

impl<'a> Instrumenter<'a> {
    fn new(module: &'a Module<'a>, last_function: &'a Function, function_blocks: &'a [FunctionBlocks]) -> Self {
        let counter_count = function_blocks.iter().map(|function| 1 + function.blocks.len()).sum();
        let resources = &last_function.resources;
        let global_count = count_indices(|index| resources.global_at(index).is_some());
        let storage = if global_count as usize + counter_count <= MAX_GLOBALS {
            CounterStorage::Globals { first_index: global_count }
        } else {
            CounterStorage::Memory { memory_index: count_indices(|index| resources.memory_at(index).is_some()) }
        };
        Self { module, last_function, function_blocks, counter_count, storage, max_body_bytes: Cell::new(0) }
    }

    fn encode_module(&self) -> wasmparser::Result<Vec<u8>> {
        let export_count = self.counter_count.div_ceil(COUNTERS_PER_EXPORT);
        let first_new_type = count_indices(|index| self.last_function.resources.sub_type_at(index).is_some());
        let hash = const_hex::encode(ModuleHash::of(self.module.bytes).0);
        let uses_globals = matches!(self.storage, CounterStorage::Globals { .. });
        // The last export returns the remaining counters, so it has its own type.
        let write_types = |existing: &[u8], output: &mut Vec<u8>| {
            output.extend(existing);
            for counter_count in [COUNTERS_PER_EXPORT, self.counter_count - (export_count - 1) * COUNTERS_PER_EXPORT] {
                output.extend([FUNCTION_TYPE_TAG, 0]);
                COUNTER_RESULT_TYPES.repeat(counter_count).encode(output);
            }
        };
        let write_functions = |existing: &[u8], output: &mut Vec<u8>| {
            output.extend(existing);
            (1..=export_count).for_each(|number| (first_new_type + u32::from(number == export_count)).encode(output));
        };
        let write_memory = |existing: &[u8], output: &mut Vec<u8>| {
            // Limits flag 0: a minimum and no maximum.
            output.extend(existing.iter().chain(&[0]));
            (self.counter_count * COUNTER_BYTES).div_ceil(PAGE_BYTES).encode(output);
        };
        let write_globals = |existing: &[u8], output: &mut Vec<u8>| {
            output.extend(existing);
            (0..self.counter_count).for_each(|_| output.extend(COUNTER_GLOBAL));
        };
        let write_exports = |existing: &[u8], output: &mut Vec<u8>| {
            output.extend(existing);
            for (export_index, function_index) in (0..export_count).zip(self.last_function.wasm_index + 1..) {
                format!("{EXPORT_PREFIX}{FORMAT_VERSION}:{hash}:{export_index}").encode(output);
                ExportKind::Func.encode(output);
                function_index.encode(output);
            }
        };
        let write_code = |_: &[u8], output: &mut Vec<u8>| {
            self.write_instrumented_bodies(output);
            self.write_export_bodies(export_count, output);
        };
        let new_global_count = if uses_globals { self.counter_count } else { 0 };
        let additions = [
            AppendedEntries { section: SectionId::Type, entry_count: 2, write_entries: &write_types },
            AppendedEntries {
                section: SectionId::Function,
                entry_count: export_count,
                write_entries: &write_functions,
            },
            AppendedEntries {
                section: SectionId::Memory,
                entry_count: usize::from(!uses_globals),
                write_entries: &write_memory,
            },
            AppendedEntries {
                section: SectionId::Global,
                entry_count: new_global_count,
                write_entries: &write_globals,
            },
            AppendedEntries { section: SectionId::Export, entry_count: export_count, write_entries: &write_exports },
            AppendedEntries { section: SectionId::Code, entry_count: export_count, write_entries: &write_code },
        ];
        append_entries(self.module.bytes, &additions, |name| name == "name" || !debug_info::references_code(name))
    }

    fn write_instrumented_bodies(&self, output: &mut Vec<u8>) {
        let mut counter_indices = 0..;
        for (function, FunctionBlocks { entry_offset, blocks }) in
            self.module.functions.iter().zip(self.function_blocks)
        {
            let body_bytes = write_size_prefixed(output, |output| {
                let mut copied_end = function.body.start;
                let offsets = [*entry_offset].into_iter().chain(blocks.iter().map(|block| block.offset));
                for (offset, counter_index) in offsets.zip(&mut counter_indices) {
                    output.extend(&self.module.bytes[copied_end..offset as usize]);
                    self.storage.emit_increment(counter_index, &mut InstructionSink::new(output));
                    copied_end = offset as usize;
                }
                output.extend(&self.module.bytes[copied_end..function.body.end]);
            });
            self.max_body_bytes.update(|max_bytes| max_bytes.max(body_bytes));
        }
    }

    /// Each exported function returns its counters and resets them to zero.
    fn write_export_bodies(&self, export_count: usize, output: &mut Vec<u8>) {
        const CALL_COUNTER: BasicBlock = BasicBlock { offset: CALL_COUNTER_OFFSET, instruction_count: 0 };
        let mut counters = (self.module.functions.iter().zip(self.function_blocks))
            .flat_map(|(function, FunctionBlocks { blocks, .. })| {
                [&CALL_COUNTER].into_iter().chain(blocks).map(|block| (function.wasm_index, block))
            })
            .enumerate();
        for _ in 0..export_count {
            write_size_prefixed(output, |output| {
                // No local declarations.
                output.push(0);
                let sink = &mut InstructionSink::new(output);
                for (counter_index, (function_index, block)) in counters.by_ref().take(COUNTERS_PER_EXPORT) {
                    sink.i32_const(function_index as i32);
                    sink.i32_const(block.offset as i32).i32_const(block.instruction_count as i32);
                    self.storage.emit_load(counter_index, sink);
                    self.storage.emit_store(counter_index, sink, |sink| _ = sink.f64_const(0.0.into()));
                }
                sink.end();
            });
        }
    }
}
