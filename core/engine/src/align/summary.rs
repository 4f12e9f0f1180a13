//! Tokenizes a function for diffing, and summarizes the state of its sites.
//!
//! A token is the context hash of one definition or use of a local. Tokens are invariant under renumbering of locals
//! and functions, and embedding only permutes them.

use crate::analysis::{FunctionAnalysis, Statement, WebId};
use crate::format::context_hash::{NO_CONTEXT, mix};

/// A function with fewer tokens than this is distinguished from others mainly by its body size.
pub(super) const MIN_DISTINCTIVE_TOKENS: usize = 8;

/// An ID that is out of range for every function. `Option<WebId>` would double the size of the per-token arrays.
const NO_WEB: WebId = WebId(u32::MAX);

/// The tokens of a function, in code order. A `local.tee` yields two, like a `local.set` followed by a `local.get`. A
/// statement without any access to a local yields one.
#[derive(Clone, Default)]
pub(super) struct TokenSequence {
    pub hashes: Vec<u32>,
    /// The web of each token, or [`NO_WEB`] for a statement token.
    pub webs: Vec<WebId>,
    /// The number of tokens before each access, followed by the total.
    access_starts: Vec<u32>,
}

impl TokenSequence {
    /// Replaces the contents with the tokens of `analysis`.
    pub(crate) fn tokenize(&mut self, analysis: &FunctionAnalysis) {
        let accesses = analysis.accesses();
        let capacity = 2 * accesses.len() + analysis.statements().len() + 1;
        self.hashes.resize(capacity, 0);
        self.webs.resize(capacity, WebId(0));
        self.access_starts.clear();
        let statements_without_accesses = analysis
            .statements()
            .iter()
            .map(|statement| &statement.instructions)
            .filter(|range| range.first_access == range.end_access)
            .map(|range| (range.first_access as usize, range.hash));
        let mut length = 0;
        for (end_access, statement_hash) in statements_without_accesses.chain([(accesses.len(), NO_CONTEXT)]) {
            let first_access = self.access_starts.len();
            // A branch on `NO_CONTEXT` would be unpredictable, so every token is written and the length advances
            // conditionally.
            let mut push_token = |hash: u32, web: WebId| {
                (self.hashes[length], self.webs[length]) = (hash, web);
                length += usize::from(hash != NO_CONTEXT);
                length as u32
            };
            let mut start = push_token(NO_CONTEXT, NO_WEB);
            self.access_starts.extend(accesses[first_access..end_access].iter().map(|access| {
                push_token(
                    if access.def_context == NO_CONTEXT { NO_CONTEXT } else { access.def_context ^ 1 },
                    access.web,
                );
                std::mem::replace(&mut start, push_token(access.use_context, access.web))
            }));
            push_token(statement_hash, NO_WEB);
        }
        self.access_starts.push(length as u32);
        self.hashes.truncate(length);
        self.webs.truncate(length);
    }

    /// The index of the first token of the access at `access_index`, or of the next token if that access has none.
    #[inline]
    pub(crate) fn first_token_index(&self, access_index: u32) -> u32 {
        self.access_starts[access_index as usize]
    }

    /// A multiset hash of the tokens, which is independent of their order. For a short function it includes
    /// `body_size`.
    pub fn compute_fingerprint(&self, body_size: usize) -> u64 {
        let widen_hash = |&hash: &u32| u64::from(hash) * u64::from(mix(hash, 1) | 1);
        let seed = if self.hashes.len() < MIN_DISTINCTIVE_TOKENS { body_size as u64 } else { 0 };
        self.hashes.iter().map(widen_hash).fold(seed, u64::wrapping_add)
    }
}

/// The web that `statement` defines, if it ends in a `local.set`.
#[inline]
pub(super) fn find_defined_web(analysis: &FunctionAnalysis, statement: &Statement) -> Option<WebId> {
    statement.sets_local.then(|| analysis.accesses()[statement.instructions.end_access as usize - 1].web)
}

#[derive(Clone, Copy)]
pub(super) struct StatementSummary {
    pub token_index: u32,
    pub hash: u32,
    /// The web that the statement defines, or [`NO_WEB`].
    pub defined_web: WebId,
    /// Equal for all statements of one contiguous sequence.
    pub sequence_id: u32,
}

/// The operands of a binary instruction, or the arms of a `select`.
#[derive(Clone, Copy)]
pub(super) struct OperandPairSummary {
    /// The token indices of the start of the first operand, the start of the second, and the end of the second.
    pub token_boundaries: [u32; 3],
    pub hash: u32,
    pub operand_hashes: [u32; 2],
}

/// A comparison with a constant.
#[derive(Clone, Copy)]
pub(super) struct ComparisonSummary {
    pub next_token_index: u32,
    pub hash: u32,
    /// The hash of the non-constant operand.
    pub operand_hash: u32,
    /// The web of the non-constant operand, or [`NO_WEB`].
    pub compared_web: WebId,
    pub is_inclusive: bool,
}

#[derive(Clone, Copy)]
pub(super) struct WebSummary {
    /// The Wasm index of the web's local.
    pub local_index: u32,
    pub is_merge: bool,
}

/// A direct call.
#[derive(Clone, Copy)]
pub(super) struct CallSummary {
    pub token_index: u32,
    pub callee_wasm_index: u32,
}

/// What matching retains of a function's analysis.
pub(super) struct FunctionSummary {
    pub token_hashes: Box<[u32]>,
    pub token_webs: Box<[WebId]>,
    pub fingerprint: u64,
    pub webs: Box<[WebSummary]>,
    pub statements: Box<[StatementSummary]>,
    /// Sorted by end position.
    pub operand_pairs: Box<[OperandPairSummary]>,
    pub comparisons: Box<[ComparisonSummary]>,
    pub calls: Box<[CallSummary]>,
}

impl FunctionSummary {
    /// `tokens` is a reusable buffer.
    pub fn new(analysis: &FunctionAnalysis, body_size: usize, tokens: &mut TokenSequence) -> Self {
        tokens.tokenize(analysis);
        let (mut sequence_id, mut previous_end) = (0, 0);
        let statements = analysis.statements().iter().map(|statement| {
            let range = &statement.instructions;
            sequence_id += u32::from(range.start != std::mem::replace(&mut previous_end, range.end));
            StatementSummary {
                token_index: tokens.first_token_index(range.first_access),
                hash: range.hash,
                defined_web: find_defined_web(analysis, statement).unwrap_or(NO_WEB),
                sequence_id,
            }
        });
        let operand_pairs = analysis.operand_pairs().iter().map(|pair| {
            let [first, second] = &pair.operands;
            let token_boundaries = [first.first_access, second.first_access, second.end_access]
                .map(|index| tokens.first_token_index(index));
            OperandPairSummary { token_boundaries, hash: pair.hash, operand_hashes: [first.hash, second.hash] }
        });
        let comparisons = analysis.constant_comparisons().iter().map(|comparison| ComparisonSummary {
            next_token_index: tokens.first_token_index(comparison.next_access),
            hash: comparison.hash,
            operand_hash: comparison.operand_hash,
            compared_web: analysis.find_compared_web(comparison).unwrap_or(NO_WEB),
            is_inclusive: comparison.is_inclusive,
        });
        let webs = analysis.webs().iter().map(|web| WebSummary {
            local_index: analysis.locals()[web.local.index()].wasm_index,
            is_merge: web.is_merge,
        });
        let calls = analysis.calls().iter().map(|call| CallSummary {
            token_index: tokens.first_token_index(call.next_access),
            callee_wasm_index: call.callee,
        });
        Self {
            token_hashes: tokens.hashes[..].into(),
            token_webs: tokens.webs[..].into(),
            fingerprint: tokens.compute_fingerprint(body_size),
            webs: webs.collect(),
            statements: statements.collect(),
            operand_pairs: operand_pairs.collect(),
            comparisons: comparisons.collect(),
            calls: calls.collect(),
        }
    }
}
