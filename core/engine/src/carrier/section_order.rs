//! The opt-in carriers that permute section entries: exports and functions. Each pair of adjacent entries is a site,
//! whose bit is the order of their hashes.

use super::instruction_order::sort_by_adjacent_swaps;
use super::target::TargetPattern;
use crate::analysis::FunctionAnalysis;
use crate::check::{self, CheckError};
use crate::format::{Channel, Site, rules};
use crate::module::Module;
use crate::permutation::{self, ReorderError};

/// The input of the section carriers.
pub struct ModuleItems<'a> {
    pub module: &'a Module<'a>,
    /// The result of [`hash_function`] for each of `module.functions`.
    pub function_hashes: &'a [u32],
}

/// A section carrier failed.
pub enum SectionOrderError {
    /// The permutation cannot be applied to the module.
    Permutation(ReorderError),
    /// The checker rejected the permuted module.
    Verification(CheckError),
}

/// A carrier whose sites are in the order of a section's entries.
pub(super) trait SectionCarrier: Sync {
    /// Appends the sites of the module to `sites`.
    fn find_sites(&self, items: &ModuleItems<'_>, sites: &mut Vec<Site>);

    /// Permutes the entries in `input` to encode the `target` bits, and verifies the result with the checker.
    fn reorder_entries(
        &self,
        items: &ModuleItems<'_>,
        input: Vec<u8>,
        target: &dyn TargetPattern,
    ) -> Result<Vec<u8>, SectionOrderError>;
}

pub(super) struct ExportOrderCarrier;
pub(super) struct FunctionOrderCarrier;

impl SectionCarrier for ExportOrderCarrier {
    fn find_sites(&self, items: &ModuleItems<'_>, sites: &mut Vec<Site>) {
        // Export sites belong to no function, and are grouped under the index after the last.
        let function_count = items.function_hashes.len() as u32;
        find_adjacency_sites(Channel::Exports, &hash_export_names(items.module), |_| function_count, sites);
    }

    fn reorder_entries(
        &self,
        items: &ModuleItems<'_>,
        input: Vec<u8>,
        target: &dyn TargetPattern,
    ) -> Result<Vec<u8>, SectionOrderError> {
        let mut output = input.clone();
        let order = plan_permutation(Channel::Exports, &hash_export_names(items.module), |_, _| true, target);
        permutation::reorder_exports(&mut output, &order).map_err(SectionOrderError::Permutation)?;
        check::check_exports(&input, &output).map_err(SectionOrderError::Verification)?;
        Ok(output)
    }
}

impl SectionCarrier for FunctionOrderCarrier {
    fn find_sites(&self, items: &ModuleItems<'_>, sites: &mut Vec<Site>) {
        find_adjacency_sites(Channel::Functions, items.function_hashes, |function_index| function_index as u32, sites);
    }

    fn reorder_entries(
        &self,
        items: &ModuleItems<'_>,
        input: Vec<u8>,
        target: &dyn TargetPattern,
    ) -> Result<Vec<u8>, SectionOrderError> {
        let can_swap =
            |first_index, second_index| permutation::can_swap_functions(items.module, first_index, second_index);
        let order = plan_permutation(Channel::Functions, items.function_hashes, can_swap, target);
        let output = permutation::reorder_functions(&input, &order).map_err(SectionOrderError::Permutation)?;
        check::check_functions(&input, &output, &order).map_err(SectionOrderError::Verification)?;
        Ok(output)
    }
}

/// Hashes a function by combining the min-hashes of its definition contexts and of its use contexts.
pub fn hash_function(analysis: &FunctionAnalysis) -> u32 {
    rules::hash_function(analysis.webs().iter().map(|web| (web.def_context(), web.use_context())))
}

/// Hashes the name of each export, in section order.
fn hash_export_names(module: &Module<'_>) -> Vec<u32> {
    permutation::read_export_names(module).into_iter().map(rules::hash_export_name).collect()
}

/// Appends the site of each adjacent pair of `entry_hashes`. `get_function_index` maps the index of the pair's first
/// entry to the site's function index.
pub(crate) fn find_adjacency_sites(
    channel: Channel,
    entry_hashes: &[u32],
    get_function_index: impl Fn(usize) -> u32,
    sites: &mut Vec<Site>,
) {
    for (entry_index, &pair) in entry_hashes.array_windows().enumerate() {
        let site = rules::build_order_site(channel, 0, pair, 1);
        sites.extend(site.map(|site| Site { function_index: get_function_index(entry_index), ..site }));
    }
}

/// Returns the old index of the entry at each new index. `can_swap` receives old indices.
fn plan_permutation(
    channel: Channel,
    entry_hashes: &[u32],
    can_swap: impl Fn(usize, usize) -> bool,
    target: &dyn TargetPattern,
) -> Vec<u32> {
    let mut order: Vec<u32> = (0..entry_hashes.len() as u32).collect();
    sort_by_adjacent_swaps(&mut order, |&mut first, &mut second| {
        let site =
            rules::build_order_site(channel, 0, [entry_hashes[first as usize], entry_hashes[second as usize]], 1);
        site.is_some_and(|site| target(&site) == Some(!site.bit)) && can_swap(first as usize, second as usize)
    });
    order
}
