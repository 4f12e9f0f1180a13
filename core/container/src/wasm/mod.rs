//! The two WebAssembly formats, as far as a container needs them.

pub(crate) mod extent;
pub(crate) mod text;
