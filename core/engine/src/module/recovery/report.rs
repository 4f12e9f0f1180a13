//! The result of error recovery: which errors were skipped, and how much code and data they cost.

use std::fmt;

/// Further errors are usually consequences of the first ones, and are not recorded.
const MAX_RECORDED_ERRORS: usize = 8;

/// An error that [`Module::parse_with_recovery`](crate::module::Module::parse_with_recovery) recovered from.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecoveredError {
    /// The binary ends inside a section or inside the preamble.
    #[error("the module is truncated at offset {offset}")]
    Truncated {
        /// The offset at which the binary ends.
        offset: usize,
    },
    /// The bytes after the last section cannot be decoded as a section.
    #[error("the bytes from offset {offset} are not a section")]
    TrailingBytes {
        /// The offset of the first of those bytes.
        offset: usize,
    },
    /// A section has a malformed or invalid entry.
    #[error("the {section_name} section is malformed")]
    MalformedSection {
        /// The name of the section in the specification, such as `type`.
        section_name: &'static str,
    },
    /// Validation fails for a reason that affects no function. The message has control characters escaped.
    #[error("{0}")]
    Invalid(String),
}

/// What [`Module::parse_with_recovery`](crate::module::Module::parse_with_recovery) recovered and lost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecoveryReport {
    /// The number of valid functions.
    pub recovered_function_count: usize,
    /// The number of declared functions whose bodies are missing or invalid.
    pub lost_function_count: usize,
    /// The first distinct errors.
    pub errors: Vec<RecoveredError>,
    /// Whether decoding stopped at an offset after which a code section could have followed.
    pub(super) may_have_lost_code: bool,
    /// Whether a data section is malformed, or could have followed the offset at which decoding stopped.
    pub(super) may_have_lost_data: bool,
}

impl RecoveryReport {
    /// Whether the module has no error.
    pub fn is_valid(&self) -> bool {
        self.errors.is_empty()
    }

    /// Whether all code and all data were recovered, even if the module has errors such as trailing bytes.
    pub fn is_complete(&self) -> bool {
        self.lost_function_count == 0 && !self.may_have_lost_code && !self.may_have_lost_data
    }

    pub(super) fn record_error(&mut self, error: RecoveredError) {
        if self.errors.len() < MAX_RECORDED_ERRORS && !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }
}

impl fmt::Display for RecoveryReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.errors.iter().try_for_each(|error| write!(formatter, "{error}; "))?;
        match (self.lost_function_count, self.recovered_function_count) {
            (0, 0) => write!(formatter, "no function was read"),
            (0, _) if self.may_have_lost_code => write!(formatter, "any code after that offset was skipped"),
            (0, _) if self.may_have_lost_data => write!(formatter, "every function was read, but data may be missing"),
            (0, _) => write!(formatter, "every function was read"),
            (lost_count, recovered_count) => {
                write!(formatter, "skipped {lost_count} of {} functions", lost_count + recovered_count)
            }
        }
    }
}
