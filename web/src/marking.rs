//! The exports that generate keys, issue marked copies and visualize a mark.

use serde::{Deserialize, Serialize};
#[cfg(target_arch = "wasm32")]
use wasm_bindgen::prelude::wasm_bindgen;
use wasmtint_core::input::read_plain_module;
use wasmtint_core::record::{Ledger, Timestamp};
use wasmtint_core::report::{MarkVisualizer, MemoryView};
use wasmtint_core::stamp::{CopySummary, IssuedCopy, MarkKind, Release, StampOptions, Stamper};
use wasmtint_core::{DETECTION_THRESHOLD_BITS, DebugMode, Message, PublicKeyFile, SecretKey, SecretKeyFile, Suspect};

use crate::{Result, to_json};

/// Derives a secret key from a `seed` of 32 random bytes, and returns it as PEM text.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub fn derive_secret_key(seed: &[u8]) -> Result<String> {
    Ok(SecretKey::from_seed(seed.try_into()?).to_pem().to_string())
}

/// Returns the public key of the key file `secret_key`, as PEM text.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub fn derive_public_key(secret_key: &[u8]) -> Result<String> {
    Ok(SecretKey::parse(secret_key, None)?.public_key().to_pem())
}

/// Returns the text that terminates the last line of `ledger`, which is empty if that line is complete.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub fn get_ledger_terminator(ledger: &[u8]) -> Result<String> {
    let terminator = Ledger::read(ledger)?.build_line_terminator();
    Ok(if ledger.is_empty() || ledger.ends_with(b"\n") { String::new() } else { terminator })
}

/// The marking options of the package that are not files. An absent option keeps its default.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MarkingSettings {
    is_copy_mark: bool,
    release: Option<String>,
    move_data: Option<bool>,
    carriers: Option<Vec<String>>,
    min_evidence: Option<f64>,
    payload: Option<bool>,
    max_growth: Option<f64>,
    debug: Option<DebugMode>,
}

impl MarkingSettings {
    fn into_stamp_options(self) -> Result<StampOptions> {
        let mut options = StampOptions::default();
        options.kind = if self.is_copy_mark { MarkKind::Copy } else { MarkKind::Message };
        options.label = self.release.as_deref().map(Message::from_user_input).transpose()?;
        options.move_data = self.move_data.unwrap_or(options.move_data);
        let embed = &mut options.embed;
        if let Some(carriers) = self.carriers {
            embed.carriers = carriers.iter().map(|carrier| Ok(carrier.parse()?)).collect::<Result<_>>()?;
        }
        embed.min_evidence = self.min_evidence.unwrap_or(embed.min_evidence);
        embed.payload = self.payload.unwrap_or(embed.payload);
        embed.max_growth_percent = self.max_growth.or(embed.max_growth_percent);
        embed.debug = self.debug.unwrap_or(embed.debug);
        Ok(options)
    }
}

/// Owns a [`Stamper`] on behalf of JavaScript.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub struct StamperHandle(Stamper);

#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
impl StamperHandle {
    /// Analyzes `module`, and checks it against `ledger` if there is one. `settings` is JSON.
    pub fn new(
        module: Vec<u8>,
        secret_key: &[u8],
        settings: &str,
        debug_file: Option<Vec<u8>>,
        ledger: Option<Vec<u8>>,
    ) -> Result<StamperHandle> {
        let mut options = serde_json::from_str::<MarkingSettings>(settings)?.into_stamp_options()?;
        options.embed.external_debug_info = debug_file;
        let release = Release::module("", read_plain_module(module)?.into_owned());
        let key = SecretKey::parse(secret_key, None)?;
        Ok(Self(match ledger {
            Some(ledger) => Stamper::with_ledger(release, &key, options, Ledger::read(&ledger[..])?)?,
            None => Stamper::new(release, &key, options)?,
        }))
    }

    /// Issues a copy. For a copy mark, `message` is the recipient's ID.
    pub fn issue(&self, message: &str, unix_seconds: f64) -> Result<CopyHandle> {
        Ok(CopyHandle(self.0.issue(&Message::from_user_input(message)?, Timestamp::from_second(unix_seconds as i64)?)?))
    }
}

/// The package's `Embedded`, without the module's bytes.
#[derive(Serialize)]
struct EmbedResult<'a> {
    #[serde(flatten)]
    summary: CopySummary,
    receipt: String,
    #[serde(rename = "line")]
    ledger_line: String,
    #[serde(rename = "file")]
    file_name: &'a str,
}

/// The package's `ReadBack`.
#[derive(Serialize)]
struct ReadBackResult {
    message: Option<Message>,
    odds: String,
    #[serde(rename = "key")]
    key_fingerprint: String,
    #[serde(rename = "found_bits")]
    detection_threshold_bits: f64,
}

/// Owns an [`IssuedCopy`] on behalf of JavaScript, with the analysis that its visualizations need.
#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
pub struct CopyHandle(IssuedCopy);

#[cfg_attr(target_arch = "wasm32", wasm_bindgen)]
impl CopyHandle {
    /// Returns the marked module.
    pub fn get_module(&self) -> Vec<u8> {
        self.module_bytes().into()
    }

    /// Returns the JSON that `wasmtint embed --json` prints, with the receipt, the ledger line and the file name.
    pub fn get_result(&self) -> Result<String> {
        let Self(copy) = self;
        let format_line = || copy.receipt.clone().with_file(copy.name.clone()).to_json();
        to_json(&EmbedResult {
            summary: copy.summary(),
            receipt: copy.receipt.to_json(),
            ledger_line: if copy.is_recorded { String::new() } else { format_line() },
            file_name: &copy.name,
        })
    }

    /// Extracts the message from the marked module with only `secret_key`.
    pub fn read_back(&self, secret_key: &[u8]) -> Result<String> {
        let key = SecretKey::parse(secret_key, None)?;
        to_json(&ReadBackResult {
            message: Suspect::read(self.module_bytes())?.extract(&key).message,
            odds: self.0.detection().odds(),
            key_fingerprint: key.public_key().fingerprint(),
            detection_threshold_bits: DETECTION_THRESHOLD_BITS,
        })
    }

    /// Draws the distribution of the evidence over the code, as SVG.
    pub fn draw_evidence_map(&self, width: u32) -> String {
        self.visualizer().render_evidence_map(width)
    }

    /// Lists the `max_count` functions with the most agreeing sites.
    pub fn list_functions(&self, max_count: usize) -> Result<String> {
        to_json(&self.visualizer().list_functions(max_count))
    }

    /// Returns the index of a small function with many recolored webs.
    pub fn find_example_function(&self) -> Option<usize> {
        self.visualizer().select_example_function()
    }

    /// Draws one subgraph of a function's interference graph at each of the three steps of embedding.
    pub fn draw_function(&self, function_index: usize, subgraph_index: Option<usize>) -> Result<String> {
        to_json(&self.visualizer().render_function(function_index, subgraph_index)?)
    }

    /// Lists the instructions that access the webs of that subgraph, and the function's swaps.
    pub fn list_instructions(&self, function_index: usize, subgraph_index: Option<usize>) -> Result<String> {
        to_json(&self.visualizer().disassemble_function(function_index, subgraph_index)?)
    }

    /// Draws the memory layout before and after marking. The result is `null` if no data was moved.
    pub fn draw_memory(&self, width: u32) -> Result<String> {
        to_json(&(!self.0.objects.is_empty()).then(|| MemoryView::new(&self.0.objects, width)))
    }

    fn module_bytes(&self) -> &[u8] {
        self.0.contents.as_file().expect("the copy of a bare module is a file")
    }

    fn visualizer(&self) -> MarkVisualizer<'_, 'static> {
        let (embedder, marked) = self.0.modules().next().expect("a bare module is always marked");
        MarkVisualizer::new(embedder, marked)
    }
}
