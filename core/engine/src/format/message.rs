//! The message of a mark: length-limited UTF-8 text in Unicode Normalization Form C (NFC).

use unicode_normalization::UnicodeNormalization;

/// The maximum length of a message, in UTF-8 bytes.
pub const MAX_MESSAGE_BYTES: usize = 255;

/// The text exceeds [`MAX_MESSAGE_BYTES`]. The field is its length in bytes.
#[derive(Debug, thiserror::Error)]
#[error("the message is {0} bytes long, and the limit is {MAX_MESSAGE_BYTES}. Use a short id that you can look up")]
pub struct MessageError(pub usize);

/// User input is not a valid message, recipient or label.
#[derive(Debug, thiserror::Error)]
pub enum MessageInputError {
    /// The input is empty or contains only white space.
    #[error(
        "the value is empty or only white space. If the value comes from a variable, check that the variable is set"
    )]
    Empty,
    /// The input exceeds [`MAX_MESSAGE_BYTES`].
    #[error(transparent)]
    TooLong(#[from] MessageError),
}

/// Text of at most 255 bytes. It is stored in NFC, so canonically equivalent strings are the same message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Message(String);

impl Message {
    /// Normalizes `text` to NFC.
    ///
    /// # Errors
    ///
    /// Returns [`MessageError`] if the normalized text exceeds 255 bytes.
    pub fn new(text: &str) -> Result<Self, MessageError> {
        let text: String = if text.is_ascii() { text.into() } else { text.nfc().collect() };
        if text.len() > MAX_MESSAGE_BYTES { Err(MessageError(text.len())) } else { Ok(Self(text)) }
    }

    /// Trims the white space around typed or pasted `text`, and normalizes it.
    ///
    /// # Errors
    ///
    /// Returns [`MessageInputError`] if the result is empty or exceeds 255 bytes.
    pub fn from_user_input(text: &str) -> Result<Self, MessageInputError> {
        // Concatenated files retain byte-order marks, and text copied from web pages may have zero-width spaces.
        match text.trim_matches(|character: char| character.is_whitespace() || "\u{feff}\u{200b}".contains(character)) {
            "" => Err(MessageInputError::Empty),
            text => Ok(Self::new(text)?),
        }
    }

    /// The text. It may contain control characters, so escape it before writing it to a terminal or to HTML.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<'de> serde::Deserialize<'de> for Message {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
