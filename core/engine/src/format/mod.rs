//! The frozen watermark format: key derivation, site IDs, the keyed layout, the payload code and the mixture weights.
//!
//! Stored marks depend on every value that is computed here, so a rule may be added but never changed.
//! `docs/format.md` is the specification.

pub mod context_hash;
pub mod convolutional;
pub mod data;
mod fingerprint;
pub mod key;
mod layout;
mod message;
pub mod mixture;
mod pattern;
pub mod payload;
mod prf;
mod site;

pub use fingerprint::*;
pub use key::*;
pub use layout::*;
pub use message::*;
pub use pattern::*;
pub use payload::PayloadClass;
pub use site::*;
