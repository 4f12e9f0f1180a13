//! Combines the options and the constraints of debug data into the set of permitted edits.

use super::diagnostics::Limitation;
use super::error::EmbedError;
use super::options::EmbedOptions;
use crate::carrier::{self, Carrier};
use crate::debug_info::{self, DebugConstraints, DebugMode, FunctionConstraints};
use crate::format::{CHANNEL_COUNT, Channel, Site};
use crate::module::Module;
use crate::module::sections::read_sections_recursively;

pub(super) struct EditPolicy {
    pub debug_constraints: DebugConstraints,
    pub carriers: Vec<Carrier>,
    /// The size of the DWARF that remains in a copy.
    pub dwarf_bytes: usize,
    enabled_channels: [bool; CHANNEL_COUNT],
    /// By function index.
    is_excluded: Vec<bool>,
}

impl EditPolicy {
    pub fn new(module: &Module<'_>, options: &EmbedOptions) -> Result<Self, EmbedError> {
        let debug_constraints =
            debug_info::collect_constraints(module, options.debug, options.external_debug_info.as_deref())?;
        if options.carriers.contains(&Carrier::Functions) {
            debug_constraints.check_function_reordering()?;
        }
        let mut is_excluded = vec![false; module.functions.len()];
        for &function_index in options.excluded_functions.iter().filter(|&&index| index < module.functions.len()) {
            is_excluded[function_index] = true;
        }
        let enabled_channels = Channel::ALL.map(|channel| options.carriers.contains(&Carrier::from_channel(channel)));
        let dwarf =
            read_sections_recursively(module.bytes).into_iter().filter(|section| section.name.starts_with(".debug_"));
        let dwarf_bytes =
            if options.debug == DebugMode::Strip { 0 } else { dwarf.map(|section| section.data.len()).sum() };
        Ok(Self { debug_constraints, dwarf_bytes, carriers: options.carriers.clone(), enabled_channels, is_excluded })
    }

    #[inline]
    pub(crate) fn is_channel_enabled(&self, channel: Channel) -> bool {
        self.enabled_channels[channel as usize]
    }

    /// Whether a carrier permutes the exports or the functions.
    pub(crate) fn has_section_carrier(&self) -> bool {
        self.carriers.iter().any(|&carrier| carrier::is_section_carrier(carrier))
    }

    /// Estimates the fraction of the sites like `site` that may be changed.
    pub(crate) fn estimate_mutable_fraction(&self, site: &Site) -> f64 {
        if !self.is_channel_enabled(site.channel) {
            return 0.0;
        }
        carrier::estimate_mutable_fraction(site, || self.get_function_constraints(site.function_index as usize))
    }

    pub(crate) fn get_function_constraints(&self, function_index: usize) -> FunctionConstraints<'_> {
        if self.is_excluded[function_index] {
            return FunctionConstraints::FROZEN;
        }
        let mut constraints = self.debug_constraints.for_function(function_index);
        constraints.allows_recoloring &= self.is_channel_enabled(Channel::MergeWebs);
        constraints
    }

    pub(crate) fn list_limitations(&self) -> Vec<Limitation> {
        self.debug_constraints.causes().into_iter().map(Limitation::DebugData).collect()
    }
}
