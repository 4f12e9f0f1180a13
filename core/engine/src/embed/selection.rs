//! The sites that a plan selects. They are the same for every copy, so they are cached.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;

use super::plan::Plan;
use crate::format::Site;

/// The sites in function bodies that are selected and mutable.
pub(super) struct SelectedSites {
    /// One list for each batch of functions in `ModuleSites`.
    pub batches: Vec<Vec<Site>>,
    /// The anchor and cost of each, which determine whether a site is selected.
    selection_keys: HashSet<(u64, u8)>,
}

impl SelectedSites {
    pub fn new(batches: Vec<Vec<Site>>) -> Self {
        Self { selection_keys: batches.iter().flatten().map(|site| (site.anchor(), site.cost)).collect(), batches }
    }

    pub(crate) fn collect_for_function(&self, function_index: usize) -> Vec<Site> {
        self.batches.iter().flatten().filter(|site| site.function_index as usize == function_index).copied().collect()
    }

    /// Whether `site` has the anchor and cost of one of these sites, and is therefore selected too.
    pub(crate) fn contains_equivalent(&self, site: &Site) -> bool {
        self.selection_keys.contains(&(site.anchor(), site.cost))
    }
}

/// A single-entry cache of the sites of the most recent plan.
#[derive(Default)]
pub(super) struct SelectionCache(Mutex<Option<(Plan, Arc<SelectedSites>)>>);

impl SelectionCache {
    pub(crate) fn get_or_compute(&self, plan: Plan, select: impl FnOnce() -> SelectedSites) -> Arc<SelectedSites> {
        let lock_entry = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = lock_entry().clone().filter(|(cached_plan, _)| *cached_plan == plan);
        // `select` runs on the thread pool, so it must not be called with the lock held.
        let sites = cached.map_or_else(|| Arc::new(select()), |(_, sites)| sites);
        *lock_entry() = Some((plan, Arc::clone(&sites)));
        sites
    }
}
