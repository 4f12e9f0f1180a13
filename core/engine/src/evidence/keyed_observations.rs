//! A module's observations under one layout key, and the test of one mark's signature against them.

use std::sync::OnceLock;

use super::incremental::SiteTableUpdate;
use super::model_selection::{MixtureFit, ModelSelector};
use super::pilots::ClassCandidate;
use super::site_table::{HASH_BATCH_SIZE, Observation, SiteTable};
use super::trials::{ObservationSubset, Trial};
use crate::format::mixture::WIDTH_PRIORS;
use crate::format::{Layout, LayoutKey, Mark, PayloadWidth, SignatureStream, Site, SiteRole};

/// The observations of one module under one layout key, partitioned by role.
pub struct KeyedObservations {
    pub(super) pilots: Vec<Observation>,
    /// The other observations, by the lowest index in [`WIDTH_PRIORS`] at which they carry the signature.
    pub(super) by_width: [Vec<Observation>; WIDTH_PRIORS.len()],
    pub(super) function_count: usize,
    pub(super) cached_class_candidates: OnceLock<Vec<ClassCandidate>>,
}

/// The result of testing one mark's signature against the code.
pub struct Verification {
    /// The e-value, and the estimated parameters of the mark.
    pub fit: MixtureFit,
    /// The most likely payload width.
    pub width: PayloadWidth,
    pub(super) trials: Vec<Trial>,
}

impl Verification {
    /// For each observation that the estimated parameters select: its function index, and whether it agrees.
    pub(crate) fn selected_outcomes(&self) -> impl Iterator<Item = (u32, bool)> {
        let MixtureFit { bucket_cutoffs, subset, .. } = &self.fit;
        let is_selected = |trial: &&Trial| {
            subset.includes(trial.min_subset)
                && usize::from(trial.priority_bucket) < bucket_cutoffs[trial.channel as usize]
        };
        self.trials.iter().filter(is_selected).map(|trial| (trial.function_index, trial.agrees()))
    }

    /// The role of `site`, whose anchor occurs `occurrence_count` times, if the estimated parameters select it.
    pub fn role_if_selected(&self, layout: &Layout, site: &Site, occurrence_count: u32) -> Option<SiteRole> {
        let MixtureFit { bucket_cutoffs, subset, .. } = &self.fit;
        let priority_bucket = layout.rank(site).priority_bucket(site, occurrence_count)?;
        let is_selected = usize::from(priority_bucket) < bucket_cutoffs[site.channel as usize]
            && site.hazards.class() <= usize::from(subset.max_hazard_class);
        let role = layout.keyed_bits(site.id).role(site.channel);
        is_selected.then_some(if role == SiteRole::Pilot || self.width.includes_role(role) {
            role
        } else {
            SiteRole::Signature
        })
    }
}

impl KeyedObservations {
    /// Assigns each entry of `site_table` its role and priority bucket under `key`.
    pub fn new(site_table: &SiteTable, key: &LayoutKey) -> Self {
        let [pilots, payload, wide_payload, signature] = site_table.observations_by_role(&Layout::new(key));
        Self {
            pilots,
            by_width: [signature, wide_payload, payload],
            function_count: site_table.function_count,
            cached_class_candidates: OnceLock::new(),
        }
    }

    /// The observations of the module after the edits in `update`. `key` must be the key of `self`.
    pub(crate) fn with_update(&self, update: &SiteTableUpdate, key: &LayoutKey) -> Self {
        let mut updated = Self::new(&update.dirty_sites, key);
        let lists = updated.by_width.iter_mut().zip(&self.by_width).chain([(&mut updated.pilots, &self.pilots)]);
        for (new_list, old_list) in lists {
            new_list.reserve_exact(old_list.len());
            new_list.extend(old_list.iter().filter(|observation| !update.is_dirty(observation.site_id)));
        }
        Self { function_count: self.function_count.max(updated.function_count), ..updated }
    }

    /// Computes the e-value of `mark`, whose layout key must be the key of `self`.
    pub fn verify(&self, mark: &Mark) -> Verification {
        let (stream, mut trials) = (SignatureStream::new(mark), Vec::with_capacity(self.non_pilot_count()));
        for (observations, width_index) in self.by_width.iter().zip(0..) {
            for batch in observations.chunks(HASH_BATCH_SIZE) {
                let target_bits = stream.bits(batch.iter().map(|observation| observation.site_id));
                trials.extend(
                    batch.iter().zip(target_bits).map(|(observation, bit)| Trial::new(observation, width_index, bit)),
                );
            }
        }
        let fit = ModelSelector::new(&trials, ObservationSubset::ALL, self.function_count).fit();
        Verification { width: WIDTH_PRIORS[usize::from(fit.subset.width_index)].0, fit, trials }
    }

    pub(super) fn non_pilot_count(&self) -> usize {
        self.by_width.iter().map(Vec::len).sum()
    }
}
