//! One file for each subcommand, with its `Args` and its `run`.

pub mod audit;
pub mod capture;
pub mod classic;
pub mod compare;
pub mod completions;
pub mod demo;
pub mod embed;
pub mod extract;
pub mod inspect;
pub mod keygen;
pub mod profile;
pub mod seal;
pub mod stamp;
pub mod stress;
pub mod trace;
pub mod verify;
