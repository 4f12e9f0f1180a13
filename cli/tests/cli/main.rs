//! Drives the real binary on the sample module.

mod advice;
mod authority;
mod cases;
mod classic;
mod compare;
mod containers;
mod data;
mod debug;
mod keys;
mod leaks;
mod lists;
mod marking;
mod originals;
mod packages;
mod receipts;
mod reports;
mod seals;
mod stamping;
mod stress;
mod support;
mod tracing;
mod vectors;
mod verdicts;
