//! Reads files, modules, keys and receipts. Every error names the file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail, ensure};
use wasmtint_core::MAX_MODULE_BYTES;
use wasmtint_core::input::{self, ExtractedModule, find_modules};
use wasmtint_core::record::{KeyError, Ledger, MAX_KEY_BYTES, MAX_RECORD_BYTES, Receipt};
use wasmtint_core::stamp::{Contents, Release};
use wasmtint_core::{DebugMode, read_external_debug_path};
use wasmtint_core::{PublicKey, SecretKey};
use wasmtint_core::{PublicKeyFile, SecretKeyFile};
use zeroize::Zeroizing;

use super::{directory, is_stdio, save, show};

pub const PASSPHRASE_VARIABLE: &str = "WASMTINT_PASSPHRASE";

/// Opens a file or `-`, and returns its length if that is known.
fn open_input(path: &Path) -> Result<(Box<dyn BufRead>, Option<u64>)> {
    static IS_STDIN_CONSUMED: AtomicBool = AtomicBool::new(false);
    if is_stdio(path) {
        ensure!(
            !IS_STDIN_CONSUMED.swap(true, Ordering::Relaxed),
            "only one input can be `-`. Pass the others as files"
        );
        return Ok((Box::new(io::stdin().lock()), None));
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "expected a file, but the path is a directory");
    Ok((Box::new(BufReader::with_capacity(1 << 16, file)), Some(metadata.len())))
}

fn read_with_limit(path: &Path, max_bytes: usize, description: &str) -> Result<Vec<u8>> {
    let read = || {
        let (reader, length) = open_input(path)?;
        let (length, mut bytes) = (length.unwrap_or(0), Vec::new());
        if length <= max_bytes as u64 {
            bytes.try_reserve_exact(length as usize)?;
            if reader.take(max_bytes as u64 + 1).read_to_end(&mut bytes)? <= max_bytes {
                return Ok(bytes);
            }
        }
        bail!("the file exceeds the limit of {} bytes for {description}. Check the path", show::format_count(max_bytes))
    };
    read().with_context(|| format!("cannot read {}", show::format_input_path(path)))
}

/// Reads a file or `-`.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    read_with_limit(path, MAX_MODULE_BYTES, "an input")
}

/// Reads a file, `-`, or a directory tree.
pub fn read_contents(path: &Path) -> Result<Contents> {
    if !path.is_dir() {
        return read_bytes(path).map(Contents::File);
    }
    directory::read_entries(path)
        .map(Contents::Directory)
        .with_context(|| format!("cannot read {}", show::format_input_path(path)))
}

/// Reads a module or a package to issue copies of.
pub fn read_release(path: &Path) -> Result<Release> {
    let absolute_path = if is_stdio(path) { PathBuf::new() } else { std::path::absolute(path)? };
    Release::read(&absolute_path.file_name().unwrap_or_default().to_string_lossy(), read_contents(path)?)
        .with_context(|| show::format_input_path(path))
}

/// Extracts the modules from a file of any supported format. The result is never empty.
pub fn read_modules(path: &Path) -> Result<Vec<ExtractedModule<'static>>> {
    find_modules(read_bytes(path)?).with_context(|| show::format_input_path(path))
}

/// Extracts the only module from a file, in which it may be text, compressed or embedded.
pub fn read_module(path: &Path) -> Result<Vec<u8>> {
    Ok(input::find_single_module(read_bytes(path)?).with_context(|| show::format_input_path(path))?.into())
}

/// Reads a module that will be rewritten. Containers are rejected, because the output would lose them.
pub fn read_plain_module(path: &Path) -> Result<Vec<u8>> {
    Ok(input::read_plain_module(read_bytes(path)?).with_context(|| show::format_input_path(path))?.into())
}

/// Reads the separate DWARF file of the `module` at `path`: `explicit_path`, or else the local file that the module
/// refers to, if `mode` needs it. A URL is never fetched.
pub fn read_debug_file(
    path: &Path,
    module: &[u8],
    explicit_path: Option<&Path>,
    mode: DebugMode,
) -> Result<Option<(PathBuf, Vec<u8>)>> {
    let url = read_external_debug_path(module).filter(|_| mode == DebugMode::Keep);
    let referenced_path =
        url.map(|url| save::get_parent_directory(path).join(url.strip_prefix("file://").unwrap_or(&url)));
    let debug_path = explicit_path.map(Path::to_owned).or(referenced_path.filter(|path| path.is_file()));
    debug_path.map(|path| read_bytes(&path).map(|dwarf| (path, dwarf))).transpose()
}

/// Returns `NAME` if `source` is `env://NAME`.
pub fn parse_variable_name(source: &Path) -> Option<&str> {
    source.to_str()?.strip_prefix("env://")
}

/// Reads a key file, `-`, or the environment variable of `env://NAME`.
pub fn read_key_file(source: &Path) -> Result<Zeroizing<Vec<u8>>> {
    let (text, variable) = (source.to_string_lossy(), parse_variable_name(source));
    let exists = variable.map_or_else(|| source.exists(), |variable| std::env::var_os(variable).is_some());
    let has_existing_parent = text.contains('/') && save::get_parent_directory(source).is_dir();
    let may_be_key = text.len() >= 40 && !text.contains(['.', '_']) && !has_existing_parent;
    ensure!(
        exists || !may_be_key,
        "the key's file or variable does not exist. The argument is not shown, because it may be the key itself"
    );
    let Some(variable) = variable else {
        return read_with_limit(source, MAX_KEY_BYTES, "a key").map(Zeroizing::new);
    };
    let value = std::env::var_os(variable).with_context(|| {
        format!("the environment variable {} is not set. Put the key in it", show::escape_text(variable))
    })?;
    Ok(Zeroizing::new(value.into_encoded_bytes()))
}

/// Reads and parses a secret key.
pub fn read_secret_key(source: &Path) -> Result<SecretKey> {
    parse_secret_key(source, &read_key_file(source)?)
}

/// Parses the `file` that was read from `source`. A passphrase is taken from the environment, or else from a prompt.
pub fn parse_secret_key(source: &Path, file: &[u8]) -> Result<SecretKey> {
    let key = match SecretKey::parse(file, None) {
        Err(KeyError::PassphraseNeeded) => SecretKey::parse(file, Some(&read_passphrase(source)?)),
        key => key,
    };
    let key = key.with_context(|| show::format_input_path(source))?;
    // PKCS#8 has no checksum: a changed digit yields another valid key, which only the public key can reveal.
    let public_path = get_public_key_path(source);
    if public_path.is_file() && read_public_keys(&public_path).is_ok_and(|keys| !keys.contains(&key.public_key())) {
        bail!(
            "{}: the key does not match {}, so one of them is corrupt or was replaced. \
             Restore the pair, or move the public key away if it is the stale one",
            show::format_input_path(source),
            show::format_input_path(&public_path)
        );
    }
    Ok(key)
}

fn read_passphrase(source: &Path) -> Result<Zeroizing<String>> {
    let format_error = || {
        format!(
            "{}: the key is encrypted. Put its passphrase in {PASSPHRASE_VARIABLE}",
            show::format_input_path(source)
        )
    };
    if let Ok(passphrase) = std::env::var(PASSPHRASE_VARIABLE) {
        return Ok(Zeroizing::new(passphrase));
    }
    ensure!(io::stderr().is_terminal(), format_error());
    rpassword::prompt_password(format!("Passphrase for {}: ", show::format_input_path(source)))
        .map(Zeroizing::new)
        .with_context(format_error)
}

/// Returns the conventional path of the public key for `secret_path`.
pub fn get_public_key_path(secret_path: &Path) -> PathBuf {
    let mut path = secret_path.as_os_str().to_owned();
    path.push(".pub");
    path.into()
}

/// Reads every public key in a file.
pub fn read_public_keys(source: &Path) -> Result<Vec<PublicKey>> {
    PublicKey::parse_all(&read_key_file(source)?).with_context(|| show::format_input_path(source))
}

/// Reads a receipt, and verifies its signatures under its embedded key.
pub fn read_receipt(path: &Path) -> Result<Receipt> {
    let file = read_with_limit(path, MAX_RECORD_BYTES, "a receipt")?;
    Receipt::parse(&file).with_context(|| show::format_input_path(path))
}

/// Opens a file or `-` for streaming.
pub fn open_reader(path: &Path) -> Result<Box<dyn BufRead>> {
    Ok(open_input(path).with_context(|| format!("cannot read {}", show::format_input_path(path)))?.0)
}

/// Reads a ledger without locking it.
pub fn read_ledger(path: &Path) -> Result<Ledger> {
    Ledger::read(open_reader(path)?).with_context(|| show::format_input_path(path))
}
