//! The stored formats: keys, receipts, ledgers and recipient lists. `docs/records.md` specifies each.

mod algorithm;
pub(crate) mod copy_name;
mod error;
pub(crate) mod fields;
pub(crate) mod key_file;
pub(crate) mod ledger;
#[cfg(feature = "protected-keys")]
mod protected_key;
mod receipt;
mod recipients;
mod secrets;
mod table;
#[cfg(test)]
mod tests;

pub use error::{KeyError, ReceiptError, RecipientsError, RowError};
pub use jiff::Timestamp;
pub(crate) use key_file::is_key_file;
pub use key_file::{MAX_KEY_BYTES, PublicKeyFile, SecretKeyFile};
pub use ledger::{InvalidLine, Ledger, LedgerError, LedgerLine, LedgerLines};
pub(crate) use receipt::CopyRecord;
pub use receipt::Receipt;
pub use recipients::{DuplicateRecipient, Recipients};
pub use secrets::may_be_secret;
pub(crate) use secrets::{is_receipt_file, is_secret_file};
pub use wasmtint_engine::format::ModuleHash;

/// Maximum size of a receipt or a ledger line. It is enough for a package with 5,000 marked modules.
pub const MAX_RECORD_BYTES: usize = 1 << 20;
