//! The interface through which the embedder tells the carriers which bits to encode.

use crate::format::Site;

/// Maps a site to the bit that it should encode, or to `None` if the mark does not use the site.
pub trait TargetPattern: Fn(&Site) -> Option<bool> {}

impl<T: Fn(&Site) -> Option<bool>> TargetPattern for T {}
