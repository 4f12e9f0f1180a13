//! Arguments that several commands share.

pub mod case;
pub mod marking;
pub mod original;
pub mod profile;
pub mod report;
pub mod suspect;
