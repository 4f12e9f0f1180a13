//! Splits BER into tag-length-value elements, and retains the received encoding of each.
//!
//! A signature covers the bytes that the signer wrote. Decoding and re-encoding them would sort each `SET OF` and
//! normalize each time value, which invalidates the signatures of real authorities.

use der::{Decode, EncodingRules, ErrorKind, Header, Reader, SliceReader, Tag, TagNumber};

/// The length octet of the indefinite form.
const INDEFINITE_LENGTH: u8 = 0x80;
const END_OF_CONTENTS: &[u8] = &[0, 0];

/// One tag-length-value element.
#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub tag: Tag,
    /// The contents octets, without an end-of-contents marker.
    pub contents: &'a [u8],
    /// The whole element as it was received.
    pub encoding: &'a [u8],
    is_constructed: bool,
}

/// Returns the constructed, context-specific tag `[number]`.
pub(super) const fn context_tag(number: u32) -> Tag {
    Tag::ContextSpecific { constructed: true, number: TagNumber(number) }
}

impl<'a> Element<'a> {
    /// Parses `bytes` as exactly one element.
    pub fn parse(bytes: &'a [u8]) -> der::Result<Self> {
        let [element] = to_array(split_elements(bytes)?)?;
        Ok(element)
    }

    /// Returns the nested elements. Fails unless the element has `expected_tag`.
    pub fn parse_children(self, expected_tag: Tag) -> der::Result<Vec<Self>> {
        self.tag.assert_eq(expected_tag)?;
        split_elements(self.contents)
    }

    /// Like [`Self::parse_children`], for exactly `N` nested elements.
    pub fn parse_fields<const N: usize>(self, expected_tag: Tag) -> der::Result<[Self; N]> {
        to_array(self.parse_children(expected_tag)?)
    }

    pub fn decode<T: Decode<'a, Error = der::Error>>(self) -> der::Result<T> {
        T::from_ber(self.encoding)
    }

    /// Returns the value of an `OCTET STRING`, which BER may split into segments.
    pub fn decode_octets(self) -> der::Result<Vec<u8>> {
        self.tag.assert_eq(Tag::OctetString)?;
        if !self.is_constructed {
            return Ok(self.contents.into());
        }
        let segments = split_elements(self.contents)?.into_iter().map(Self::decode::<der::asn1::OctetString>);
        Ok(segments.map(|segment| Ok(segment?.as_bytes().to_vec())).collect::<der::Result<Vec<_>>>()?.concat())
    }
}

fn to_array<const N: usize>(elements: Vec<Element<'_>>) -> der::Result<[Element<'_>; N]> {
    elements.try_into().map_err(|_| ErrorKind::Failed.into())
}

fn split_elements(mut bytes: &[u8]) -> der::Result<Vec<Element<'_>>> {
    let mut elements = Vec::new();
    while !bytes.is_empty() {
        let mut reader = SliceReader::new_with_encoding_rules(bytes, EncodingRules::Ber)?;
        let header = Header::decode(&mut reader)?;
        let mut contents = reader.read_slice(header.length())?;
        let (encoding, remainder) = bytes.split_at(reader.position().try_into()?);
        if encoding[1] == INDEFINITE_LENGTH {
            contents = contents.strip_suffix(END_OF_CONTENTS).ok_or(ErrorKind::IndefiniteLength)?;
        }
        elements.push(Element { tag: header.tag(), contents, encoding, is_constructed: header.is_constructed() });
        bytes = remainder;
    }
    Ok(elements)
}
