//! The debug constraints of a whole module, and the update of its debug sections in each marked copy.

use std::collections::BTreeSet;
use std::ops::Range;

use rayon::prelude::*;

use super::cause::ConstraintCause;
use super::edit::{FunctionEdit, RecoloredAccess};
use super::error::DebugError;
use super::function_constraints::{ConstraintSet, EffectLevel, FunctionConstraints};
use super::local_names::LocalName;
use super::location::VariableLocation;
use super::mode::DebugMode;
use super::variables::compute_location_updates;
use crate::module::Module;
use crate::module::sections::{create_reader, remove_ranges};

/// The constraints that the debug information of a module or component puts on marking.
#[derive(Debug)]
pub struct DebugConstraints {
    /// The constraints on a function that no custom section refers to.
    pub(super) default_constraints: ConstraintSet,
    /// Parallel to `Module::functions`. Empty if no custom section refers to code.
    pub(super) functions: Vec<FunctionDebugInfo>,
    pub(super) causes: BTreeSet<ConstraintCause>,
    /// The byte ranges of the sections that are removed from every copy.
    pub(super) removed_sections: Vec<Range<usize>>,
}

/// The constraints on one function, and the parts of its debug information that each copy updates.
#[derive(Clone, Debug)]
pub(super) struct FunctionDebugInfo {
    pub constraints: ConstraintSet,
    /// The location list entries that are rewritten to match the copy.
    pub updatable_locations: Vec<VariableLocation>,
    /// The local names that are removed from a copy that recolors their local.
    pub local_names: Vec<LocalName>,
}

impl FunctionDebugInfo {
    pub fn new(constraints: ConstraintSet) -> Self {
        Self { constraints, updatable_locations: Vec::new(), local_names: Vec::new() }
    }
}

impl DebugConstraints {
    /// The constraints of `mode` on a module without custom sections.
    pub(super) fn new(mode: DebugMode) -> Self {
        let (max_swap_effects, cause) = match mode {
            // Debug information may exist outside the module, and every frame of a trace except the top one is a call.
            DebugMode::Keep => (EffectLevel::Traps, None),
            DebugMode::Traces => (EffectLevel::Stores, Some(ConstraintCause::StackTraces)),
            DebugMode::Strip => (EffectLevel::Calls, None),
        };
        Self {
            default_constraints: ConstraintSet::new(true, Some(max_swap_effects)),
            functions: Vec::new(),
            causes: BTreeSet::from_iter(cause),
            removed_sections: Vec::new(),
        }
    }

    /// Returns the constraints on `Module::functions[function_index]`.
    #[inline]
    pub(crate) fn for_function(&self, function_index: usize) -> FunctionConstraints<'_> {
        self.functions.get(function_index).map_or(&self.default_constraints, |info| &info.constraints).as_view()
    }

    /// The causes of the constraints, in ascending order.
    pub fn causes(&self) -> Vec<ConstraintCause> {
        self.causes.iter().copied().collect()
    }

    /// Returns the modes that would remove at least one constraint, strictest first.
    pub(crate) fn list_relaxed_modes(&self) -> Vec<DebugMode> {
        let Some(strictest) = self.causes.iter().filter_map(|cause| cause.lifted_by()).min() else { return Vec::new() };
        let is_usable = |&mode: &DebugMode| mode >= strictest && (mode != DebugMode::Strip || self.can_strip());
        DebugMode::ALL.into_iter().filter(is_usable).collect()
    }

    /// Whether [`DebugMode::Strip`] is supported for the module. It is not for a relocatable object.
    fn can_strip(&self) -> bool {
        !self.causes.contains(&ConstraintCause::RelocatableObject)
    }

    /// Checks that functions may be reordered.
    ///
    /// # Errors
    ///
    /// [`DebugError::FunctionOrderDependency`] if data that cannot be updated depends on the function order.
    pub(crate) fn check_function_reordering(&self) -> Result<(), DebugError> {
        // The causes that stripping cannot remove sort last, and are reported in preference to the others.
        let dependency = self.causes.iter().rev().find_map(|cause| cause.order_dependent_data());
        dependency.map_or(Ok(()), |data| Err(DebugError::FunctionOrderDependency(data)))
    }

    /// Whether [`Self::update_debug_sections`] reads the edit of the function at `function_index`.
    pub(crate) fn needs_edit(&self, function_index: usize) -> bool {
        let info = self.functions.get(function_index);
        info.is_some_and(|info| !info.updatable_locations.is_empty() || !info.local_names.is_empty())
    }

    /// Updates the custom sections of `marked` to match its code, and removes the sections that a copy must not have.
    ///
    /// `marked` is `module` with `edits` applied, and with its functions still in their original order.
    pub fn update_debug_sections(&self, mut marked: Vec<u8>, module: &Module, edits: &[FunctionEdit]) -> Vec<u8> {
        let edits: Vec<_> =
            edits.iter().filter_map(|edit| Some((edit, self.functions.get(edit.function_index)?))).collect();
        let get_original_body = |edit: &FunctionEdit| module.body(&module.functions[edit.function_index]);
        let edits_with_locations = edits.par_iter().filter(|(_, info)| !info.updatable_locations.is_empty());
        let updates = edits_with_locations.flat_map_iter(|(edit, info)| {
            compute_location_updates(get_original_body(edit), &info.updatable_locations, edit)
                .expect("the body was validated")
        });
        updates.collect::<Vec<_>>().iter().for_each(|update| update.apply(&mut marked));

        let mut removed_ranges = self.removed_sections.clone();
        for (edit, info) in edits.iter().filter(|(_, info)| !info.local_names.is_empty()) {
            let changed_locals = collect_changed_locals(get_original_body(edit), edit);
            let stale_names = info.local_names.iter().filter(|name| changed_locals.contains(&name.local));
            removed_ranges.extend(stale_names.map(|name| name.prepare_removal(&mut marked)));
        }
        remove_ranges(&mut marked, removed_ranges);
        marked
    }
}

/// Returns the locals that gain or lose an access in `edit`.
fn collect_changed_locals(original_body: &[u8], edit: &FunctionEdit) -> BTreeSet<u32> {
    let list_old_and_new_local = |&RecoloredAccess { offset, new_local }| {
        let old_local = create_reader(original_body, offset as usize + 1..original_body.len()).read_var_u32();
        old_local.into_iter().chain([new_local])
    };
    edit.recolored_accesses.iter().flat_map(list_old_and_new_local).collect()
}
