//! An engine-independent test script: modules, and the steps to execute on them.
//!
//! A value is text: `i32:ff` and similar strings are a number's bits in hexadecimal, and `extern:null`, `extern:3` and
//! `any:object` are references.

use std::collections::BTreeMap;

use wasmparser::types::EntityType;
use wasmparser::{AbstractHeapType, CompositeInnerType, HeapType, ValType, Validator};
use wasmtint_engine::module::FEATURES;

/// The results of a step, or its trap, exception or link error.
pub type Outcome = Result<Vec<String>, String>;

#[derive(Clone, Debug)]
pub enum Action {
    Instantiate {
        module: usize,
    },
    /// Lets later modules import from the instance under this name.
    Register(String),
    Invoke {
        name: String,
        arguments: Vec<String>,
        results: Vec<&'static str>,
    },
    /// Returns a global's value or a memory's digest.
    Read(String),
}

/// The expected outcome for the original. Any that it leaves unspecified must still be equal after a rewrite.
#[derive(Clone, Debug)]
pub enum Expected {
    Any,
    Failure,
    /// `None` matches any value.
    Values(Vec<Option<String>>),
}

impl Expected {
    pub const SUCCESS: Self = Self::Values(Vec::new());

    pub fn allows(&self, outcome: &Outcome) -> bool {
        match (self, outcome) {
            (Self::Any, _) | (Self::Failure, Err(_)) => true,
            (Self::Values(expected), Ok(values)) => {
                expected.len() == values.len()
                    && expected
                        .iter()
                        .zip(values)
                        .all(|(expected, value)| expected.as_ref().is_none_or(|text| text == value))
            }
            _ => false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Step {
    pub instance: usize,
    pub action: Action,
    pub expected: Expected,
}

pub enum Export {
    /// The type names of its parameters and results.
    Function(Vec<&'static str>, Vec<&'static str>),
    /// A memory or a global.
    State,
}

pub struct Script {
    pub name: String,
    pub modules: Vec<Vec<u8>>,
    pub steps: Vec<Step>,
    exports: Vec<BTreeMap<String, Export>>,
    /// The module of each instance.
    instances: Vec<usize>,
}

pub fn format_number(type_name: &str, bits: impl std::fmt::LowerHex) -> String {
    format!("{type_name}:{bits:x}")
}

impl Script {
    pub fn new(name: impl ToString) -> Self {
        Self { name: name.to_string(), modules: vec![], steps: vec![], exports: vec![], instances: vec![] }
    }

    /// Adds a module, and returns its index.
    pub fn define(&mut self, module: Vec<u8>) -> usize {
        self.exports.push(read_exports(&module).unwrap_or_else(|error| panic!("{}: {error}", self.name)));
        self.modules.push(module);
        self.modules.len() - 1
    }

    /// Returns the index of the new instance.
    pub fn instantiate(&mut self, module: usize, expected: Expected) -> usize {
        let instance = self.instances.len();
        self.instances.push(module);
        self.push(instance, Action::Instantiate { module }, expected);
        instance
    }

    pub fn exports(&self, module: usize) -> &BTreeMap<String, Export> {
        &self.exports[module]
    }

    pub fn push(&mut self, instance: usize, action: Action, expected: Expected) {
        self.steps.push(Step { instance, action, expected });
    }

    pub fn invoke(&mut self, instance: usize, name: &str, arguments: Vec<String>, expected: Expected) {
        let Export::Function(_, results) = &self.exports(self.instances[instance])[name] else {
            panic!("{name} is not a function");
        };
        self.push(instance, Action::Invoke { name: name.into(), arguments, results: results.clone() }, expected);
    }

    /// Reads every exported memory and global.
    pub fn read_state(&mut self, instance: usize) {
        let state = self.exports[self.instances[instance]].iter().filter(|(_, export)| matches!(export, Export::State));
        let read = |name: &String| Step { instance, action: Action::Read(name.clone()), expected: Expected::Any };
        self.steps.extend(state.map(|(name, _)| read(name)));
    }
}

fn read_exports(module: &[u8]) -> wasmparser::Result<BTreeMap<String, Export>> {
    use AbstractHeapType::{Exn, Extern, Func, NoExn, NoExtern, NoFunc};
    let types = Validator::new_with_features(FEATURES).validate_all(module)?;
    let get_type_name = |value_type: &ValType| match value_type {
        ValType::I32 => "i32",
        ValType::I64 => "i64",
        ValType::F32 => "f32",
        ValType::F64 => "f64",
        ValType::V128 => "v128",
        ValType::Ref(reference) => match reference.heap_type() {
            HeapType::Abstract { ty: Func | NoFunc, .. } => "func",
            HeapType::Abstract { ty: Extern | NoExtern, .. } => "extern",
            HeapType::Abstract { ty: Exn | NoExn, .. } => "exn",
            HeapType::Abstract { .. } => "any",
            HeapType::Concrete(index) | HeapType::Exact(index) => {
                match types[index.as_core_type_id().unwrap()].composite_type.inner {
                    CompositeInnerType::Func(_) => "func",
                    _ => "any",
                }
            }
        },
    };
    let describe = |(name, entity): (&str, EntityType)| match entity {
        EntityType::Func(id) | EntityType::FuncExact(id) => {
            let signature = types[id].unwrap_func();
            let [params, results] =
                [signature.params(), signature.results()].map(|list| list.iter().map(get_type_name).collect());
            Some((name.into(), Export::Function(params, results)))
        }
        EntityType::Memory(_) | EntityType::Global(_) => Some((name.into(), Export::State)),
        EntityType::Table(_) | EntityType::Tag(_) => None,
    };
    Ok(types.as_ref().core_exports().unwrap().filter_map(describe).collect())
}
