//! Blind watermark detection in one module: combines the e-values of the code and the data into a verdict.

mod detection;
mod detector;
mod suspect;

pub use detection::{CarrierEvidence, Detection, FunctionAgreement, Verdict, format_odds};
pub use detector::Detector;
pub use suspect::Suspect;
