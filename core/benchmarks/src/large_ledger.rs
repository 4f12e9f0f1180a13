//! `large-ledger KEY_FILE LINE_COUNT` prints a ledger for the speed benchmark. Its last recipient is "customer".

use rayon::prelude::*;
use wasmtint_core::record::{ModuleHash, Receipt};
use wasmtint_core::{SecretKey, SecretKeyFile};
use wasmtint_tests::create_message;

pub fn run(arguments: &[&str]) -> anyhow::Result<()> {
    let [key_path, line_count] = arguments else { anyhow::bail!("usage: large-ledger KEY_FILE LINE_COUNT") };
    let key = SecretKey::parse(&std::fs::read(key_path)?, None)?;
    let line_count: usize = line_count.parse()?;
    let format_line = |line_number: usize| {
        let recipient = if line_number == line_count { "customer".into() } else { format!("user-{line_number}") };
        let mark = key.sign(&create_message(&recipient));
        let receipt = Receipt::issue(&key, &mark, ModuleHash::of(b""), ModuleHash::of(recipient.as_bytes()));
        receipt.with_file(format!("{recipient}.wasm")).to_json() + "\n"
    };
    print!("{}", (1..=line_count).into_par_iter().map(format_line).collect::<String>());
    Ok(())
}
