//! Retrieves the functions of a module that may contain a query function.
//!
//! Exact duplicates are found by fingerprint. Other candidates come from an inverted index of token n-grams, which are
//! sampled by hash ("0 mod p") and weighted by inverse frequency.

use std::sync::OnceLock;

use foldhash::HashMap;

use super::diff::{TokenPair, hash_ngram, search_window};
use super::summary::FunctionSummary;

const NGRAM_LENGTH: usize = 4;
/// An n-gram is indexed if its hash is a multiple of this.
const SAMPLING_MODULUS: u32 = 4;
/// A lookup reads at most this many postings.
const MAX_POSTINGS_PER_LOOKUP: usize = 16;
/// The maximum number of n-grams of one query that are scored.
const MAX_LOOKUPS: usize = 64;
const MAX_CANDIDATES: usize = 3;
/// The minimum score of a candidate, as a fraction of the best score.
const MIN_RELATIVE_SCORE: f32 = 0.85;
/// A candidate must contain at least one in this many of the scored n-grams.
const MAX_LOOKUPS_PER_HIT: usize = 10;

/// A sampled n-gram of one function.
#[derive(Clone, Copy, Default)]
struct Ngram {
    hash: u32,
    token_index: u32,
}

/// One occurrence of an n-gram in the module.
#[derive(Clone, Copy, Default)]
struct Posting {
    ngram: Ngram,
    function_index: u32,
}

/// The postings, bucketed by the high bits of their hashes, in compressed sparse row (CSR) form.
struct InvertedIndex {
    postings: Vec<Posting>,
    /// The start of each bucket in `postings`, followed by the end of the last.
    bucket_starts: Vec<u32>,
}

/// An indexed function that may contain the query.
pub(super) struct Candidate {
    pub function_index: usize,
    /// Likely token matches, in the order that [`Differ::diff_tokens`](super::diff::Differ::diff_tokens) requires.
    pub seeds: Vec<TokenPair>,
}

#[derive(Clone, Copy, Default)]
struct ScoreAccumulator {
    hit_count: usize,
    score: f32,
}

struct RankedFunction {
    score: f32,
    length_difference: usize,
    function_index: usize,
}

/// Reusable buffers for [`SimilarityIndex::find_candidates`].
#[derive(Default)]
pub(super) struct QueryScratch {
    ngrams: Vec<Ngram>,
    /// By function index. All are zero between queries.
    accumulators: Vec<ScoreAccumulator>,
    /// The functions whose accumulator is nonzero.
    hit_functions: Vec<usize>,
}

/// The summaries of a module's functions, with their search structures.
pub(super) struct SimilarityIndex {
    /// By function index.
    pub summaries: Vec<FunctionSummary>,
    /// The function indices for each fingerprint, in ascending order.
    by_fingerprint: HashMap<u64, Vec<u32>>,
    /// Built lazily, because an unmodified marked copy matches by fingerprints alone.
    inverted_index: OnceLock<InvertedIndex>,
}

impl SimilarityIndex {
    pub fn new(summaries: Vec<FunctionSummary>) -> Self {
        let mut by_fingerprint: HashMap<u64, Vec<u32>> = HashMap::default();
        for (summary, function_index) in summaries.iter().zip(0..) {
            by_fingerprint.entry(summary.fingerprint).or_default().push(function_index);
        }
        Self { summaries, by_fingerprint, inverted_index: OnceLock::new() }
    }

    /// The first function with `fingerprint` at or after `expected_index`, or else the last one before it.
    pub(crate) fn find_by_fingerprint(&self, fingerprint: u64, expected_index: usize) -> Option<usize> {
        let duplicates = self.by_fingerprint.get(&fingerprint)?;
        let next = duplicates.partition_point(|&function_index| (function_index as usize) < expected_index);
        Some(duplicates[next.min(duplicates.len() - 1)] as usize)
    }

    /// The functions that share the most n-grams with `query_tokens`, best first. Rare n-grams have more weight.
    pub(crate) fn find_candidates(&self, query_tokens: &[u32], scratch: &mut QueryScratch) -> Vec<Candidate> {
        let index = self.inverted_index.get_or_init(|| InvertedIndex::new(&self.summaries));
        let QueryScratch { ngrams, accumulators, hit_functions } = scratch;
        ngrams.clear();
        append_sampled_ngrams(query_tokens, ngrams);
        let stride = ngrams.len().div_ceil(MAX_LOOKUPS).max(1);
        accumulators.resize(self.summaries.len(), ScoreAccumulator::default());
        for ngram in ngrams.iter().step_by(stride) {
            let weight = 1.0 / (index.get_bucket(ngram.hash).len() as f32).sqrt();
            let mut previous_function = None;
            for Posting { function_index, .. } in index.find_postings(ngram.hash) {
                if previous_function.replace(function_index) != Some(function_index) {
                    let ScoreAccumulator { hit_count, score } = &mut accumulators[function_index as usize];
                    hit_functions.extend((*hit_count == 0).then_some(function_index as usize));
                    (*hit_count, *score) = (*hit_count + 1, *score + weight);
                }
            }
        }
        let ranked = hit_functions.drain(..).filter_map(|function_index| {
            let ScoreAccumulator { hit_count, score } = std::mem::take(&mut accumulators[function_index]);
            let length_difference = self.summaries[function_index].token_hashes.len().abs_diff(query_tokens.len());
            let has_enough_hits = hit_count * MAX_LOOKUPS_PER_HIT >= ngrams.len() / stride;
            has_enough_hits.then_some(RankedFunction { score, length_difference, function_index })
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_unstable_by(|left, right| {
            let tie_breaker = |entry: &RankedFunction| (entry.length_difference, entry.function_index);
            right.score.total_cmp(&left.score).then(tie_breaker(left).cmp(&tie_breaker(right)))
        });
        let build_candidate = |&RankedFunction { function_index, .. }: &RankedFunction| {
            let mut seeds = Vec::new();
            if self.summaries[function_index].token_hashes.len() > search_window(query_tokens.len()) {
                for ngram in ngrams.iter() {
                    let postings = index
                        .find_postings(ngram.hash)
                        .rev()
                        .filter(|posting| posting.function_index as usize == function_index);
                    seeds.extend(
                        postings.map(|posting| TokenPair { old: ngram.token_index, new: posting.ngram.token_index }),
                    );
                }
            }
            Candidate { function_index, seeds }
        };
        let is_competitive = |entry: &&RankedFunction| entry.score >= MIN_RELATIVE_SCORE * ranked[0].score;
        ranked.iter().take(MAX_CANDIDATES).take_while(is_competitive).map(build_candidate).collect()
    }
}

fn append_sampled_ngrams(tokens: &[u32], ngrams: &mut Vec<Ngram>) {
    let mut length = ngrams.len();
    ngrams.resize(length + tokens.len(), Ngram::default());
    // A branch on the hash would be unpredictable, so every n-gram is written and the length advances conditionally.
    for (hash, token_index) in tokens.windows(NGRAM_LENGTH).map(hash_ngram).zip(0..) {
        ngrams[length] = Ngram { hash, token_index };
        length += usize::from((hash >> 8).is_multiple_of(SAMPLING_MODULUS));
    }
    ngrams.truncate(length);
}

impl InvertedIndex {
    /// Builds the index with a stable counting sort.
    fn new(summaries: &[FunctionSummary]) -> Self {
        let (mut unsorted, mut ngrams) = (Vec::new(), Vec::new());
        for (summary, function_index) in summaries.iter().zip(0..) {
            append_sampled_ngrams(&summary.token_hashes, &mut ngrams);
            unsorted.extend(ngrams.drain(..).map(|ngram| Posting { ngram, function_index }));
        }
        let mut index =
            Self { postings: vec![Posting::default(); unsorted.len()], bucket_starts: vec![0; unsorted.len() + 2] };
        for posting in &unsorted {
            let bucket_index = index.bucket_index(posting.ngram.hash);
            index.bucket_starts[bucket_index] += 1;
        }
        let mut prefix_sum = 0;
        for count in &mut index.bucket_starts {
            prefix_sum += *count;
            *count = prefix_sum;
        }
        for posting in unsorted.into_iter().rev() {
            let bucket_index = index.bucket_index(posting.ngram.hash);
            index.bucket_starts[bucket_index] -= 1;
            index.postings[index.bucket_starts[bucket_index] as usize] = posting;
        }
        index
    }

    #[inline]
    fn bucket_index(&self, hash: u32) -> usize {
        ((u64::from(hash) * (self.bucket_starts.len() as u64 - 1)) >> 32) as usize
    }

    #[inline]
    fn get_bucket(&self, hash: u32) -> &[Posting] {
        let bucket_index = self.bucket_index(hash);
        &self.postings[self.bucket_starts[bucket_index] as usize..self.bucket_starts[bucket_index + 1] as usize]
    }

    /// The postings with `hash` among the first [`MAX_POSTINGS_PER_LOOKUP`] of its bucket.
    #[inline]
    fn find_postings(&self, hash: u32) -> impl DoubleEndedIterator<Item = Posting> {
        self.get_bucket(hash)
            .iter()
            .take(MAX_POSTINGS_PER_LOOKUP)
            .copied()
            .filter(move |posting| posting.ngram.hash == hash)
    }
}
