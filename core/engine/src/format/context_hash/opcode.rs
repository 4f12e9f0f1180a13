//! Classifies instructions by binary opcode, for context hashing and for deciding which operands commute.

/// A one-byte opcode, or a prefix byte's low four bits followed by a 12-bit subopcode.
pub type Opcode = u16;

pub(crate) const BR_IF: Opcode = 0x0d;
pub const CALL: Opcode = 0x10;
pub(crate) const SELECT: Opcode = 0x1b;
pub(crate) const LOCAL_GET: Opcode = 0x20;
pub(crate) const LOCAL_SET: Opcode = 0x21;
pub(crate) const LOCAL_TEE: Opcode = 0x22;
pub const LOAD: Opcode = 0x28;
pub(crate) const CONST: Opcode = 0x41;
pub(crate) const REF_NULL: Opcode = 0xd0;
pub(crate) const REF_EQ: Opcode = 0xd3;
pub(crate) const REF_AS_NON_NULL: Opcode = 0xd4;
pub(crate) const ARRAY_LEN: Opcode = GC + 15;
const GC: Opcode = 0xb000;
const MISC: Opcode = 0xc000;
const SIMD: Opcode = 0xd000;

/// Decodes the opcode at the start of `code`.
#[inline(always)]
pub fn decode(code: &[u8]) -> Opcode {
    match *code {
        [prefix @ 0xfb..=0xff, low @ 0x80..=0xff, high, ..] => {
            Opcode::from(prefix) << 12 | Opcode::from(high & 0x1f) << 7 | Opcode::from(low & 0x7f)
        }
        [prefix @ 0xfb..=0xff, low, ..] => Opcode::from(prefix) << 12 | Opcode::from(low),
        [byte, ..] => byte.into(),
        [] => 0,
    }
}

/// How a binary instruction is canonicalized for hashing. The field is the representative opcode of its equivalence
/// class.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BinaryClass {
    /// A commutative integer operator.
    Commutative(Opcode),
    /// `eq` or `ne`.
    Equality(Opcode),
    /// `lt` or `ge`.
    Less(Opcode),
    /// `gt` or `le`.
    Greater(Opcode),
    /// `sub`. With a constant operand, it is canonicalized to `add` of the negated constant.
    Subtract(Opcode),
    /// `shl`. With a constant operand, it is canonicalized to `mul` by a power of two.
    ShiftLeft(Opcode),
    /// A floating-point operator whose operands optimizers swap. The embedder never swaps them.
    FloatCommutative(Opcode),
    Other,
}

#[inline(always)]
pub(crate) fn classify_binary(opcode: Opcode) -> BinaryClass {
    const ONE_BYTE_CLASSES: [BinaryClass; 256] = {
        let (mut table, mut opcode) = ([BinaryClass::Other; 256], 0);
        while opcode < table.len() {
            table[opcode] = compute_binary_class(opcode as Opcode);
            opcode += 1;
        }
        table
    };
    ONE_BYTE_CLASSES.get(usize::from(opcode)).copied().unwrap_or_else(|| compute_binary_class(opcode))
}

const fn compute_binary_class(opcode: Opcode) -> BinaryClass {
    match opcode {
        0x46 | 0x47 => BinaryClass::Equality(0x46),
        0x51 | 0x52 => BinaryClass::Equality(0x51),
        0x48 | 0x4e => BinaryClass::Less(0x48),
        0x49 | 0x4f => BinaryClass::Less(0x49),
        0x53 | 0x59 => BinaryClass::Less(0x53),
        0x54 | 0x5a => BinaryClass::Less(0x54),
        0x4a | 0x4c => BinaryClass::Greater(0x48),
        0x4b | 0x4d => BinaryClass::Greater(0x49),
        0x55 | 0x57 => BinaryClass::Greater(0x53),
        0x56 | 0x58 => BinaryClass::Greater(0x54),
        0x6b | 0x7d => BinaryClass::Subtract(opcode - 1),
        0x74 | 0x86 => BinaryClass::ShiftLeft(opcode - 8),
        0x6a | 0x6c | 0x71..=0x73 | 0x7c | 0x7e | 0x83..=0x85 => BinaryClass::Commutative(opcode),
        0x5b | 0x5c | 0x61 | 0x62 | 0x92 | 0x94 | 0x96 | 0x97 | 0xa0 | 0xa2 | 0xa4 | 0xa5 => {
            BinaryClass::FloatCommutative(opcode)
        }
        _ if opcode & 0xf000 == SIMD && is_commutative_simd(opcode - SIMD) => BinaryClass::Commutative(opcode),
        _ => BinaryClass::Other,
    }
}

const fn is_commutative_simd(subopcode: Opcode) -> bool {
    let bitwise = matches!(subopcode, 0x4e | 0x50 | 0x51);
    let equality = matches!(subopcode, 0x23 | 0x24 | 0x2d | 0x2e | 0x37 | 0x38 | 0xd6 | 0xd7);
    let add = matches!(subopcode, 0x6e..=0x70 | 0x8e..=0x90 | 0xae | 0xce);
    let multiply = matches!(subopcode, 0x95 | 0xb5 | 0xd5);
    let min_max_average = matches!(subopcode, 0x76..=0x79 | 0x7b | 0x96..=0x99 | 0x9b | 0xb6..=0xb9);
    bitwise | equality | add | multiply | min_max_average
}

#[inline(always)]
pub(crate) fn is_simd(opcode: Opcode) -> bool {
    opcode & 0xf000 == SIMD
}

#[inline(always)]
pub(crate) fn is_eqz(opcode: Opcode) -> bool {
    matches!(opcode, 0x45 | 0x50)
}

/// Whether `opcode` is an integer comparison.
#[inline(always)]
pub fn is_comparison(opcode: Opcode) -> bool {
    matches!(opcode, 0x46..=0x4f | 0x51..=0x5a)
}

/// Whether `opcode` is an integer `lt`, `gt`, `le` or `ge`, for which swapping the operands changes the opcode.
#[inline(always)]
pub(crate) fn is_ordering(opcode: Opcode) -> bool {
    matches!(opcode, 0x48..=0x4f | 0x53..=0x5a)
}

#[inline(always)]
pub(crate) fn is_unsigned_less(class: Opcode) -> bool {
    matches!(class, 0x49 | 0x54)
}

/// Whether an instruction with no memory argument computes its result from its operands alone and cannot trap.
#[inline(always)]
pub(crate) fn is_pure(opcode: Opcode) -> bool {
    let may_trap = matches!(opcode, 0x6d..=0x70 | 0x7f..=0x82 | 0xa8..=0xab | 0xae..=0xb1);
    let numeric = matches!(opcode, 0x41..=0xc4) & !may_trap;
    let saturating = opcode.wrapping_sub(MISC) < 8;
    numeric | saturating | is_simd(opcode) | (opcode == 0x1a)
}

/// Maps the signed and unsigned forms of a narrow load to one opcode, because optimizers fold extensions into loads.
#[inline(always)]
pub(crate) fn load_class(opcode: Opcode) -> Opcode {
    if matches!(opcode, 0x2c..=0x35) { opcode & !1 } else { opcode }
}

/// Whether an instruction creates, compares, tests or converts references, and cannot trap.
#[inline(always)]
pub(crate) fn is_pure_on_references(opcode: Opcode) -> bool {
    matches!(opcode, REF_NULL..=REF_EQ) | matches!(opcode.wrapping_sub(GC), 0 | 1 | 8 | 20 | 21 | 26..=28)
}

/// The number of bytes that a scalar load or store, `v128.load` or `v128.store` accesses, or 0 for any other opcode.
#[inline(always)]
pub(crate) fn access_width(opcode: Opcode) -> u32 {
    const SCALAR_WIDTHS: [u8; 23] = [4, 8, 4, 8, 1, 1, 2, 2, 1, 1, 2, 2, 4, 4, 4, 8, 4, 8, 1, 2, 1, 2, 4];
    let vector_width = || 16 * u32::from(opcode == SIMD || opcode == SIMD + 11);
    SCALAR_WIDTHS.get(usize::from(opcode.wrapping_sub(LOAD))).map_or_else(vector_width, |&width| width.into())
}
