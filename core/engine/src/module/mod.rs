//! The WebAssembly binary format: parses a module or component into core modules and function bodies, and edits it.
//!
//! Throughout the engine, a `function_index` is an index into [`Module::functions`]. It differs from
//! [`Function::wasm_index`], which counts imports and restarts in each core module.

pub mod append;
pub mod editable;
mod error;
mod features;
pub mod locals;
mod long_names;
pub mod names;
mod patch;
mod recovery;
pub mod sections;

use std::ops::Range;

use wasmparser::{
    Encoding, FuncToValidate, FuncValidator, FuncValidatorAllocations, Parser, Payload, ValType, ValidPayload,
    Validator, ValidatorResources, WasmModuleResources,
};

pub use error::ModuleError;
pub use features::FEATURES;
pub use patch::{Swap, SwapKind, overwrite_leb128};
pub use recovery::{RecoveredError, RecoveryReport};
pub use sections::is_component;

/// The maximum size of an input module. Web engines have the same limit.
pub const MAX_MODULE_BYTES: usize = 1 << 30;

/// A parsed module or component. Everything except the function bodies has been validated.
pub struct Module<'a> {
    /// The whole binary.
    pub bytes: &'a [u8],
    /// The byte range of each core module. For a binary that is not a component, the only range is the whole binary.
    pub core_modules: Vec<Range<usize>>,
    /// The defined functions of all core modules, in file order.
    pub functions: Vec<Function>,
}

/// A defined function, as opposed to an imported one.
#[derive(Clone)]
pub struct Function {
    /// The index of its core module in [`Module::core_modules`].
    pub core_index: usize,
    /// Its index in the function index space of that core module, where imports come first.
    pub wasm_index: u32,
    /// The index of its signature in the type section.
    pub type_index: u32,
    /// The byte range of its local declarations and instructions, without the size prefix.
    pub body: Range<usize>,
    /// The validation context: the types, memories and other definitions of its core module.
    pub resources: ValidatorResources,
}

impl Function {
    /// Creates a validator for the body of this function, reusing `allocations`.
    pub fn create_validator(&self, allocations: FuncValidatorAllocations) -> FuncValidator<&ValidatorResources> {
        FuncToValidate { resources: &self.resources, index: self.wasm_index, ty: self.type_index, features: FEATURES }
            .into_validator(allocations)
    }

    /// The parameter types of the function's signature.
    pub(crate) fn parameter_types(&self) -> &[ValType] {
        self.resources.sub_type_at(self.type_index).map_or(&[], |signature| signature.unwrap_func().params())
    }
}

impl<'a> Module<'a> {
    /// Parses `bytes`, and validates everything except the function bodies, which `analysis` validates as it decodes.
    ///
    /// # Errors
    ///
    /// Fails if `bytes` is not WebAssembly, is truncated or invalid, or is longer than [`MAX_MODULE_BYTES`].
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ModuleError> {
        check_magic_and_size(bytes)?;
        Self::parse_equivalent(bytes, bytes)
            .or_else(|error| Self::parse_equivalent(bytes, &long_names::shorten_long_names(bytes).ok_or(error)?))
    }

    /// Builds the module for `bytes` by parsing `equivalent`, which has the same code at the same offsets.
    fn parse_equivalent(bytes: &'a [u8], equivalent: &[u8]) -> Result<Self, ModuleError> {
        let mut module = Module { bytes, core_modules: Vec::new(), functions: Vec::new() };
        let mut validator = Validator::new_with_features(FEATURES);
        let mut parser = Parser::new(0);
        parser.set_features(FEATURES);
        for payload in parser.parse_all(equivalent) {
            let payload = payload.map_err(|error| classify_parse_error(error, bytes.len()))?;
            if let ValidPayload::Func(function, body) = validator.payload(&payload)? {
                module.functions.push(Function {
                    core_index: module.core_modules.len() - 1,
                    wasm_index: function.index,
                    type_index: function.ty,
                    body: to_usize_range(body.range()),
                    resources: function.resources,
                });
            }
            match payload {
                Payload::Version { encoding: Encoding::Module, range, .. } if range.start == 0 => {
                    module.core_modules.push(0..bytes.len());
                }
                Payload::ModuleSection { unchecked_range, .. } => {
                    module.core_modules.push(to_usize_range(unchecked_range))
                }
                _ => {}
            }
        }
        Ok(module)
    }

    /// Returns the index in [`Module::functions`] of the function `wasm_index` of the core module `core_index`.
    pub(crate) fn find_function_index(&self, core_index: usize, wasm_index: u32) -> Option<usize> {
        self.functions
            .binary_search_by_key(&(core_index, wasm_index), |function| (function.core_index, function.wasm_index))
            .ok()
    }

    /// The bytes of the body of `function`.
    pub fn body(&self, function: &Function) -> &'a [u8] {
        &self.bytes[function.body.clone()]
    }

    /// The total size of all function bodies.
    pub fn code_bytes(&self) -> usize {
        self.functions.iter().map(|function| function.body.len()).sum()
    }
}

/// Converts a byte range of wasmparser. No offset overflows, because a module has at most [`MAX_MODULE_BYTES`] bytes.
pub fn to_usize_range(range: Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}

fn check_magic_and_size(bytes: &[u8]) -> Result<(), ModuleError> {
    if !bytes.starts_with(b"\0asm") {
        return Err(ModuleError::NotWasm);
    }
    if bytes.len() > MAX_MODULE_BYTES {
        return Err(ModuleError::TooLarge);
    }
    Ok(())
}

fn classify_parse_error(error: wasmparser::Error, input_length: usize) -> ModuleError {
    if error.message().starts_with("unexpected end") { ModuleError::Truncated(input_length) } else { error.into() }
}
