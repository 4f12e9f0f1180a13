//! Proves that two stores commute: they write disjoint parts of one object, and neither can trap without the other.
//!
//! A store to memory cannot trap if an earlier access on the only path to it used the same base address and an end
//! offset that is at least as large, because addresses do not wrap and memories do not shrink. Later swaps preserve this
//! fact: the store crosses only ranges that always complete and change neither its base local nor the memory's size.

use std::ops::Range;

use foldhash::HashMap;
use wasmparser::{MemArg, MemArgTarget, Operator, OperatorsReader, WasmModuleResources};

use super::effects::{Effect, TypeContext, analyze_effects};
use super::{ByteClass, create_reader};

/// The sequence of a `local.get` of the base, a pure value expression and a store.
pub struct Store {
    base_local: u32,
    /// The byte offsets from the base address, or the index of the struct field.
    extent: Range<u64>,
}

impl Store {
    /// Returns `None` unless `code` is such a sequence. A store to memory must be classified as non-trapping.
    pub fn decode(code: &[u8], byte_classes: &[ByteClass], context: TypeContext<'_>) -> Option<Self> {
        let Operator::LocalGet { local_index: base_local } = read_operators(code).read().ok()? else { return None };
        let value_start = 1 + byte_classes[1..].iter().position(|&class| class != ByteClass::Interior)?;
        let store_start = byte_classes.iter().rposition(|&class| class != ByteClass::Interior)?;
        let extent = match read_operators(&code[store_start..]).read().ok()? {
            Operator::StructSet { field_index, .. } => u64::from(field_index)..u64::from(field_index) + 1,
            store if byte_classes[store_start] == ByteClass::NonTrappingStore => MemoryAccess::decode(&store)?.extent,
            _ => return None,
        };
        let value_effect = analyze_effects(&code[value_start..store_start], 1, context, &mut Vec::new());
        (value_effect == Ok(Effect::Pure)).then_some(Self { base_local, extent })
    }

    /// The caller must ensure that neither sequence writes the base local.
    pub(crate) fn is_disjoint_from(&self, other: &Self) -> bool {
        self.base_local == other.base_local
            && (self.extent.end <= other.extent.start || other.extent.end <= self.extent.start)
    }
}

/// The value number of a local: its index, and the number of preceding definitions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LocalValue {
    local: u32,
    version: u32,
}

/// Classifies the stores that cannot trap. `code` must have a single entry, at its start.
pub(crate) fn classify_non_trapping_stores(code: &[u8], byte_classes: &mut [ByteClass], context: TypeContext<'_>) {
    let mut stack: Vec<Option<LocalValue>> = Vec::new();
    let mut versions: HashMap<u32, u32> = HashMap::default();
    let mut max_accessed_ends: HashMap<(LocalValue, u32), u64> = HashMap::default();
    let mut reader = read_operators(code);
    while let Ok((operator, offset)) = reader.read_with_offset() {
        if let Some(MemoryAccess { is_store, memory_index, extent }) = MemoryAccess::decode(&operator)
            && context.resources.memory_at(memory_index).is_some_and(|memory| !memory.shared)
            && let Some(&Some(base)) = stack.iter().nth_back(usize::from(is_store))
        {
            let max_end = max_accessed_ends.entry((base, memory_index)).or_default();
            if is_store && extent.end <= *max_end {
                byte_classes[offset as usize] = ByteClass::NonTrappingStore;
            }
            *max_end = extent.end.max(*max_end);
        }
        if let Operator::LocalSet { local_index } | Operator::LocalTee { local_index } = operator {
            *versions.entry(local_index).or_default() += 1;
        }
        let result = match operator {
            Operator::LocalGet { local_index: local } | Operator::LocalTee { local_index: local } => {
                Some(LocalValue { local, version: versions.get(&local).copied().unwrap_or(0) })
            }
            _ => None,
        };
        let (pop_count, push_count) = operator.operator_arity(&context).unwrap_or((u32::MAX, 0));
        stack.truncate(stack.len().saturating_sub(pop_count as usize));
        stack.extend(std::iter::repeat_n(result, push_count as usize));
    }
}

fn read_operators(code: &[u8]) -> OperatorsReader<'_> {
    OperatorsReader::new(create_reader(code))
}

/// A non-atomic load or store.
struct MemoryAccess {
    is_store: bool,
    memory_index: u32,
    /// The byte offsets from the address operand.
    extent: Range<u64>,
}

impl MemoryAccess {
    #[rustfmt::skip]
    fn decode(operator: &Operator<'_>) -> Option<Self> {
        use Operator::*;
        let (is_store, MemArg { target, offset, max_align, .. }) = match *operator {
            I32Load { memarg } | I64Load { memarg } | F32Load { memarg } | F64Load { memarg } | V128Load { memarg }
            | I32Load8S { memarg } | I32Load8U { memarg } | I32Load16S { memarg } | I32Load16U { memarg }
            | I64Load8S { memarg } | I64Load8U { memarg } | I64Load16S { memarg } | I64Load16U { memarg }
            | I64Load32S { memarg } | I64Load32U { memarg } => (false, memarg),
            I32Store { memarg } | I64Store { memarg } | F32Store { memarg } | F64Store { memarg } | V128Store { memarg }
            | I32Store8 { memarg } | I32Store16 { memarg }
            | I64Store8 { memarg } | I64Store16 { memarg } | I64Store32 { memarg } => (true, memarg),
            _ => return None,
        };
        let MemArgTarget::Memory(memory_index) = target else { return None };
        // The natural alignment of these operators equals their access size.
        Some(Self { is_store, memory_index, extent: offset..offset.checked_add(1 << max_align)? })
    }
}
