//! Analyzes the modules of a release, and decides which of them every copy must mark.

use std::cmp::Reverse;

use rayon::prelude::*;
use wasmtint_engine::data::Placement;
use wasmtint_engine::embed::EvidenceLimit;
use wasmtint_engine::format::ModuleHash;

use super::debug_file::{copy_marked_sections, mirrors_code, resolve_debug_files};
use super::error::StampError;
use super::options::MarkKind;
use super::release::{AssembledCopy, ModuleContainer, ModuleRef, UnpackedRelease};
use crate::contents::Contents;
use crate::{DebugMode, EmbedError, EmbedOptions, Embedder, Mark, MarkedModule, SecretKey};

/// Smaller modules of a package are not analyzed. Scripts embed such modules, often invalid, for feature detection.
pub(super) const MIN_MODULE_BYTES: usize = 1024;
/// Below this evidence, a data mark cannot be distinguished from chance.
pub(super) const MIN_DATA_MARK_BITS: f64 = 16.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ModuleRole {
    /// Every copy must have a mark in this module.
    Required,
    /// Too small for the minimum evidence. It is marked whenever the mark is detectable, so that a slightly smaller
    /// variant of a required module does not ship unmarked.
    Optional,
    /// The separate DWARF file of another module, whose marked sections it receives.
    DebugFile { module_index: usize },
}

pub(super) struct AnalyzedModule {
    /// The member paths within the package. A bare module has none.
    pub paths: Vec<String>,
    /// `None` for a bare module.
    pub hash: Option<ModuleHash>,
    /// `None` for a debug file, and below [`MIN_MODULE_BYTES`].
    pub embedder: Option<Embedder<'static>>,
    /// The evidence of [`AnalyzedRelease::data_mark`] in this module.
    pub data_bits: f64,
    pub role: ModuleRole,
}

impl AnalyzedModule {
    pub fn path(&self) -> &str {
        self.paths.first().map_or("", String::as_str)
    }

    fn analyze(
        mut self,
        binary: Vec<u8>,
        key: &SecretKey,
        options: &EmbedOptions,
        data_mark: Option<&Mark>,
    ) -> Result<Self, StampError> {
        let embedder = Embedder::from_owned(binary, key, options).map_err(|error| self.wrap_error(error))?;
        self.data_bits =
            data_mark.map_or(0.0, |mark| embedder.data_sites().compute_evidence(mark).log2_e_value.max(0.0));
        self.embedder = Some(embedder.with_data_evidence(self.data_bits));
        Ok(self)
    }

    fn wrap_error(&self, source: EmbedError) -> StampError {
        StampError::Module { path: self.path().into(), source }
    }

    fn byte_count(&self) -> usize {
        self.embedder.as_ref().map_or(0, |embedder| embedder.original_bytes().len())
    }
}

/// One build of a release, ready for code marks.
pub(super) struct AnalyzedRelease {
    pub package: Option<Box<dyn ModuleContainer>>,
    pub modules: Vec<AnalyzedModule>,
    /// The file extension of each copy.
    pub extension: String,
    /// The mark for which the data of this build was permuted.
    pub data_mark: Option<Mark>,
    pub placements: Vec<Placement>,
    /// The estimated evidence of the weakest required module. Set by [`Self::check_capacity`].
    pub expected_bits: f64,
}

impl AnalyzedRelease {
    /// Analyzes each module. The evidence of `data_mark` in a module counts toward its minimum.
    pub fn new(
        release: UnpackedRelease,
        key: &SecretKey,
        options: &EmbedOptions,
        data_mark: Option<&Mark>,
    ) -> Result<Self, StampError> {
        let (modules, package, extension) = match release {
            UnpackedRelease::Module(binary) => {
                let role = ModuleRole::Required;
                let module = AnalyzedModule { paths: Vec::new(), hash: None, embedder: None, data_bits: 0.0, role };
                (vec![module.analyze(binary, key, options, data_mark)?], None, ".wasm".into())
            }
            UnpackedRelease::Package { package, extension } => {
                (analyze_members(&package.list_modules(), key, options, data_mark)?, Some(package), extension)
            }
        };
        let data_mark = data_mark.cloned();
        Ok(Self { package, modules, extension, data_mark, placements: Vec::new(), expected_bits: 0.0 })
    }

    /// Makes each module with enough capacity required. The decision is independent of the recipient.
    pub fn check_capacity(mut self, kind: MarkKind) -> Result<Self, StampError> {
        // Whether a message fits in a bare module depends on the message, so embedding decides.
        if kind == MarkKind::Message && self.package.is_none() {
            return Ok(self);
        }
        self.expected_bits = self.promote_modules(|_| true)?;
        Ok(self)
    }

    /// Applies the decision for `reference`, another build of the same release, to the largest modules of this build.
    pub fn check_capacity_like(mut self, reference: &Self) -> Result<Self, StampError> {
        let required_count = reference.modules.iter().filter(|module| module.role == ModuleRole::Required).count();
        let mut modules: Vec<_> = self.modules.iter_mut().filter(|module| module.embedder.is_some()).collect();
        modules.sort_by_key(|module| Reverse(module.byte_count()));
        modules.into_iter().take(required_count).for_each(|module| module.role = ModuleRole::Required);
        // A finish step may produce additional modules, which must not ship unmarked either.
        self.promote_modules(|module| module.role == ModuleRole::Optional)?;
        Ok(self)
    }

    /// Checks the capacity of the selected modules, and returns the minimum estimated evidence of those that pass.
    ///
    /// Only a lack of code lets a module stay optional. One that debug data or a profile limits is an error.
    fn promote_modules(&mut self, is_selected: fn(&AnalyzedModule) -> bool) -> Result<f64, StampError> {
        let capacities: Vec<_> = (self.modules.par_iter())
            .map(|module| module.embedder.as_ref().filter(|_| is_selected(module)).map(Embedder::check_capacity))
            .collect();
        let (mut min_bits, mut rejections) = (f64::INFINITY, Vec::new());
        for (index, (module, capacity)) in self.modules.iter_mut().zip(capacities).enumerate() {
            match capacity {
                Some(Ok(capacity)) => {
                    self.package.as_ref().map_or(Ok(()), |package| package.check_writable(index))?;
                    min_bits = min_bits.min(capacity.evidence_bits + module.data_bits);
                    module.role = ModuleRole::Required;
                }
                Some(Err(error @ EmbedError::InsufficientEvidence { cause: EvidenceLimit::CodeSize, .. })) => {
                    rejections.push((module.byte_count(), module.wrap_error(error)));
                }
                Some(Err(error)) => return Err(module.wrap_error(error)),
                None => {}
            }
        }
        if min_bits.is_finite()
            || self.modules.iter().any(|module| module.role == ModuleRole::Required && !is_selected(module))
        {
            return Ok(min_bits);
        }
        let largest = rejections.into_iter().max_by_key(|(byte_count, _)| *byte_count);
        Err(largest.map_or(StampError::NothingToMark { min_bytes: MIN_MODULE_BYTES }, |(_, error)| error))
    }

    /// Embeds `mark` in the code of each module. The result has `None` for each module that was not marked directly.
    pub fn embed_mark(&self, mark: &Mark) -> Result<Vec<Option<MarkedModule>>, StampError> {
        let embed_module = |(index, module): (usize, &AnalyzedModule)| {
            let Some(embedder) = &module.embedder else { return Ok(None) };
            let is_required = module.role == ModuleRole::Required;
            if !is_required && self.package.as_ref().is_some_and(|package| package.check_writable(index).is_err()) {
                return Ok(None);
            }
            let has_payload = is_required && !mark.is_copy();
            match if has_payload { embedder.embed(mark.message()) } else { embedder.embed_mark(mark) } {
                Ok(marked) => Ok(Some(marked)),
                Err(EmbedError::InsufficientEvidence { .. }) if !is_required => Ok(None),
                Err(error) => Err(module.wrap_error(error)),
            }
        };
        self.modules.par_iter().enumerate().map(embed_module).collect()
    }

    /// Builds the copy from the binaries of `marked_modules`, which it takes out.
    pub fn assemble_copy(&self, marked_modules: &mut [Option<MarkedModule>]) -> Result<AssembledCopy, StampError> {
        let mut binaries: Vec<_> =
            marked_modules.iter_mut().map(|marked| Some(std::mem::take(&mut marked.as_mut()?.module))).collect();
        let Some(package) = &self.package else {
            let contents = Contents::File(binaries[0].take().expect("a bare module is required"));
            return Ok(AssembledCopy { hash: contents.compute_hash(), contents, changed_file_hashes: Vec::new() });
        };
        let originals = package.list_modules();
        for (index, module) in self.modules.iter().enumerate() {
            if let ModuleRole::DebugFile { module_index } = module.role {
                let (debug_file, original) = (originals[index].binary, originals[module_index].binary);
                let marked = binaries[module_index].as_ref();
                binaries[index] = marked.map(|marked| copy_marked_sections(debug_file, original, marked));
            }
        }
        let mut copy = package.assemble(&binaries.iter().map(Option::as_deref).collect::<Vec<_>>())?;
        copy.changed_file_hashes.extend(binaries.iter().flatten().map(|binary| ModuleHash::of(binary)));
        Ok(copy)
    }
}

fn analyze_members(
    members: &[ModuleRef<'_>],
    key: &SecretKey,
    options: &EmbedOptions,
    data_mark: Option<&Mark>,
) -> Result<Vec<AnalyzedModule>, StampError> {
    // Other debug modes do not keep DWARF valid, so a debug file is then an ordinary module.
    let debug_indices =
        if options.debug == DebugMode::Keep { resolve_debug_files(members) } else { vec![None; members.len()] };
    let mut roles = vec![ModuleRole::Optional; members.len()];
    for (module_index, debug_index) in debug_indices.iter().enumerate() {
        if let Some(debug_index) = *debug_index
            && roles[module_index] == ModuleRole::Optional
            && mirrors_code(members[debug_index].binary, members[module_index].binary)
        {
            roles[debug_index] = ModuleRole::DebugFile { module_index };
        }
    }
    let is_analyzed =
        |index: usize| roles[index] == ModuleRole::Optional && members[index].binary.len() >= MIN_MODULE_BYTES;
    let describes_one_module = !options.excluded_functions.is_empty() || options.external_debug_info.is_some();
    if describes_one_module && (0..members.len()).filter(|&index| is_analyzed(index)).count() > 1 {
        return Err(StampError::AmbiguousModule);
    }
    let analyze_member = |(index, member): (usize, &ModuleRef<'_>)| {
        let (paths, hash) = (member.paths.into(), Some(ModuleHash::of(member.binary)));
        let module = AnalyzedModule { paths, hash, embedder: None, data_bits: 0.0, role: roles[index] };
        if !is_analyzed(index) {
            return Ok(module);
        }
        let mut options = options.clone();
        if options.external_debug_info.is_none() {
            options.external_debug_info = debug_indices[index].map(|debug_index| members[debug_index].binary.into());
        }
        module.analyze(member.binary.into(), key, &options, data_mark)
    };
    // Collecting in two steps reports the first error in member order, whichever thread fails first.
    members.par_iter().enumerate().map(analyze_member).collect::<Vec<_>>().into_iter().collect()
}
