//! `wasmtint keygen`.

use std::borrow::Cow;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use wasmtint_core::{PublicKeyFile, SecretKey, SecretKeyFile};
use zeroize::Zeroizing;

use crate::io::save::{Output, OutputKind};
use crate::io::{is_stdio, load, show};

#[derive(clap::Args)]
pub struct Args {
    /// The path of the secret key. The public key is written to KEY.pub. Neither may exist
    #[arg(short, long, value_name = "KEY")]
    output: PathBuf,
}

#[derive(Serialize)]
struct JsonResult<'a> {
    secret_key_file: Cow<'a, str>,
    public_key_file: Cow<'a, str>,
    fingerprint: String,
}

pub fn run(args: Args, json: bool) -> Result<ExitCode> {
    ensure!(!is_stdio(&args.output), "a secret key is never written to standard output. Pass a file name to -o");
    let (secret_path, public_path) = (&args.output, &load::get_public_key_path(&args.output));
    for path in [secret_path, public_path] {
        ensure!(
            path.symlink_metadata().is_err(),
            "{} already exists, and keygen never overwrites a file: the marks of a lost key cannot be detected. \
             Choose another name",
            show::format_input_path(path)
        );
    }
    let key = generate_key()?;
    let (secret_pem, public_pem) = (key.to_pem(), key.public_key().to_pem());
    let (secret_output, public_output) =
        (Output::new(secret_path, OutputKind::Key, &[])?, Output::new(public_path, OutputKind::Text, &[])?);
    for staged in [secret_output.stage(secret_pem.as_bytes())?, public_output.stage(public_pem.as_bytes())?] {
        staged.commit()?;
    }

    let fingerprint = key.public_key().fingerprint();
    if json {
        let (secret_key_file, public_key_file) = (secret_path.to_string_lossy(), public_path.to_string_lossy());
        show::print_json(&JsonResult { secret_key_file, public_key_file, fingerprint })?;
    } else {
        show::print_line(format_args!(
            "Secret key   {}  (keep it private, and back it up)",
            show::format_input_path(secret_path)
        ))?;
        show::print_line(format_args!("Public key   {}", show::format_input_path(public_path)))?;
        show::print_line(format_args!("Fingerprint  {fingerprint}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn generate_key() -> Result<SecretKey> {
    let mut seed = Zeroizing::new([0; 32]);
    getrandom::fill(&mut *seed).map_err(|error| anyhow!("the system's random number generator failed: {error}"))?;
    Ok(SecretKey::from_seed(&seed))
}
