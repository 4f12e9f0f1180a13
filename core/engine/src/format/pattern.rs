//! The target bit that a mark assigns to each site, by the site's role.

use super::layout::{Layout, SignatureStream, SiteRole};
use super::prf::sip_hash;
use super::{Mark, PayloadClass, SecretKey, Site, convolutional, payload};

/// Maps each site to the bit that it encodes under one mark.
pub struct MarkPattern {
    layout: Layout,
    stream: SignatureStream,
    payload_class: PayloadClass,
    payload: Vec<bool>,
}

impl MarkPattern {
    /// Builds the pattern of `mark`. `payload_class` must be large enough for the mark's message, or have no payload.
    pub fn new(mark: &Mark, key: &SecretKey, payload_class: PayloadClass) -> Self {
        let payload = payload::encrypt_message(key, &mark.message, payload_class);
        Self { layout: Layout::new(&mark.layout_key), stream: SignatureStream::new(mark), payload_class, payload }
    }

    /// The bit that `site` should encode if the mark selects it.
    pub fn target_bit(&self, site: &Site) -> bool {
        let keyed_bits = self.layout.keyed_bits(site.id);
        match keyed_bits.role(site.channel) {
            SiteRole::Pilot => keyed_bits.pilot_bit(self.payload_class.index),
            role if self.payload_class.width.includes_role(role) => {
                convolutional::encode_bit(&self.payload, keyed_bits)
            }
            _ => self.stream.bit(site.id),
        }
    }
}

/// The [`SignatureStream`]s of up to `LANES` marks, in a structure-of-arrays layout for auto-vectorization.
pub struct SignatureStreamBatch<const LANES: usize> {
    keys: [[u64; LANES]; 2],
}

impl<const LANES: usize> SignatureStreamBatch<LANES> {
    pub fn new<'a>(marks: impl IntoIterator<Item = &'a Mark>) -> Self {
        let mut keys = [[0; LANES]; 2];
        for (mark, lane) in marks.into_iter().zip(0..LANES) {
            [keys[0][lane], keys[1][lane]] = SignatureStream::new(mark).0.key;
        }
        Self { keys }
    }

    /// Each stream's bit for `site_id`, as 0 or 1.
    #[inline(always)]
    pub fn bits(&self, site_id: u64) -> [u32; LANES] {
        let mut bits = [0; LANES];
        for ((bit, key0), key1) in bits.iter_mut().zip(&self.keys[0]).zip(&self.keys[1]) {
            *bit = sip_hash(*key0, *key1, site_id) as u32 & 1;
        }
        bits
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Message;

    #[test]
    fn batch_lanes_match_scalar_streams() {
        let marks = ["a", "b", "c"].map(|text| SecretKey::from_seed(&[1; 32]).sign(&Message::new(text).unwrap()));
        let batch = SignatureStreamBatch::<4>::new(&marks);
        for site_id in (0..64).map(|shift| 0x9e37_79b9_7f4a_7c15 >> shift) {
            let expected = marks.each_ref().map(|mark| u32::from(SignatureStream::new(mark).bit(site_id)));
            assert_eq!(batch.bits(site_id)[..3], expected);
        }
    }
}
