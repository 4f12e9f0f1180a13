//! Embedding and detection on real modules: round trips, robustness, false positives and the frozen test vectors.

mod corpus;
mod evidence;
mod graph;
mod limits;
mod rejections;
mod signatures;
mod sites;
mod survival;
mod vectors;
