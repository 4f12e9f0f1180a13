//! Translation validation: proves from the output bytes that a marked function is equivalent to the original.
//!
//! The checker shares no analysis and no opcode table with the embedder. Its only input besides the two bodies is the
//! instruction boundaries from the validator's pass over the output, and the embedder's list of swaps. That list is an
//! untrusted witness: a wrong list fails step 1 or step 3.
//!
//! 1. Invert the swaps. The result must equal the original except for local indices and for equivalent forms of
//!    comparisons with a constant (`diff`, `comparison`).
//! 2. Every reachable use of a local must have the same reaching definitions as before (`recoloring`, `cfg`,
//!    `reaching_definitions`).
//! 3. Replay the swaps, and prove that the two instruction ranges of each one commute (`swaps`, `effects`, `stores`).

mod annotations;
mod cfg;
mod comparison;
pub mod data;
mod diff;
mod effects;
mod error;
mod locals;
mod permutation;
mod reaching_definitions;
mod recoloring;
mod stores;
mod swaps;

pub use annotations::check_annotations;
pub use error::{CheckError, SwapViolation, Violation};
pub use permutation::{check_exports, check_functions};

use wasmparser::BinaryReader;

use crate::module::{FEATURES, Function, Swap};
use error::BodyError;

/// The classification of one byte of a function body. Instruction starts have their two lowest bits set, so that the
/// discriminant can serve as a bit mask.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ByteClass {
    /// Not the first byte of an instruction.
    Interior = 0,
    /// The first byte of an instruction.
    InstructionStart = 3,
    /// The first byte of a store that cannot trap.
    NonTrappingStore = 7,
}

/// A rewritten function body.
#[derive(Clone, Copy)]
pub struct RewrittenBody<'a> {
    /// The bytes, which must have passed validation.
    pub bytes: &'a [u8],
    /// For each byte, whether an instruction starts at it.
    pub instruction_starts: &'a [bool],
    /// The swaps that the embedder applied, in order, after it rewrote local indices and comparisons.
    pub swaps: &'a [Swap],
}

/// Checks function bodies. It holds only reusable buffers, so keep one for each thread.
#[derive(Default)]
pub struct Checker {
    /// The rewritten body. Step 1 inverts its swaps, and step 3 replays them.
    body: Vec<u8>,
    byte_classes: Vec<ByteClass>,
    recoloring: recoloring::RecoloringChecker,
    swaps: swaps::SwapChecker,
}

impl Checker {
    /// Proves that `rewritten` is equivalent to `original`, which is the valid body of `function`.
    pub fn check_body(
        &mut self,
        function: &Function,
        original: &[u8],
        rewritten: RewrittenBody<'_>,
    ) -> Result<(), CheckError> {
        self.prove_equivalence(function, original, rewritten).map_err(|error| error.locate_in(function))
    }

    fn prove_equivalence(
        &mut self,
        function: &Function,
        original: &[u8],
        RewrittenBody { bytes, instruction_starts, swaps }: RewrittenBody<'_>,
    ) -> Result<(), BodyError> {
        if original.len() != bytes.len() || instruction_starts.len() != bytes.len() {
            return Err(Violation::UnexpectedChange.at(original.len().min(bytes.len())));
        }
        let classify = |&is_start: &bool| if is_start { ByteClass::InstructionStart } else { ByteClass::Interior };
        let locate = |swap: &Swap, violation| Violation::Swap(violation).at(swap.start as usize);
        self.body.clear();
        self.body.extend_from_slice(bytes);
        self.byte_classes.clear();
        self.byte_classes.extend(instruction_starts.iter().map(classify));

        for swap in swaps.iter().rev() {
            swaps::invert_swap(swap, &mut self.body, &mut self.byte_classes).map_err(|cause| locate(swap, cause))?;
        }
        let changed_locals = diff::find_changed_locals(original, &self.body, &self.byte_classes)?;
        if changed_locals.is_empty() && swaps.is_empty() {
            return Ok(());
        }
        let summary =
            self.recoloring.check_recoloring(function, original, &self.body, &self.byte_classes, &changed_locals)?;
        self.swaps.reset();
        swaps.iter().try_for_each(|swap| {
            self.swaps
                .replay_swap(swap, &mut self.body, &mut self.byte_classes, &summary, &function.resources)
                .map_err(|cause| locate(swap, cause))
        })
    }
}

fn create_reader(bytes: &[u8]) -> BinaryReader<'_> {
    BinaryReader::new_features(bytes, 0, FEATURES)
}
