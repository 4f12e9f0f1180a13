//! zip archives, and the formats derived from them.

mod read;
mod write;

pub(crate) use read::{LocalHeader, read_members};
pub(crate) use write::{CentralDirectory, MemberEncoder};
