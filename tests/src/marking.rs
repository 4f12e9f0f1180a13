//! Creates marked copies.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasmtint_core::{EmbedOptions, MarkedModule, Message, embed};
use wasmtint_engine::module::Module;

use crate::create_test_key;

/// Converts `text` to a message.
pub fn create_message(text: &str) -> Message {
    Message::new(text).unwrap()
}

/// Embeds the message `text` in `module`, with the default options.
pub fn embed_message(module: &[u8], key_index: u8, text: &str) -> MarkedModule {
    embed(module, &create_test_key(key_index), &create_message(text), &EmbedOptions::default()).unwrap()
}

/// A collusion attack: takes each function from a randomly selected member of `copies`.
pub fn mix_functions(copies: &[&[u8]], seed: u64) -> Vec<u8> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut mixed = copies[0].to_vec();
    for function in Module::parse(copies[0]).unwrap().functions {
        let source = copies[random.next_u32() as usize % copies.len()];
        mixed[function.body.clone()].copy_from_slice(&source[function.body]);
    }
    mixed
}
