//! Archive formats. Each has a `read_members` function that passes one [`Member`] at a time to a callback.
//! tar and zip also have writers.

pub(crate) mod asar;
mod member;
pub(crate) mod tar;
pub(crate) mod warc;
pub(crate) mod zip;

pub(crate) use member::{Link, Member, MemberHeader};
