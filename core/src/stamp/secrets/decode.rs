//! Speculatively decodes a byte stream as string escapes, UTF-16, hexadecimal, base64 and decimal arrays, and their nestings.
//!
//! Nothing is known about where an encoded value starts, so each sequence of digits is decoded at every alignment.

/// Enough for a key file (base64) inside a secret store (base64) inside UTF-16.
const MAX_DEPTH: u8 = 3;
/// The length of the shortest value that is searched for.
const MIN_DECODED_BYTES: usize = super::values::PATTERN_BYTES;
/// UTF-16 is recognized by an aligned block of this many bytes that is all ASCII code units.
const UTF16_BLOCK_BYTES: usize = 8;

/// Table entries for bytes that are not digits: those that may occur between digits, and those that end a sequence.
const SEPARATOR: u8 = 0xfe;
const TERMINATOR: u8 = 0xff;

struct DigitEncoding {
    bits_per_digit: usize,
    /// The number of digits that encode a whole number of bytes.
    group_size: usize,
    digit_values: [u8; 256],
}

impl DigitEncoding {
    const fn new(bits_per_digit: usize, group_size: usize, alphabets: [&[u8]; 2], separators: &[u8]) -> Self {
        let mut digit_values = [TERMINATOR; 256];
        let mut index = 0;
        while index < alphabets[0].len() {
            digit_values[alphabets[0][index] as usize] = index as u8;
            digit_values[alphabets[1][index] as usize] = index as u8;
            index += 1;
        }
        index = 0;
        while index < separators.len() {
            digit_values[separators[index] as usize] = SEPARATOR;
            index += 1;
        }
        Self { bits_per_digit, group_size, digit_values }
    }

    /// Iterates over the maximal sequences of digits and separators that are long enough for a value. Each window is
    /// scanned backward, as in Boyer-Moore, which skips most bytes of other data.
    fn find_sequences<'a>(&'a self, mut bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let min_length = (8 * MIN_DECODED_BYTES).div_ceil(self.bits_per_digit);
        let is_terminator = |byte: &u8| self.digit_values[usize::from(*byte)] == TERMINATOR;
        std::iter::from_fn(move || {
            while let Some(offset) = bytes.get(..min_length)?.iter().rposition(is_terminator) {
                bytes = &bytes[offset + 1..];
            }
            bytes.split_off(..bytes.iter().position(is_terminator).unwrap_or(bytes.len()))
        })
    }

    fn collect_digits(&self, sequence: &[u8]) -> Vec<u8> {
        let mut digits = Vec::with_capacity(sequence.len());
        for &byte in sequence {
            match self.digit_values[usize::from(byte)] {
                // The zero of a `0x` prefix is not a digit.
                SEPARATOR if byte == b'x' => drop(digits.pop_if(|digit| *digit == 0)),
                SEPARATOR => {}
                digit => digits.push(digit),
            }
        }
        digits
    }

    fn decode_digits(&self, digits: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(digits.len() * self.bits_per_digit / 8);
        let (mut accumulator, mut bit_count) = (0u32, 0);
        for &digit in digits {
            accumulator = accumulator << self.bits_per_digit | u32::from(digit);
            bit_count += self.bits_per_digit;
            if bit_count >= 8 {
                bit_count -= 8;
                bytes.push((accumulator >> bit_count) as u8);
            }
        }
        bytes
    }
}

static DIGIT_ENCODINGS: [DigitEncoding; 2] = [
    DigitEncoding::new(4, 2, [b"0123456789abcdef", b"0123456789ABCDEF"], b"\n\r\t :,x"),
    // A space is no separator, because all prose would then be base64. A line with padding is decoded by itself.
    DigitEncoding::new(
        6,
        4,
        [
            b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
            b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
        ],
        b"\n\r",
    ),
];

/// Only its sequences are used: a decimal byte has no fixed width, and is at least one digit long.
static DECIMAL_ARRAY: DigitEncoding = DigitEncoding::new(8, 1, [b"0123456789", b"0123456789"], b"\n\r\t ,-");

/// Parses signed or unsigned bytes. Returns `None` if there are too few for a value.
fn decode_decimal_array(sequence: &[u8]) -> Option<Vec<u8>> {
    let numbers = str::from_utf8(sequence).ok()?.split([',', ' ', '\t', '\r', '\n']);
    let bytes: Vec<u8> = numbers.filter_map(|number| Some(number.parse::<i16>().ok()? as u8)).collect();
    (bytes.len() >= MIN_DECODED_BYTES).then_some(bytes)
}

/// Applies `search` to `bytes` and to each of its decodings, and returns the first result.
pub fn search_decodings<T>(bytes: &[u8], search: &impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    search_to_depth(bytes, MAX_DEPTH, search)
}

fn search_to_depth<T>(bytes: &[u8], remaining_depth: u8, search: &impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    let result = search(bytes);
    if result.is_some() || remaining_depth == 0 {
        return result;
    }
    let search_decoded = |decoded: &[u8]| search_to_depth(decoded, remaining_depth - 1, search);
    let unescaped = unescape(bytes);
    let text = unescaped.as_deref().unwrap_or(bytes);
    let search_digits = |encoding: &DigitEncoding| {
        encoding.find_sequences(text).find_map(|sequence| {
            let digits = encoding.collect_digits(sequence);
            (0..encoding.group_size)
                .find_map(|alignment| search_decoded(&encoding.decode_digits(digits.get(alignment..)?)))
        })
    };
    (unescaped.as_deref().and_then(search))
        .or_else(|| search_decoded(decode_utf16(bytes)?.as_bytes()))
        .or_else(|| DIGIT_ENCODINGS.iter().find_map(search_digits))
        .or_else(|| DECIMAL_ARRAY.find_sequences(text).find_map(|array| search_decoded(&decode_decimal_array(array)?)))
}

/// Decodes the escapes of JSON and JavaScript strings and of URLs. Returns `None` if there are none.
fn unescape(mut bytes: &[u8]) -> Option<Vec<u8>> {
    let parse_hex =
        |digits: &[u8]| digits.iter().try_fold(0, |value, &digit| Some(16 * value + char::from(digit).to_digit(16)?));
    let mut output = Vec::new();
    let mut has_escape = false;
    while let Some(offset) = memchr::memchr2(b'\\', b'%', bytes) {
        output.extend_from_slice(&bytes[..offset]);
        // The escapes of a string within a string have several backslashes.
        let repeat_count = bytes[offset..].iter().take_while(|&&byte| byte == b'\\').count().saturating_sub(1);
        bytes = &bytes[offset + repeat_count..];
        let mut buffer = [0; 4];
        let escape: Option<(&[u8], usize)> = match bytes {
            [b'\\', b'n', ..] => Some((b"\n", 2)),
            [b'\\', b'r', ..] => Some((b"\r", 2)),
            [b'\\', b't', ..] => Some((b"\t", 2)),
            [b'\\', b'/' | b'"' | b'\'' | b'\n', ..] => Some((&bytes[1..2], 2)),
            [b'\\', b'u', rest @ ..] => (rest.get(..4).and_then(parse_hex).and_then(char::from_u32))
                .map(|character| (character.encode_utf8(&mut buffer).as_bytes(), 6)),
            [b'\\', b'x', rest @ ..] | [b'%', rest @ ..] => rest.get(..2).and_then(parse_hex).map(|byte| {
                buffer[0] = byte as u8;
                (&buffer[..1], bytes.len() - rest.len() + 2)
            }),
            _ => None,
        };
        has_escape |= escape.is_some();
        let (decoded, length) = escape.unwrap_or((&bytes[..1], 1));
        output.extend_from_slice(decoded);
        bytes = &bytes[length..];
    }
    has_escape.then(|| {
        output.extend_from_slice(bytes);
        output
    })
}

/// Decodes a stream with a UTF-16 byte-order mark, or else the UTF-16 strings within `bytes`, one per line.
fn decode_utf16(bytes: &[u8]) -> Option<String> {
    let decode = |bytes: &[u8], to_unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(to_unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, text @ ..] => return Some(decode(text, u16::from_le_bytes)),
        [0xfe, 0xff, text @ ..] => return Some(decode(text, u16::from_be_bytes)),
        _ => {}
    }
    // Big-endian Latin-1 text is little-endian text at an odd offset, so one byte order is enough.
    let is_unit = |offset: usize| {
        bytes.get(offset).is_some_and(|&low| low != 0) && bytes.get(offset + 1).is_none_or(|&high| high == 0)
    };
    let (mut text, mut previous_end, mut offset) = (String::new(), 0, 0);
    while offset + UTF16_BLOCK_BYTES <= bytes.len() {
        let mut start = offset + usize::from(bytes[offset] == 0);
        if !(start..start + UTF16_BLOCK_BYTES).step_by(2).all(is_unit) {
            offset += UTF16_BLOCK_BYTES;
            continue;
        }
        while start >= previous_end + 2 && is_unit(start - 2) {
            start -= 2;
        }
        offset = start;
        while is_unit(offset) {
            text.push(bytes[offset].into());
            offset += 2;
        }
        text.push('\n');
        previous_end = offset;
    }
    (!text.is_empty()).then_some(text)
}
