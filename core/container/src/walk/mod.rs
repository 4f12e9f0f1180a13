//! The depth-first traversal of nested containers, which reading and writing back share.
//!
//! A file is a tree. Its nodes are byte sequences, and its edges are archive members, compressed streams and encoded
//! strings. The [`Walker`] decodes each edge within the budget, and a [`Visitor`] folds the tree bottom-up.

mod carve;
mod unstructured;
mod visitor;
mod walker;

pub(crate) use visitor::{NodeKind, Visitor};
pub(crate) use walker::Walker;
