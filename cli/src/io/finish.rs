//! Executes the shell command of `--finish`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use wasmtint_core::stamp::{Finish, Release};

use super::{is_stdio, load};

/// Wraps `command` as a finish step. Its input has the file name of `input_path`, because tools derive their output
/// names from it. The variables with the key and the passphrase are removed from its environment.
pub fn build_shell_step(command: String, input_path: &Path, key_source: &Path) -> Finish {
    let file_name = input_path.file_name().filter(|_| !is_stdio(input_path)).unwrap_or("module".as_ref());
    let file_name = Path::new(file_name).with_extension("wasm");
    let secret_variables: Vec<String> =
        load::parse_variable_name(key_source).into_iter().chain([load::PASSPHRASE_VARIABLE]).map(Into::into).collect();
    let execution_lock = Mutex::new(());
    let execute = move |module: &[u8]| -> Result<Release> {
        let directory = tempfile::Builder::new().prefix("wasmtint-").tempdir()?;
        #[cfg(unix)]
        fs::set_permissions(&directory, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let (input, output) = (directory.path().join(&file_name), directory.path().join("finished"));
        fs::write(&input, module)?;
        let (program, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let mut shell = Command::new(program);
        shell.args([flag, &command]).stdin(Stdio::null()).stdout(io::stderr());
        shell.env("WASMTINT_IN", &input).env("WASMTINT_OUT", &output);
        for variable in &secret_variables {
            shell.env_remove(variable);
        }
        // Concurrent commands that share a temporary file would give one recipient another's data. The lock also
        // covers reading the output, which may be a symbolic link to such a file.
        let _guard = execution_lock.lock().ok().context("an earlier --finish command panicked")?;
        let status = shell.status().with_context(|| format!("cannot start {program}"))?;
        ensure!(status.success(), "the --finish command ended with {status}");
        ensure!(
            output.exists(),
            "the --finish command did not create $WASMTINT_OUT. Put the command in single quotes, so that your own \
             shell does not expand the variable"
        );
        load::read_release(&output)
    };
    Box::new(move |module| Ok(execute(module)?))
}
