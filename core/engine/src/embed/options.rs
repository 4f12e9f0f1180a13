//! The options of embedding.

use super::error::EmbedError;
use crate::carrier::Carrier;
use crate::debug_info::DebugMode;

pub(super) const DEFAULT_MIN_EVIDENCE: f64 = 64.0;

/// The options of embedding. The defaults suit a release build.
///
/// Later versions may add fields, so end a struct literal with `..EmbedOptions::default()`.
#[derive(Clone, Debug)]
pub struct EmbedOptions {
    /// The carriers to use.
    pub carriers: Vec<Carrier>,
    /// The minimum evidence, in bits, that the detector must find in the output. At the default of 64 or above, copy
    /// marks must also be expected to survive `wasm-opt -O3`.
    pub min_evidence: f64,
    /// Whether to embed the message, so that it can be extracted. A mark without a payload can only be verified, and
    /// has more evidence.
    pub payload: bool,
    /// The maximum growth of the module's Brotli-compressed size. The default is the larger of 1% and 1 KiB, or 0.25%
    /// from 2 MB of code. It increases for a message of over 8 bytes, or if the mark would not survive optimization.
    pub max_growth_percent: Option<f64>,
    /// The debug data that must remain valid.
    pub debug: DebugMode,
    /// The contents of the file that the module's `external_debug_info` section names.
    pub external_debug_info: Option<Vec<u8>>,
    /// The functions that must not change, as indices among the defined functions.
    pub excluded_functions: Vec<usize>,
}

impl Default for EmbedOptions {
    fn default() -> Self {
        Self {
            carriers: Carrier::DEFAULT.into(),
            min_evidence: DEFAULT_MIN_EVIDENCE,
            payload: true,
            max_growth_percent: None,
            debug: DebugMode::default(),
            external_debug_info: None,
            excluded_functions: Vec::new(),
        }
    }
}

impl EmbedOptions {
    pub(super) fn validate(&self) -> Result<(), EmbedError> {
        for (name, value) in
            [("min_evidence", Some(self.min_evidence)), ("max_growth_percent", self.max_growth_percent)]
        {
            if let Some(value) = value.filter(|value| value.is_nan() || *value < 0.0) {
                return Err(EmbedError::InvalidOption { name, value });
            }
        }
        if self.carriers.contains(&Carrier::Functions) && !self.excluded_functions.is_empty() {
            return Err(EmbedError::ExcludedFunctionsRenumbered(self.excluded_functions.len()));
        }
        Ok(())
    }
}
