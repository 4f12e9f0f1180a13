//! The data mark on the output of real toolchains: alignment, `.bss`, and detection after other tools have run.

mod alignment;
mod bss;
mod detection;
mod generator;
mod rejection;
