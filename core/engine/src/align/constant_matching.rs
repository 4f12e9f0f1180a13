//! Fallback function matching by set containment of *bigrams*: pairs of consecutive constants and memory offsets.
//!
//! An unoptimized build passes every value through a local, so optimization changes most of its tokens, but preserves
//! the order of most constants. These matches count as shared code, but do not locate any site.

use std::cmp::Reverse;

use rayon::prelude::*;
use wasmparser::{BinaryReader, FunctionBody, VisitOperator, VisitSimdOperator};

use super::function_matching::{CONFIDENT_SIMILARITY, Match};
use crate::format::context_hash::{fold_constant, mix};
use crate::module::{FEATURES, Module};

/// The fallback runs only if more than this fraction of the original's code has no confident match by tokens.
const MIN_UNCERTAIN_FRACTION: f64 = 0.25;
/// Bigrams also match other versions of a library. They are therefore accepted only if this fraction of the original is
/// then matched, which indicates a copy rather than another program with the same libraries.
const MIN_MATCHED_FRACTION: f64 = 0.6;
/// The maximum factor by which an optimizer is assumed to shrink the matched code.
const MAX_SHRINK_FACTOR: usize = 16;
/// The minimum fraction of a function's bigrams that its match must contain.
const MIN_CONTAINMENT: f64 = 0.5;
/// The minimum number of common bigrams. Fewer occur in many functions by chance.
const MIN_COMMON_BIGRAMS: usize = 3;
/// The maximum number of a function's bigrams that are looked up to retrieve candidates.
const MAX_LOOKUPS: usize = 24;
/// A bigram that occurs in more functions than this retrieves no candidates.
const MAX_POSTINGS: usize = 24;
const MAX_CANDIDATES: usize = 2;

/// Returns an improvement of `token_matches`, or `None` if the fallback does not apply. Both modules must be valid.
pub(super) fn refine_matches(
    original: &Module<'_>,
    suspect: &Module<'_>,
    token_matches: &[Option<Match>],
) -> Option<Vec<Option<Match>>> {
    let measure_code_fraction = |matches: &[Option<Match>], predicate: fn(&Option<Match>) -> bool| {
        let functions = matches.iter().zip(&original.functions).filter(|(matched, _)| predicate(matched));
        functions.map(|(_, function)| function.body.len()).sum::<usize>() as f64 / original.code_bytes().max(1) as f64
    };
    let is_too_small = suspect.code_bytes() < original.code_bytes() / MAX_SHRINK_FACTOR;
    if is_too_small || measure_code_fraction(token_matches, is_uncertain) <= MIN_UNCERTAIN_FRACTION {
        return None;
    }
    let index = BigramIndex::new(suspect);
    let refine_match = |(by_tokens, function): (&Option<Match>, _)| {
        let by_bigrams = is_uncertain(by_tokens)
            .then(|| index.find_match(&extract_bigrams(original.body(function)), *by_tokens))
            .flatten();
        by_bigrams.filter(|new| by_tokens.is_none_or(|old| new.similarity > old.similarity)).or(*by_tokens)
    };
    let refined: Vec<Option<Match>> = token_matches.par_iter().zip(&original.functions).map(refine_match).collect();
    (measure_code_fraction(&refined, Option::is_some) >= MIN_MATCHED_FRACTION).then_some(refined)
}

fn is_uncertain(matched: &Option<Match>) -> bool {
    matched.is_none_or(|matched| matched.similarity < CONFIDENT_SIMILARITY)
}

struct BigramIndex {
    /// The sorted bigram hashes of each function.
    bigrams_by_function: Vec<Vec<u32>>,
    /// Sorted words with a bigram hash in the upper half and a function index in the lower half.
    postings: Vec<u64>,
}

impl BigramIndex {
    fn new(module: &Module<'_>) -> Self {
        let bigrams_by_function: Vec<Vec<u32>> =
            module.functions.par_iter().map(|function| extract_bigrams(module.body(function))).collect();
        let mut postings = Vec::new();
        for (bigrams, function_index) in bigrams_by_function.iter().zip(0..) {
            postings.extend(bigrams.iter().map(|&bigram| u64::from(bigram) << 32 | function_index));
        }
        postings.par_sort_unstable();
        Self { bigrams_by_function, postings }
    }

    /// The function that contains the most `bigrams`, if it reaches the thresholds. `token_match` is also a candidate.
    fn find_match(&self, bigrams: &[u32], token_match: Option<Match>) -> Option<Match> {
        let mut hits = Vec::new();
        for bigram in bigrams.iter().take(MAX_LOOKUPS).copied().map(u64::from) {
            let tail = &self.postings[self.postings.partition_point(|&posting| posting < bigram << 32)..];
            let posting_count =
                tail.iter().take(MAX_POSTINGS + 1).take_while(|&&posting| posting >> 32 == bigram).count();
            if posting_count <= MAX_POSTINGS {
                hits.extend(tail[..posting_count].iter().map(|&posting| posting as u32));
            }
        }
        hits.sort_unstable();
        let mut hits_by_function: Vec<&[u32]> = hits.chunk_by(|left, right| left == right).collect();
        hits_by_function.sort_unstable_by_key(|hits| {
            (Reverse(hits.len()), self.bigrams_by_function[hits[0] as usize].len(), hits[0])
        });
        let retrieved = hits_by_function.iter().take(MAX_CANDIDATES).map(|hits| hits[0] as usize);
        let count_common = |function_index: usize| {
            bigrams
                .iter()
                .filter(|bigram| self.bigrams_by_function[function_index].binary_search(bigram).is_ok())
                .count()
        };
        let candidates = token_match.map(|matched| matched.suspect_index).into_iter().chain(retrieved);
        let (suspect_index, common_count) = candidates
            .map(|index| (index, count_common(index)))
            .min_by_key(|&(_, common_count)| Reverse(common_count))?;
        let similarity = common_count as f64 / bigrams.len() as f64;
        (common_count >= MIN_COMMON_BIGRAMS && similarity >= MIN_CONTAINMENT)
            .then_some(Match { suspect_index, similarity })
    }
}

/// The sorted, distinct hashes of each pair of consecutive constants in `body`.
fn extract_bigrams(body: &[u8]) -> Vec<u32> {
    let mut constants = Vec::new();
    if let Ok(mut reader) = FunctionBody::new(BinaryReader::new_features(body, 0, FEATURES)).get_operators_reader() {
        while !reader.eof()
            && let Ok(constant) = reader.visit_operator(&mut ConstantVisitor)
        {
            // Optimizers routinely insert and remove 0, 1 and -1.
            if constant.wrapping_add(1) > 2 {
                constants.push(constant);
            }
        }
    }
    let mut bigrams: Vec<u32> = constants.array_windows().map(|&[first, second]| mix(mix(0, first), second)).collect();
    bigrams.sort_unstable();
    bigrams.dedup();
    bigrams
}

/// Returns an instruction's constant or memory offset, or 0 if it has neither.
struct ConstantVisitor;

#[rustfmt::skip]
macro_rules! extract_constant {
    (I32Const [$value:ident] $($rest:tt)*) => { $value as u32 };
    (I64Const [$value:ident] $($rest:tt)*) => { fold_constant($value) };
    (F32Const [$value:ident] $($rest:tt)*) => { $value.bits() };
    (F64Const [$value:ident] $($rest:tt)*) => { fold_constant($value.bits() as i64) };
    ($op:ident [$memarg:ident] arity memarg $($rest:tt)*) => { $memarg.offset as u32 };
    ($($rest:tt)*) => { 0 };
}

macro_rules! define_visit {
    ($(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident ($($arity:tt)*))*) => {$(
        #[inline]
        #[allow(unused_variables)]
        fn $visit(&mut self $($(, $arg: $ty)*)?) -> u32 {
            extract_constant!($op [$($($arg)*)?] $($arity)*)
        }
    )*};
}

impl<'a> VisitOperator<'a> for ConstantVisitor {
    type Output = u32;

    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = u32>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(define_visit);
}

impl VisitSimdOperator<'_> for ConstantVisitor {
    wasmparser::for_each_visit_simd_operator!(define_visit);
}
