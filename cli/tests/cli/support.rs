//! A temporary directory with the sample and fixed keys, in which tests run programs.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;
use wasmtint_core::SecretKey;
use wasmtint_core::{PublicKeyFile, SecretKeyFile};

pub const SAMPLE: &[u8] = include_bytes!("../../assets/sample.wasm");
pub const BINARY: &str = env!("CARGO_BIN_EXE_wasmtint");
pub const STAMP: &str = "stamp in.wasm -k key --recipients list --out-dir out --ledger ledger";

pub struct TestDirectory(TempDir);

impl TestDirectory {
    /// Contains `in.wasm`, and the key pairs `key` and `other`.
    pub fn new() -> Self {
        let directory = Self(TempDir::new().unwrap());
        directory.write("in.wasm", SAMPLE);
        for (name, seed) in [("key", 1), ("other", 2)] {
            let key = SecretKey::from_seed(&[seed; 32]);
            directory.write(name, key.to_pem().as_bytes());
            directory.write(&format!("{name}.pub"), key.public_key().to_pem());
        }
        directory
    }

    /// Also contains `marked.wasm` and its `receipt`, for the message `customer-1`.
    pub fn with_marked_module() -> Self {
        let directory = Self::new();
        directory.run("embed in.wasm -k key -m customer-1 -o marked.wasm --receipt receipt").assert_status(0);
        directory
    }

    /// Also contains the `list` of `recipients`, their copies in `out`, and the `ledger`.
    pub fn with_stamped_copies(recipients: &str) -> Self {
        let directory = Self::new();
        directory.write("list", recipients);
        directory.run(STAMP).assert_status(0);
        directory
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn read_text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn list_files(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).into_iter().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn create_process(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for variable in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "WASMTINT_PASSPHRASE"] {
            command.env_remove(variable);
        }
        command
    }

    /// A wasmtint command with `arguments`, which are split at spaces.
    pub fn create_command(&self, arguments: &str) -> Command {
        let mut command = self.create_process(BINARY);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> CommandOutput {
        self.create_command(arguments).run()
    }

    /// Runs a shell script, in which `$W` is wasmtint.
    pub fn run_shell(&self, script: &str) -> CommandOutput {
        self.create_process("sh").args(["-ec", script]).env("W", BINARY).run()
    }
}

pub trait RunCommand {
    fn run(&mut self) -> CommandOutput;
}

impl RunCommand for Command {
    fn run(&mut self) -> CommandOutput {
        self.output().unwrap().into()
    }
}

#[derive(Debug)]
pub struct CommandOutput {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for CommandOutput {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

pub fn parse_json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Replaces the character after the first `marker` with another hexadecimal digit.
pub fn change_digit_after(text: &str, marker: &str) -> String {
    let offset = text.find(marker).unwrap() + marker.len();
    let digit = if text[offset..].starts_with('0') { "1" } else { "0" };
    [&text[..offset], digit, &text[offset + 1..]].concat()
}

impl CommandOutput {
    /// Compares the exit status and both output streams with `snapshots/{name}.snap`.
    #[track_caller]
    pub fn assert_snapshot(self, name: &str) -> Self {
        let status = self.status.map_or("signal".into(), |status| status.to_string());
        let output = format!("status: {status}\n--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr);
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, mask_variable_text(&output));
        });
        self
    }

    /// Asserts exit status 2, an empty standard output, and the error message in `snapshots/{name}.snap`.
    #[track_caller]
    pub fn assert_rejected(self, name: &str) -> Self {
        assert_eq!(self.stdout, "");
        self.assert_status(2).assert_snapshot(name)
    }
}

/// Replaces temporary directories, timestamps and hashes, which differ between test runs.
fn mask_variable_text(output: &str) -> String {
    let patterns = [
        (r"(/[\w.-]+)*/\.tmp\w{6}", "[DIRECTORY]"),
        (r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?(Z| UTC)?)?", "[TIME]"),
        (r"\b[0-9a-f]{64}\b", "[SHA-256]"),
    ];
    patterns.iter().fold(output.to_owned(), |text, (pattern, mask)| {
        regex_lite::Regex::new(pattern).unwrap().replace_all(&text, *mask).into_owned()
    })
}
