//! Resource accounting against decompression bombs. All containers and threads of one input file share one budget.

use std::io::{Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicU64, Ordering};

use wasmtint_engine::module::MAX_MODULE_BYTES;

use crate::error::InputError;
use crate::limits::{MAX_DECOMPRESSED_BYTES, MAX_MEMBERS, MAX_MODULES, MAX_NESTING_DEPTH, MAX_NORMAL_RATIO};
use crate::path::InnerPath;

/// Cost of scanning a byte of text a second time, in bytes of budget.
const RESCAN_COST: u64 = 4;

struct Quota(AtomicU64);

impl Quota {
    fn new(amount: u64) -> Self {
        Self(AtomicU64::new(amount))
    }

    fn try_consume(&self, amount: u64) -> bool {
        self.0.try_update(Ordering::Relaxed, Ordering::Relaxed, |remaining| remaining.checked_sub(amount)).is_ok()
    }
}

/// The remaining quotas of one input file.
///
/// Output bytes have two quotas. Data whose compression ratio exceeds [`MAX_NORMAL_RATIO`] is charged only to
/// `high_ratio_bytes`, so a bomb leaves `normal_bytes` to the members after it.
pub(crate) struct Budget {
    normal_bytes: Quota,
    high_ratio_bytes: Quota,
    members: Quota,
    modules: Quota,
    max_buffer_size: usize,
}

impl Budget {
    pub(crate) fn new(file_size: u64) -> Self {
        Self {
            normal_bytes: Quota::new(Self::max_normal_output(file_size)),
            high_ratio_bytes: Quota::new(MAX_DECOMPRESSED_BYTES as u64),
            members: Quota::new(MAX_MEMBERS as u64),
            modules: Quota::new(MAX_MODULES as u64),
            max_buffer_size: file_size.clamp(MAX_DECOMPRESSED_BYTES as u64, MAX_MODULE_BYTES as u64) as usize,
        }
    }

    /// The output size above which a stream of `compressed_size` bytes counts as high-ratio data.
    pub(crate) fn max_normal_output(compressed_size: u64) -> u64 {
        compressed_size.saturating_mul(MAX_NORMAL_RATIO)
    }

    pub(crate) fn charge_bytes(&self, byte_count: u64) -> Result<(), InputError> {
        if self.normal_bytes.try_consume(byte_count) { Ok(()) } else { self.charge_high_ratio_bytes(byte_count) }
    }

    pub(crate) fn charge_high_ratio_bytes(&self, byte_count: u64) -> Result<(), InputError> {
        self.high_ratio_bytes.try_consume(byte_count).then_some(()).ok_or(InputError::DecompressedTooLarge)
    }

    /// Charges for backtracking over text, which prevents quadratic time on input with many string literals.
    pub(crate) fn charge_rescan(&self, byte_count: usize) -> Result<(), InputError> {
        if byte_count == 0 { Ok(()) } else { self.charge_bytes(RESCAN_COST * byte_count as u64) }
    }

    pub(crate) fn charge_members(&self, member_count: usize) -> Result<(), InputError> {
        self.members.try_consume(member_count as u64).then_some(()).ok_or(InputError::TooManyMembers)
    }

    pub(crate) fn charge_module(&self) -> Result<(), InputError> {
        self.modules.try_consume(1).then_some(()).ok_or(InputError::TooManyModules)
    }

    pub(crate) fn check_depth(&self, path: &InnerPath) -> Result<(), InputError> {
        if path.containers.len() > MAX_NESTING_DEPTH { Err(InputError::NestingTooDeep) } else { Ok(()) }
    }

    /// Rejects a `size` that is too large for one in-memory buffer.
    pub(crate) fn check_buffer_size(&self, size: u64) -> Result<(), InputError> {
        match size > self.max_buffer_size as u64 {
            false => Ok(()),
            true if self.max_buffer_size == MAX_MODULE_BYTES => Err(InputError::FileTooLarge),
            true => Err(InputError::DecompressedTooLarge),
        }
    }

    /// Reads `stream` to its end, within the maximum buffer size.
    pub(crate) fn read_to_end(&self, mut stream: impl Read, size_hint: u64) -> Result<Vec<u8>, InputError> {
        self.check_buffer_size(size_hint)?;
        let mut bytes = Vec::new();
        // One spare byte detects the end of the stream without a second allocation.
        let mut chunk_size = size_hint as usize + 1;
        loop {
            bytes.try_reserve_exact(chunk_size).map_err(|_| InputError::DecompressedTooLarge)?;
            let mut chunk = stream.by_ref().take(chunk_size as u64);
            if chunk.read_to_end(&mut bytes).map_err(InputError::from_io)? < chunk_size {
                return Ok(bytes);
            }
            self.check_buffer_size(bytes.len() as u64)?;
            chunk_size = bytes.len().max(1 << 12).min(self.max_buffer_size + 1 - bytes.len());
        }
    }

    /// Reads up to `size` bytes at `offset`, and charges for them: an archive's index can list one range many times.
    pub(crate) fn read_range(
        &self,
        file: &mut (impl Read + Seek),
        offset: u64,
        size: u64,
    ) -> Result<Vec<u8>, InputError> {
        self.check_buffer_size(size)?;
        self.charge_bytes(size)?;
        file.seek(SeekFrom::Start(offset)).map_err(InputError::from_io)?;
        self.read_to_end(file.take(size), size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn high_ratio_data_does_not_consume_the_normal_quota() {
        let budget = Budget::new(1000);
        assert_eq!(budget.charge_high_ratio_bytes(MAX_DECOMPRESSED_BYTES as u64), Ok(()));
        assert_eq!(budget.charge_high_ratio_bytes(1), Err(InputError::DecompressedTooLarge));
        assert_eq!(budget.charge_bytes(32_000), Ok(()));
        assert_eq!(budget.charge_bytes(1), Err(InputError::DecompressedTooLarge));
    }

    #[test]
    fn read_to_end_accepts_a_wrong_size_hint() {
        let bytes = vec![7; 10_000];
        for size_hint in [0, 9_999, 10_000, 20_000] {
            assert_eq!(Budget::new(0).read_to_end(&bytes[..], size_hint).as_ref(), Ok(&bytes));
        }
    }
}
