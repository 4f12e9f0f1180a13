//! Builds a linked module separately for each mark: permutes its data, runs the finish step, and verifies the result.

use memchr::memmem;
use wasm_encoder::SectionId;
use wasmtint_engine::data::{LinkedModule, strip_link_metadata};
use wasmtint_engine::format::ModuleHash;
use wasmtint_engine::module::sections::read_sections_recursively;

use super::analyzed::{AnalyzedModule, AnalyzedRelease, MIN_DATA_MARK_BITS};
use super::checker::BuildChecker;
use super::error::StampError;
use super::options::{MarkKind, StampOptions};
use super::release::UnpackedRelease;
use crate::{DETECTION_THRESHOLD_BITS, Mark, Message, SecretKey};

/// An optimizer preserves most of a data mark. A finish step that preserves a smaller fraction has lost it.
const MIN_PRESERVED_FRACTION: f64 = 0.25;
/// A build with this multiple of the minimum evidence would have been accepted for any recipient.
const REFERENCE_SAFETY_FACTOR: f64 = 2.0;
/// The unmarked data layout is recognized by substrings of this length that the permutation destroys.
const PROBE_BYTES: usize = 32;
const MAX_PROBE_COUNT: usize = 32;
/// A different program that links the same libraries shares some probes, but not this fraction.
const MIN_DUPLICATE_PROBE_FRACTION: f64 = 0.75;

pub(super) struct DataMarkBuilder {
    linked: LinkedModule,
    /// The data section before permutation. It is retained only for a finish step.
    original_data: Vec<u8>,
}

/// The inputs that all builds of a release share.
#[derive(Clone, Copy)]
pub(super) struct BuildContext<'a> {
    pub key: &'a SecretKey,
    pub options: &'a StampOptions,
    pub checker: &'a BuildChecker,
}

impl DataMarkBuilder {
    pub fn new(module: &[u8], context: BuildContext<'_>) -> Result<Self, StampError> {
        let linked = LinkedModule::analyze(module, context.key)?;
        let original_data =
            context.options.finish.as_ref().map(|_| get_data_section(&strip_link_metadata(module)).into());
        Ok(Self { linked, original_data: original_data.unwrap_or_default() })
    }

    /// Builds the copy on which the capacity check is made for all recipients. If the first recipient's build is close
    /// to the minimum, a trial build for the empty ID is used, so that the result does not depend on the list's order.
    pub fn build_reference(
        &self,
        release_hash: ModuleHash,
        context: BuildContext<'_>,
    ) -> Result<AnalyzedRelease, StampError> {
        let BuildContext { key, options, .. } = context;
        let build = |message: &Message| self.build(&options.kind.sign(key, message, release_hash), context);
        let safe_bits = REFERENCE_SAFETY_FACTOR * options.embed.min_evidence.max(DETECTION_THRESHOLD_BITS);
        let first_build = options.first_recipient.as_ref().map(build).transpose()?;
        match first_build.map(|build| build.check_capacity(options.kind)) {
            Some(Ok(build)) if options.kind == MarkKind::Message || build.expected_bits >= safe_bits => Ok(build),
            _ => build(&Message::new("").expect("the empty message is valid"))?.check_capacity(options.kind),
        }
    }

    pub fn build(&self, mark: &Mark, context: BuildContext<'_>) -> Result<AnalyzedRelease, StampError> {
        let BuildContext { key, options, checker } = context;
        let permuted = self.linked.permute_data(mark)?;
        let Some(finish) = &options.finish else {
            let build =
                AnalyzedRelease::new(UnpackedRelease::Module(permuted.module), key, &options.embed, Some(mark))?;
            return Ok(AnalyzedRelease { placements: permuted.placements, ..build });
        };
        checker.register_data_mark(mark);
        let output = checker.unpack_finished(finish(&permuted.module).map_err(StampError::Finish)?, Some(mark))?;
        let build = AnalyzedRelease::new(output, key, &options.embed, Some(mark))?;
        checker.check_modules(&build)?;
        let input_bits = permuted.evidence_bits;
        let output_bits = build.modules.iter().map(|module| module.data_bits).fold(0.0, f64::max);
        if input_bits >= MIN_DATA_MARK_BITS && output_bits < MIN_PRESERVED_FRACTION * input_bits {
            return Err(StampError::DataMarkLost { input_bits, output_bits });
        }
        if let Some(module) = self.find_unmarked_duplicate(&build, get_data_section(&permuted.module)) {
            return Err(StampError::UnmarkedDuplicate { path: module.path().into() });
        }
        Ok(AnalyzedRelease { placements: permuted.placements, ..build })
    }

    /// Finds a module of `build` that has no data mark, and has the data layout from before the permutation.
    fn find_unmarked_duplicate<'a>(
        &self,
        build: &'a AnalyzedRelease,
        permuted_data: &[u8],
    ) -> Option<&'a AnalyzedModule> {
        let is_candidate =
            |module: &&AnalyzedModule| module.embedder.is_some() && module.data_bits < MIN_DATA_MARK_BITS;
        let mut candidates = build.modules.iter().filter(is_candidate).peekable();
        candidates.peek()?;
        let probes = select_probes(&self.original_data, permuted_data);
        candidates.find(|module| {
            let binary = module.embedder.as_ref().map_or(&[][..], |embedder| embedder.original_bytes());
            let match_count = probes.iter().filter(|probe| memmem::find(binary, probe).is_some()).count();
            match_count > 0 && match_count as f64 >= MIN_DUPLICATE_PROBE_FRACTION * probes.len() as f64
        })
    }
}

/// Samples substrings of `original` that do not occur in `permuted`. Chunks in which only pointers changed are skipped,
/// and so are those with consecutive zeros, which memory packing may split.
fn select_probes<'a>(original: &'a [u8], permuted: &[u8]) -> Vec<&'a [u8]> {
    let count_differences =
        |left: &[u8], right: &[u8]| left.iter().zip(right).filter(|(left, right)| left != right).count();
    let chunks: Vec<_> = (original.as_chunks::<PROBE_BYTES>().0.iter().zip(permuted.as_chunks::<PROBE_BYTES>().0))
        .filter(|(before, after)| {
            2 * count_differences(*before, *after) > PROBE_BYTES && memmem::find(*before, &[0; 8]).is_none()
        })
        .map(|(before, _)| &before[..])
        .collect();
    let stride = chunks.len().div_ceil(MAX_PROBE_COUNT).max(1);
    chunks.into_iter().step_by(stride).filter(|chunk| memmem::find(permuted, chunk).is_none()).collect()
}

fn get_data_section(module: &[u8]) -> &[u8] {
    let section = read_sections_recursively(module).into_iter().find(|section| section.has_id(SectionId::Data));
    section.map_or(&[], |section| &module[section.data])
}
