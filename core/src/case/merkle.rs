//! The Merkle tree of RFC 6962, section 2.1. Stored seals depend on every rule here.

use sha2::{Digest, Sha256};

pub(super) type NodeHash = [u8; 32];

/// Returns the hash of a leaf whose data is the concatenation of `chunks`.
pub(super) fn hash_leaf(chunks: &[&[u8]]) -> NodeHash {
    chunks.iter().fold(Sha256::new_with_prefix([0]), |hasher, chunk| hasher.chain_update(chunk)).finalize().into()
}

fn hash_children(left: &NodeHash, right: &NodeHash) -> NodeHash {
    Sha256::new_with_prefix([1]).chain_update(left).chain_update(right).finalize().into()
}

/// Returns the leaf count of the left subtree: the largest power of two below `leaf_count`, which is at least 2.
fn get_left_leaf_count(leaf_count: u64) -> u64 {
    1 << (leaf_count - 1).ilog2()
}

fn split_subtrees(leaves: &[NodeHash]) -> (&[NodeHash], &[NodeHash]) {
    leaves.split_at(get_left_leaf_count(leaves.len() as u64) as usize)
}

/// Returns the Merkle tree hash.
pub(super) fn compute_root(leaves: &[NodeHash]) -> NodeHash {
    match leaves {
        [] => Sha256::digest([]).into(),
        [leaf] => *leaf,
        _ => {
            let (left, right) = split_subtrees(leaves);
            hash_children(&compute_root(left), &compute_root(right))
        }
    }
}

/// Returns the audit path of the leaf at `index`: the sibling hashes from the leaf up to the root.
pub(super) fn build_audit_path(leaves: &[NodeHash], index: usize) -> Vec<NodeHash> {
    if leaves.len() <= 1 {
        return Vec::new();
    }
    let (left, right) = split_subtrees(leaves);
    let (mut path, sibling) = match index.checked_sub(left.len()) {
        None => (build_audit_path(left, index), right),
        Some(right_index) => (build_audit_path(right, right_index), left),
    };
    path.push(compute_root(sibling));
    path
}

/// Returns the root that `path` implies for `leaf` at `index` of `leaf_count`, or `None` if `path` has the wrong length.
pub(super) fn evaluate_audit_path(leaf: NodeHash, index: u64, leaf_count: u64, path: &[NodeHash]) -> Option<NodeHash> {
    if index >= leaf_count {
        return None;
    }
    if leaf_count == 1 {
        return path.is_empty().then_some(leaf);
    }
    let ((sibling, path), left_count) = (path.split_last()?, get_left_leaf_count(leaf_count));
    Some(match index.checked_sub(left_count) {
        None => hash_children(&evaluate_audit_path(leaf, index, left_count, path)?, sibling),
        Some(right_index) => {
            hash_children(sibling, &evaluate_audit_path(leaf, right_index, leaf_count - left_count, path)?)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An independent formulation: hash adjacent pairs level by level, and promote an unpaired last node.
    fn compute_root_bottom_up(mut level: Vec<NodeHash>) -> NodeHash {
        while level.len() > 1 {
            let hash_pair = |pair: &[NodeHash]| match pair {
                [left, right] => Sha256::digest([&[1][..], left, right].concat()).into(),
                _ => pair[0],
            };
            level = level.chunks(2).map(hash_pair).collect();
        }
        level[0]
    }

    #[test]
    fn audit_path_verifies_only_at_its_own_index() {
        assert_eq!(hash_leaf(&[b"a", b"b"]), <[u8; 32]>::from(Sha256::digest(b"\0ab")));
        for leaf_count in 1..=35u64 {
            let leaves: Vec<NodeHash> = (0..leaf_count).map(|index| hash_leaf(&[&index.to_le_bytes()])).collect();
            let expected_root = compute_root_bottom_up(leaves.clone());
            assert_eq!(compute_root(&leaves), expected_root);
            for (index, &leaf) in (0..).zip(&leaves) {
                let path = build_audit_path(&leaves, index as usize);
                assert!(path.len() as u32 <= leaf_count.next_power_of_two().ilog2());
                for claimed_index in 0..=leaf_count {
                    let root = evaluate_audit_path(leaf, claimed_index, leaf_count, &path);
                    assert_eq!(root == Some(expected_root), claimed_index == index);
                }
                assert_eq!(evaluate_audit_path(leaf, index, leaf_count, &[&[leaf], &path[..]].concat()), None);
            }
        }
    }
}
