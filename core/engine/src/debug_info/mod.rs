//! Preserves debug information across marking. `docs/debug-data.md` lists the constraints of each format.
//!
//! Before marking, [`collect_constraints`] derives from the custom sections which instructions and local writes must
//! not change. After marking, [`DebugConstraints::update_debug_sections`] rewrites the DWARF location lists and the
//! local names of the copy to match its code.

mod cause;
mod collect;
mod constraints;
mod dwarf;
mod edit;
mod error;
mod function_constraints;
mod function_names;
mod local_names;
mod location;
mod mode;
mod reaching_definitions;
mod sections;
mod variables;

pub use cause::{ConstraintCause, OrderDependentData};
pub use collect::collect_constraints;
pub use constraints::DebugConstraints;
pub use edit::{FunctionEdit, RecoloredAccess};
pub use error::DebugError;
pub use function_constraints::{EffectLevel, FunctionConstraints};
pub use function_names::FunctionNames;
pub use mode::{DebugMode, UnknownDebugMode};
pub use sections::{is_relocatable_object, is_signature_section, read_external_debug_path, references_code};
