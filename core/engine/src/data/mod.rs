//! The data carrier: a watermark in the order of a program's data objects.
//!
//! Moving an object requires all references to its address. The linker lists them as relocations if it is given
//! `--emit-relocs`, and a copy contains none. The mark therefore survives a second embedding in the code, and can be
//! detected in any file that contains the program's memory image.
//!
//! ```
//! use wasmtint_engine::data::{LinkedModule, MemoryImage};
//! use wasmtint_engine::format::{Message, SecretKey};
//!
//! # let module = std::fs::read("../../cli/assets/sample-linked.wasm")?;
//! let key = SecretKey::from_seed(&[7; 32]);
//! let mark = key.sign(&Message::new("customer-1")?);
//! let permuted = LinkedModule::analyze(&module, &key)?.permute_data(&mark)?;
//!
//! let sites = MemoryImage::from_module(&permuted.module).find_sites(&key.layout_key());
//! assert!(sites.compute_evidence(&mark).log2_e_value > 64.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bss;
mod chain;
mod error;
mod field;
mod linked;
mod memory;
mod objects;
mod packing;
mod relocations;
mod sites;
mod strip;
#[cfg(test)]
pub(crate) mod test_linker;
#[cfg(test)]
mod tests;
mod toolchain;
mod windows;

pub(crate) use bss::remove_bss;
pub use error::{DataError, StaleRelocations};
pub use linked::{LinkedModule, PermutedModule};
pub use memory::MemoryImage;
pub use sites::{DataEvidence, DataSites};
pub use strip::{has_relocations, strip_link_metadata};
pub use toolchain::may_support_data_mark;

pub use crate::check::data::{DataCheckError, DataLocation, DataViolation, Placement};
