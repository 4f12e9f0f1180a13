//! Analyzes a linked module once, and permutes its data objects for each mark.

use std::ops::Range;

use super::bss::remove_bss;
use super::chain::{SearchContext, assign_addresses};
use super::error::DataError;
use super::memory::MemoryImage;
use super::objects::{ObjectTable, Pointer};
use super::relocations::LinkMetadata;
use super::sites::DataSites;
use super::strip::remove_link_metadata;
use super::toolchain::may_support_data_mark;
use super::windows::Windows;
use crate::check::data::{Placement, check_permutation};
use crate::format::data::{GearTable, TargetSymbols};
use crate::format::{Mark, Message, SecretKey};
use crate::module::Module;

/// A module is accepted if the median evidence of [`TRIAL_COUNT`] trial permutations reaches this value.
const MIN_EVIDENCE_BITS: f64 = 64.0;
const TRIAL_COUNT: usize = 7;
/// A first trial with this much evidence ends the trials and the search for windows.
const EARLY_EXIT_BITS: f64 = 300.0;
const MAX_WINDOW_SELECTIONS: usize = 4;
/// The target evidence of a copy, as a fraction of the median.
const TARGET_FRACTION: f64 = 0.9;
/// The number of attempts to reach the target. It is small because the target may come from a single outlying trial.
const MAX_TARGET_ATTEMPTS: u64 = 4;
/// The number of attempts to reach [`MIN_EVIDENCE_BITS`]. About half succeed, even in a barely accepted module.
const MAX_ATTEMPTS: u64 = 64;
/// The detector may miss a high-scoring segment with a lower score once other bytes surround it.
const MIN_PRESENCE_BITS: f64 = 30.0;
/// The evidence that those bytes may cost, by adding random sites at both ends of the segment.
const BOUNDARY_MARGIN_BITS: f64 = 8.0;

/// A module that was linked with `--emit-relocs` and has enough data objects for a mark.
pub struct LinkedModule {
    module: Vec<u8>,
    table: ObjectTable,
    windows: Windows,
    gear_table: GearTable,
    /// The evidence that each copy should reach.
    target_bits: f64,
}

/// A module whose data objects are permuted for one mark.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PermutedModule {
    /// The module, verified by the checker. It has no `linking` or `reloc.*` section and no dead `.bss` segment.
    pub module: Vec<u8>,
    /// The evidence in the order of the objects.
    pub evidence_bits: f64,
    /// Every object of the reorderable segments, sorted by its old address. Most objects keep their address.
    pub placements: Vec<Placement>,
}

/// The result of one search.
struct Permutation {
    /// The new address of each object.
    addresses: Vec<u64>,
    /// A lower estimate of the evidence.
    evidence_bits: f64,
}

impl LinkedModule {
    /// Checks the relocations against the module's bytes, and measures the capacity of its data. The result depends on
    /// `module` and `key`, and on no recipient.
    ///
    /// # Errors
    ///
    /// Returns a [`DataError`] if `module` is not the unmodified output of a static link with `--emit-relocs`, or has
    /// too few small objects.
    pub fn analyze(module: &[u8], key: &SecretKey) -> Result<Self, DataError> {
        let code_size = Module::parse(module)?.code_bytes();
        let module = remove_bss(module.into()).into_owned();
        let metadata = LinkMetadata::parse(&module).map_err(|error| match error {
            DataError::NoRelocations if !may_support_data_mark(&module) => DataError::UnsupportedToolchain,
            _ => error,
        })?;
        let table = ObjectTable::build(&module, metadata)?;
        let data_size: usize = table.objects.iter().map(|object| object.range.len()).sum();
        let gear_table = GearTable::new(&key.layout_key());
        let mut linked = Self { module, table, windows: Windows::default(), gear_table, target_bits: 0.0 };

        let median_bits = linked.select_windows(key, code_size + data_size);
        if median_bits < MIN_EVIDENCE_BITS {
            return Err(DataError::TooFewObjects {
                object_count: linked.object_count(),
                evidence_bits: median_bits.max(0.0).floor(),
                required_bits: MIN_EVIDENCE_BITS,
            });
        }
        linked.target_bits = (TARGET_FRACTION * median_bits).max(MIN_EVIDENCE_BITS);
        Ok(linked)
    }

    /// The number of objects in the reorderable segments.
    pub fn object_count(&self) -> usize {
        self.table.objects.len()
    }

    /// Permutes the data for `mark`, which must be signed by the key that analyzed the module. It is deterministic.
    ///
    /// # Errors
    ///
    /// Returns [`DataError::CheckFailed`] if the checker rejects the result, which indicates a bug.
    pub fn permute_data(&self, mark: &Mark) -> Result<PermutedModule, DataError> {
        let (objects, addresses) = (&self.table.objects, self.find_best_permutation(mark).addresses);
        let mut module = self.module.clone();
        for &Pointer { field, target_index, target_offset } in &self.table.pointers {
            if addresses[target_index] != objects[target_index].address {
                field.encode(addresses[target_index].wrapping_add(target_offset), &mut module[field.range()]);
            }
        }
        for window in &self.windows.ranges {
            let (start, contents) = (objects[window.start].range.start, self.build_window_contents(window, &addresses));
            module[start..start + contents.len()].copy_from_slice(&contents);
        }
        remove_link_metadata(&mut module);

        let placements: Vec<_> = (objects.iter().zip(addresses))
            .map(|(object, to)| Placement { from: object.address, to, size: object.size() })
            .collect();
        check_permutation(&self.module, &module, &placements)?;
        let evidence_bits =
            MemoryImage::from_module(&module).hash_sites(&self.gear_table).compute_evidence(mark).log2_e_value.max(0.0);
        Ok(PermutedModule { module, evidence_bits, placements })
    }

    /// Sets `self.windows`, and returns their median evidence. The highest-scoring windows may be hard to pack or
    /// contain identical objects, so several selections are compared.
    fn select_windows(&mut self, key: &SecretKey, module_size: usize) -> f64 {
        let (mut best_bits, mut best_windows, mut excluded) = (0.0, Windows::default(), Vec::new());
        for _ in 0..MAX_WINDOW_SELECTIONS {
            self.windows = Windows::select(&self.module, &self.table, module_size, &excluded);
            excluded.extend(self.windows.ranges.iter().cloned());
            let median_bits = self.measure_median_evidence(key);
            if median_bits > best_bits {
                (best_bits, best_windows) = (median_bits, std::mem::take(&mut self.windows));
            }
            if median_bits >= EARLY_EXIT_BITS {
                break;
            }
        }
        self.windows = best_windows;
        best_bits
    }

    /// Returns the median evidence of permutations for trial marks, which belong to no recipient.
    fn measure_median_evidence(&self, key: &SecretKey) -> f64 {
        let mut trial_bits = Vec::new();
        for seed in 0..TRIAL_COUNT as u64 {
            let message = Message::new(&format!("\0trial {seed}")).expect("the message is below the length limit");
            trial_bits.push(self.search_permutation(&key.sign(&message), seed).evidence_bits);
            if trial_bits[0] >= EARLY_EXIT_BITS {
                break;
            }
        }
        trial_bits.sort_by(f64::total_cmp);
        trial_bits[trial_bits.len() / 2]
    }

    /// Returns the first permutation that reaches the target evidence, or else the best one.
    fn find_best_permutation(&self, mark: &Mark) -> Permutation {
        let mut best = self.search_permutation(mark, 0);
        for seed in 1..MAX_ATTEMPTS {
            if best.evidence_bits >= if seed < MAX_TARGET_ATTEMPTS { self.target_bits } else { MIN_EVIDENCE_BITS } {
                break;
            }
            let next = self.search_permutation(mark, seed);
            best = std::cmp::max_by(best, next, |left, right| left.evidence_bits.total_cmp(&right.evidence_bits));
        }
        best
    }

    fn search_permutation(&self, mark: &Mark, seed: u64) -> Permutation {
        let Self { module, table, windows, gear_table, .. } = self;
        let addresses =
            assign_addresses(SearchContext { module, table, windows, gear_table }, &TargetSymbols::new(mark), seed);
        let contents: Vec<u8> =
            windows.ranges.iter().flat_map(|window| self.build_window_contents(window, &addresses)).collect();
        let sites = DataSites::find(gear_table, [&contents[..]]);
        let evidence_bits = if sites.presence_bits() < MIN_PRESENCE_BITS {
            0.0
        } else {
            sites.compute_evidence(mark).log2_e_value - BOUNDARY_MARGIN_BITS
        };
        Permutation { addresses, evidence_bits }
    }

    /// Returns the relocated bytes of `window` with its objects at `addresses`.
    fn build_window_contents(&self, window: &Range<usize>, addresses: &[u64]) -> Vec<u8> {
        let objects = &self.table.objects;
        let mut contents = vec![0; objects[window.end - 1].range.end - objects[window.start].range.start];
        for index in window.clone() {
            let offset = (addresses[index] - objects[window.start].address) as usize;
            let object_contents = &mut contents[offset..offset + objects[index].range.len()];
            object_contents.copy_from_slice(&self.module[objects[index].range.clone()]);
            self.table.relocate_contents(index, object_contents, addresses);
        }
        contents
    }
}
