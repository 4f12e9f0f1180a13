//! Memoizes the validation and checking of rewritten function bodies.
//!
//! A function with few selected sites has few variants, which recur in the copies of a release. The key is the exact
//! byte difference from the original, so a hit is a body that has already passed every check.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use crate::evidence::SiteEditScript;

/// A function with more selected sites seldom repeats a variant, and is not cached.
pub(super) const MAX_CACHED_SITE_COUNT: usize = 6;
/// Bounds the memory use for any number of copies.
const MAX_VARIANTS_PER_FUNCTION: usize = 16;

/// The result of analyzing a rewritten body that passed the checker.
pub(super) struct VerifiedBody {
    pub site_edits: SiteEditScript,
    pub function_hash: u32,
}

/// The offset and the new value of each changed byte.
#[derive(PartialEq)]
pub(super) struct BytePatch(Vec<(u32, u8)>);

impl BytePatch {
    pub(crate) fn diff(before: &[u8], after: &[u8]) -> Self {
        const CHUNK_BYTES: usize = 64;
        let mut changes = Vec::new();
        let chunks = before.chunks(CHUNK_BYTES).zip(after.chunks(CHUNK_BYTES));
        for ((old_chunk, new_chunk), start) in chunks.zip((0..).step_by(CHUNK_BYTES)) {
            if old_chunk != new_chunk {
                let bytes = (start..).zip(new_chunk).zip(old_chunk);
                changes.extend(bytes.filter(|((_, new), old)| new != old).map(|((offset, &new), _)| (offset, new)));
            }
        }
        Self(changes)
    }
}

type Variant = (BytePatch, Arc<VerifiedBody>);

/// The verified variants, by function index.
#[derive(Default)]
pub(super) struct VerificationCache(Mutex<HashMap<usize, Vec<Variant>>>);

impl VerificationCache {
    /// Returns the cached result for the function with `patch` applied, or else calls `verify`. Errors are not cached.
    pub(crate) fn get_or_verify<Error>(
        &self,
        function_index: usize,
        patch: BytePatch,
        verify: impl FnOnce() -> Result<Arc<VerifiedBody>, Error>,
    ) -> Result<Arc<VerifiedBody>, Error> {
        let lock_map = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, body)) =
            lock_map().entry(function_index).or_default().iter().find(|(cached, _)| *cached == patch)
        {
            return Ok(Arc::clone(body));
        }
        let body = verify()?;
        if let Some(variants) =
            lock_map().get_mut(&function_index).filter(|variants| variants.len() < MAX_VARIANTS_PER_FUNCTION)
        {
            variants.push((patch, Arc::clone(&body)));
        }
        Ok(body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_accepted_patch_of_the_same_function_is_a_hit() {
        let (cache, before) = (VerificationCache::default(), [7; 200]);
        let is_miss = |function_index, (offset, byte), is_valid: bool| {
            let (mut after, mut was_verified) = (before, false);
            after[offset] = byte;
            let result = cache.get_or_verify(function_index, BytePatch::diff(&before, &after), || {
                was_verified = true;
                is_valid
                    .then(|| Arc::new(VerifiedBody { site_edits: SiteEditScript::default(), function_hash: 0 }))
                    .ok_or(())
            });
            assert_eq!(result.is_ok(), is_valid);
            was_verified
        };
        assert!(is_miss(0, (199, 1), true) && !is_miss(0, (199, 1), true));
        assert!(is_miss(1, (199, 1), true) && is_miss(0, (199, 2), true) && is_miss(0, (135, 1), true));
        assert!(is_miss(2, (0, 1), false) && is_miss(2, (0, 1), false));
    }
}
