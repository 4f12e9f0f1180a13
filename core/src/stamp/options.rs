//! The options of stamping.

use std::error::Error;

use wasmtint_engine::format::ModuleHash;
use zeroize::Zeroizing;

use super::release::Release;
use crate::{EmbedOptions, Mark, Message, SecretKey};

/// The post-link build steps, such as wasm-bindgen and `wasm-opt`: a function from a module to what is shipped.
pub type Finish = Box<dyn Fn(&[u8]) -> Result<Release, Box<dyn Error + Send + Sync>> + Send + Sync>;

/// The statement that a mark signs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MarkKind {
    /// A recipient and the hash of the release. It has no payload, so the recipient's ID may have any valid length.
    #[default]
    Copy,
    /// A message. With a payload, the message can be extracted with the key alone.
    Message,
}

impl MarkKind {
    pub(super) fn sign(self, key: &SecretKey, message: &Message, release_hash: ModuleHash) -> Mark {
        match self {
            Self::Copy => key.sign_copy(message, release_hash),
            Self::Message => key.sign(message),
        }
    }
}

/// The options of a [`Stamper`](super::Stamper). The default is a copy mark in the code only.
#[derive(Default)]
#[non_exhaustive]
pub struct StampOptions {
    /// The statement that each mark signs.
    pub kind: MarkKind,
    /// The options of the code mark.
    pub embed: EmbedOptions,
    /// The `release` field of new receipts. Defaults to the ledger's label, the package's version, or the file name.
    pub label: Option<Message>,
    /// Whether to mark the data layout too. The release must be a module that was linked with `--emit-relocs`.
    pub move_data: bool,
    /// Runs before the code is marked: once or, with `move_data`, for each copy after its data is permuted.
    pub finish: Option<Finish>,
    /// The first recipient, if known. With `move_data`, their build usually replaces the trial build.
    pub first_recipient: Option<Message>,
    /// The file that the key was parsed from. If it is encrypted, the release is searched for its ciphertext too.
    pub key_file: Option<Zeroizing<Vec<u8>>>,
}
