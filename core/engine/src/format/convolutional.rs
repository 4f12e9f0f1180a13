//! The payload's error-correcting code: a rateless, tail-biting convolutional code with constraint length 13, and its
//! soft-decision Viterbi decoder.
//!
//! Each site encodes a parity of up to 13 consecutive payload bits. Its keyed bits select the position and the
//! generator polynomial, so any subset of the sites is a valid code, and erasures only puncture it.

use multiversion::multiversion;

use super::layout::KeyedBits;

/// The encoder's memory. Every generator taps the newest bit and the bit this many positions earlier.
const MEMORY: usize = 12;
const STATE_COUNT: usize = 1 << MEMORY;
const BUTTERFLY_COUNT: usize = STATE_COUNT / 2;
/// The initial state is unknown, so the decoder wraps around the circular trellis by this many steps at each end.
const WRAP_STEPS: usize = 40;
// These two limits keep the difference between any two path metrics within an `i16`.
const MAX_QUANTIZED_LLR: f64 = 31.0;
const MAX_SYMBOLS_PER_STEP: usize = 32;

/// A received code bit with its reliability.
#[derive(Clone, Copy)]
pub struct SoftSymbol {
    pub keyed_bits: KeyedBits,
    pub bit: bool,
    /// `2p - 1`, where `p` is the probability that `bit` is correct: 0 for an erasure, and 1 for certainty.
    pub reliability: f64,
}

/// A received symbol's contribution to the branch metrics of one trellis step.
#[derive(Clone, Copy)]
struct ParityCheck {
    /// The quantized log-likelihood ratio (LLR) in favor of even parity.
    llr: i16,
    inner_taps: usize,
}

/// The code bit of `payload` for the site with `keyed_bits`.
pub(crate) fn encode_bit(payload: &[bool], keyed_bits: KeyedBits) -> bool {
    let newest_index = keyed_bits.payload_index(payload.len()) + payload.len();
    let generator = 1 | keyed_bits.inner_taps() << 1 | STATE_COUNT;
    let delays = (0..=MEMORY).filter(|delay| generator >> delay & 1 == 1);
    delays.fold(keyed_bits.whitening_bit(), |parity, delay| parity ^ payload[(newest_index - delay) % payload.len()])
}

/// Decodes the most likely payload of `payload_length` bits from `symbols`.
pub(crate) fn decode_payload(payload_length: usize, symbols: impl Iterator<Item = SoftSymbol>) -> Vec<bool> {
    let mut checks_by_index = vec![Vec::new(); payload_length];
    for SoftSymbol { keyed_bits, bit, reliability } in symbols {
        let magnitude =
            (8.0 * libm::log((1.0 + reliability) / (1.0 - reliability)) + 0.5).min(MAX_QUANTIZED_LLR) as i16;
        if magnitude > 0 {
            let llr = if bit == keyed_bits.whitening_bit() { magnitude } else { -magnitude };
            let check = ParityCheck { llr, inner_taps: keyed_bits.inner_taps() };
            checks_by_index[keyed_bits.payload_index(payload_length)].push(check);
        }
    }
    for checks in &mut checks_by_index {
        checks.sort_unstable_by_key(|check| (-check.llr.abs(), check.inner_taps, check.llr));
        checks.truncate(MAX_SYMBOLS_PER_STEP);
    }

    let step_count = payload_length + 2 * WRAP_STEPS;
    let payload_index = |step: usize| (step + 2 * payload_length - WRAP_STEPS) % payload_length;
    let (mut path_metrics, mut next_metrics) = (vec![0_i16; STATE_COUNT], vec![0_i16; STATE_COUNT]);
    let mut survivors = vec![[0_u8; BUTTERFLY_COUNT]; step_count];
    for (step, decisions) in survivors.iter_mut().enumerate() {
        let branch_metrics = compute_branch_metrics(&checks_by_index[payload_index(step)]);
        add_compare_select(&path_metrics, &branch_metrics, &mut next_metrics, decisions);
        std::mem::swap(&mut path_metrics, &mut next_metrics);
    }

    let mut state = (0..STATE_COUNT).max_by_key(|&state| path_metrics[state]).unwrap_or(0);
    let mut payload = vec![false; payload_length];
    for step in (WRAP_STEPS..step_count).rev() {
        payload[payload_index(step)] = state & 1 == 1;
        state = state / 2 + usize::from(survivors[step][state / 2] >> (state & 1) & 1) * BUTTERFLY_COUNT;
    }
    payload
}

/// For each value of the 11 inner bits, the metric of the branches whose newest and oldest bits are equal. The other
/// two branches of the butterfly have the negated metric.
#[multiversion(targets("x86_64+avx2"))]
fn compute_branch_metrics(checks: &[ParityCheck]) -> [i16; BUTTERFLY_COUNT] {
    // The low five bits select a lane and the high six a row, so that rows are accumulated as vectors.
    const LANES: usize = 32;
    const PARITY_TABLE: u64 = 0x6996_9669_9669_6996;
    let mut metrics = [0; BUTTERFLY_COUNT];
    for &ParityCheck { llr, inner_taps } in checks {
        let even_row: [i16; LANES] =
            std::array::from_fn(|lane| if PARITY_TABLE >> (lane & inner_taps) & 1 == 1 { -llr } else { llr });
        let rows_by_parity = [even_row, even_row.map(|term| -term)];
        for (row_index, row) in metrics.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let terms = &rows_by_parity[(PARITY_TABLE >> (row_index & (inner_taps / LANES)) & 1) as usize];
            row.iter_mut().zip(terms).for_each(|(metric, term)| *metric += term);
        }
    }
    metrics
}

/// One trellis step. Bit `b` of a decision is the bit that the survivor path shifts out when it shifts in `b`.
#[multiversion(targets("x86_64+avx2"))]
fn add_compare_select(
    path_metrics: &[i16],
    branch_metrics: &[i16; BUTTERFLY_COUNT],
    next_metrics: &mut [i16],
    decisions: &mut [u8; BUTTERFLY_COUNT],
) {
    let (baseline, (oldest_zero, oldest_one)) = (path_metrics[0], path_metrics.split_at(BUTTERFLY_COUNT));
    let inputs = oldest_zero.iter().zip(oldest_one).zip(branch_metrics);
    for ((next, decision), ((zero, one), &branch)) in
        next_metrics.as_chunks_mut::<2>().0.iter_mut().zip(decisions).zip(inputs)
    {
        let (zero, one) = (zero - baseline, one - baseline);
        next[0] = (zero + branch).max(one - branch);
        next[1] = (zero - branch).max(one + branch);
        *decision = u8::from(one - branch > zero + branch) | u8::from(one + branch > zero - branch) << 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::{Layout, SecretKey};

    /// Encodes `payload` into `symbol_count` symbols, flips one in every `error_period`, and decodes the result.
    fn round_trip(payload: &[bool], symbol_count: u64, error_period: Option<u64>) -> Vec<bool> {
        let layout = Layout::new(&SecretKey::from_seed(&[1; 32]).layout_key());
        let symbols = (0..symbol_count).map(|site_id| {
            let keyed_bits = layout.keyed_bits(site_id);
            let is_error = error_period.is_some_and(|period| site_id % period == 1);
            SoftSymbol { keyed_bits, bit: encode_bit(payload, keyed_bits) != is_error, reliability: 0.8 }
        });
        decode_payload(payload.len(), symbols)
    }

    fn generate_payload(length: usize) -> Vec<bool> {
        (0..length).map(|index| (index * index + index / 3) % 5 < 2).collect()
    }

    #[test]
    fn corrects_bit_errors() {
        for length in [32, 128] {
            let payload = generate_payload(length);
            assert_eq!(round_trip(&payload, 3 * length as u64, None), payload);
            assert_eq!(round_trip(&payload, 5 * length as u64, Some(10)), payload);
        }
    }

    #[test]
    fn too_few_symbols_decode_to_a_different_payload_of_the_same_length() {
        let payload = generate_payload(64);
        for symbol_count in [0, 40] {
            let decoded = round_trip(&payload, symbol_count, None);
            assert_eq!(decoded.len(), payload.len());
            assert_ne!(decoded, payload);
        }
    }
}
