//! The `stress` workflow: detects one mark in the unmodified module, and again after each transformation.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Transformation;
use crate::examine::Outcome;
use crate::record::{Receipt, ReceiptError};
use crate::{Carrier, CarrierEvidence, Mark, Message, ModuleError, SecretKey, Suspect, Verdict, wasm_opt};

const WASM_OPT_LEVELS: [&str; 3] = ["-O2", "-O3", "-Oz"];

/// Runs `wasm-opt` on a module with the given arguments, and returns the output module or an error message.
pub type WasmOpt = fn(module: &[u8], arguments: &[&str]) -> Result<Vec<u8>, String>;

/// Specifies the mark that a stress test detects.
pub struct StressTest {
    mark: Mark,
    /// Present if the mark has a payload and its secret key was given.
    extraction_key: Option<SecretKey>,
}

/// The rows of a stress test. It serializes to the JSON of `stress`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct StressResult {
    /// The row of the unmodified module, followed by one for each transformation.
    #[serde(rename = "transformations")]
    pub rows: Vec<StressRow>,
}

/// The result of one transformation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StressRow {
    /// The identifier of the transformation.
    pub name: String,
    /// The row heading in text output.
    #[serde(skip)]
    pub title: String,
    /// What remains of the mark.
    #[serde(flatten)]
    pub measurement: StressMeasurement,
}

/// What remains of a mark after one transformation.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum StressMeasurement {
    /// The transformation succeeded.
    Measured {
        /// Whether the mark is still found.
        verdict: Verdict,
        /// The remaining evidence.
        evidence_bits: f64,
        /// The remaining evidence by carrier.
        carriers: BTreeMap<Carrier, CarrierEvidence>,
        /// Whether the message can still be decoded. Absent without the secret key, and for a copy mark.
        #[serde(rename = "extracts")]
        is_extractable: Option<bool>,
    },
    /// The transformation failed.
    Skipped {
        /// The error message.
        #[serde(rename = "skipped")]
        reason: String,
    },
}

impl StressTest {
    /// Tests the message mark of `message`.
    pub fn from_message(key: SecretKey, message: &Message) -> Self {
        Self { mark: key.sign(message), extraction_key: Some(key) }
    }

    /// Tests the mark of `receipt`. With the secret `key`, extraction of a message mark is tested too.
    ///
    /// # Errors
    ///
    /// Fails if `key` did not sign `receipt`.
    pub fn from_receipt(receipt: &Receipt, key: Option<SecretKey>) -> Result<Self, ReceiptError> {
        key.iter().try_for_each(|key| receipt.check_key(&key.public_key()))?;
        let mark = receipt.mark();
        Ok(Self { extraction_key: key.filter(|_| !mark.is_copy()), mark })
    }

    /// Returns the rows for `module`. They are computed lazily, because some take minutes. If the unmodified module does
    /// not contain the mark, its row is the only one. The `wasm-opt` rows are included if `wasm_opt` is given.
    ///
    /// # Errors
    ///
    /// Fails if `module` is invalid.
    pub fn measure_transformations(
        &self,
        module: &[u8],
        seed: u64,
        wasm_opt: Option<WasmOpt>,
    ) -> Result<impl Iterator<Item = StressRow>, ModuleError> {
        let baseline = StressRow::new("nothing", "nothing", self.detect_mark(module)?);
        let is_marked = baseline.is_found();
        let built_in_rows = Transformation::ALL.into_iter().map(move |transformation| {
            let output = transformation.apply(module, seed).map_err(|error| error.to_string());
            StressRow::new(transformation.name(), transformation.title(), self.measure_output(output))
        });
        let wasm_opt_rows = wasm_opt.into_iter().flat_map(move |wasm_opt| {
            WASM_OPT_LEVELS.into_iter().map(move |level| {
                let arguments: Vec<_> = [level].into_iter().chain(wasm_opt::feature_flags()).collect();
                let output = wasm_opt(module, &arguments).or_else(|_| wasm_opt(module, &[level, "--all-features"]));
                let name = format!("wasm-opt {level}");
                StressRow::new(&name, &name, self.measure_output(output))
            })
        });
        Ok([baseline].into_iter().chain(is_marked.then(|| built_in_rows.chain(wasm_opt_rows)).into_iter().flatten()))
    }

    fn measure_output(&self, output: Result<Vec<u8>, String>) -> StressMeasurement {
        let measurement = output.and_then(|module| self.detect_mark(&module).map_err(|error| error.to_string()));
        measurement.unwrap_or_else(|reason| StressMeasurement::Skipped { reason })
    }

    fn detect_mark(&self, module: &[u8]) -> Result<StressMeasurement, ModuleError> {
        let suspect = Suspect::read(module)?;
        let detection = suspect.verify(&self.mark);
        let decodes_message = |key| suspect.extract(key).message.as_ref() == Some(self.mark.message());
        Ok(StressMeasurement::Measured {
            verdict: detection.verdict,
            evidence_bits: detection.evidence_bits,
            carriers: detection.carriers,
            is_extractable: self.extraction_key.as_ref().map(decodes_message),
        })
    }
}

impl StressRow {
    fn new(name: &str, title: &str, measurement: StressMeasurement) -> Self {
        Self { name: name.into(), title: title.into(), measurement }
    }

    /// Whether the mark was found.
    pub fn is_found(&self) -> bool {
        matches!(self.measurement, StressMeasurement::Measured { verdict: Verdict::Found, .. })
    }

    /// Returns the verdict and the text that directly follows it. The text is not escaped.
    pub fn format_verdict(&self) -> (&'static str, String) {
        match &self.measurement {
            StressMeasurement::Skipped { reason } => ("skipped", format!(": {reason}")),
            StressMeasurement::Measured { verdict: Verdict::NotFound, .. } => ("not found", String::new()),
            StressMeasurement::Measured { is_extractable, .. } => {
                let extraction = match is_extractable {
                    None => "",
                    Some(true) => ", and the message extracts",
                    Some(false) => ", but the message does not extract",
                };
                ("found", extraction.into())
            }
        }
    }
}

impl StressResult {
    /// The verdict on the unmodified module.
    pub fn outcome(&self) -> Outcome {
        if self.rows.first().is_some_and(StressRow::is_found) { Outcome::Found } else { Outcome::NotFound }
    }

    /// Returns a warning if the unmodified module does not contain the mark.
    pub fn warning(&self) -> Option<&'static str> {
        (self.outcome() == Outcome::NotFound).then_some(
            "the mark is not in the module, so no transformation was applied. Give the copy that has the mark. The mark \
             of a recipient's copy must be specified by its receipt or ledger line",
        )
    }
}
