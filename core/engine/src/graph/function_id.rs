//! Parses and resolves a reference to one function of a module or component.

use std::fmt;
use std::str::FromStr;

use super::GraphError;
use crate::module::Module;

/// A reference to a function. Its text form is `INDEX` or `CORE:INDEX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionId {
    /// An index in the Wasm function index space. In a component, exactly one core module must define that index.
    Index(u32),
    /// An index in the function index space of one core module of a component.
    InCore {
        /// The zero-based index of the core module.
        core: usize,
        /// The function's index in that core module.
        index: u32,
    },
    /// An index among the defined functions of all core modules, excluding imports.
    Position(usize),
}

impl From<u32> for FunctionId {
    fn from(wasm_index: u32) -> Self {
        Self::Index(wasm_index)
    }
}

impl FromStr for FunctionId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            Some((core, index)) => Ok(Self::InCore { core: core.trim().parse()?, index: index.trim().parse()? }),
            None => text.trim().parse().map(Self::Index),
        }
    }
}

impl fmt::Display for FunctionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(wasm_index) => write!(formatter, "{wasm_index}"),
            Self::InCore { core, index } => write!(formatter, "{core}:{index}"),
            Self::Position(function_index) => write!(formatter, "at position {function_index}"),
        }
    }
}

impl FunctionId {
    /// Resolves the reference to an index into [`Module::functions`].
    ///
    /// # Errors
    ///
    /// Returns [`GraphError`] if `module` defines no such function, or if several core modules define the index.
    #[doc(hidden)]
    pub fn resolve(self, module: &Module<'_>) -> Result<usize, GraphError> {
        match self {
            Self::Position(function_index) if function_index < module.functions.len() => Ok(function_index),
            Self::Position(_) => Err(GraphError::FunctionNotFound(self)),
            Self::InCore { core, index } => {
                module.find_function_index(core, index).ok_or(GraphError::FunctionNotFound(self))
            }
            Self::Index(index) => {
                let defining_cores =
                    (0..module.core_modules.len()).filter(|&core| module.find_function_index(core, index).is_some());
                match defining_cores.collect::<Vec<_>>()[..] {
                    [] => Err(GraphError::UndefinedIndex(index)),
                    [core] => Self::InCore { core, index }.resolve(module),
                    ref cores => Err(GraphError::Ambiguous { index, cores: cores.into() }),
                }
            }
        }
    }

    /// The error to report if this function's interference graph exceeds the edge limit.
    #[doc(hidden)]
    pub fn too_large_error(self, module: &Module<'_>) -> GraphError {
        match self.resolve(module) {
            Ok(function_index) => GraphError::TooLarge(module.functions[function_index].wasm_index),
            Err(error) => error,
        }
    }
}
