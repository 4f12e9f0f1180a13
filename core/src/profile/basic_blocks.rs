//! Validates a function body and splits it into basic blocks, in one pass. A call also ends a block, so that counts stay
//! exact when the callee throws or exits.

use wasmparser::FuncValidatorAllocations;
use wasmtint_engine::module::sections::{create_reader, get_reader_offset};
use wasmtint_engine::module::{Function, Module};

/// A sequence of instructions that all execute once the first does, unless one traps.
#[derive(Clone, Copy)]
pub struct BasicBlock {
    /// The module offset of the first instruction.
    pub offset: u32,
    pub instruction_count: u32,
}

pub struct FunctionBlocks {
    /// The module offset of the first instruction, which follows the local declarations.
    pub entry_offset: u32,
    /// The reachable, non-empty blocks in code order.
    pub blocks: Vec<BasicBlock>,
}

enum InstructionClass {
    /// Always continues with the next instruction.
    FallThrough,
    /// May transfer control elsewhere. It is counted, and ends the block.
    Terminator,
    /// Not counted.
    Nop,
    /// Opens or closes a control construct or one of its arms. It is not counted, and ends the block.
    Delimiter,
}

fn classify_instruction(encoding: &[u8]) -> InstructionClass {
    match encoding {
        [0x01] => InstructionClass::Nop,
        // block, loop, else, try, catch, end, delegate, catch_all, try_table
        [0x02 | 0x03 | 0x05..=0x07 | 0x0b | 0x18 | 0x19 | 0x1f, ..] => InstructionClass::Delimiter,
        // unreachable, if, throws, branches, return, calls, branches on null, stack switching
        [0x00 | 0x04 | 0x08..=0x15 | 0xd5 | 0xd6 | 0xe2..=0xe6, ..] => InstructionClass::Terminator,
        // Branches on casts. The subopcode is a LEB128 number, which may be padded.
        [0xfb, subopcode, ..] if matches!(subopcode & 0x7f, 0x18 | 0x19 | 0x25 | 0x26) => InstructionClass::Terminator,
        _ => InstructionClass::FallThrough,
    }
}

impl FunctionBlocks {
    pub fn decode(
        module: &Module,
        function: &Function,
        allocations: &mut FuncValidatorAllocations,
    ) -> wasmparser::Result<Self> {
        let mut validator = function.create_validator(std::mem::take(allocations));
        let mut reader = create_reader(module.bytes, function.body.clone());
        validator.read_locals(&mut reader)?;
        let entry_offset = get_reader_offset(&reader) as u32;
        let (mut blocks, mut current) = (Vec::new(), BasicBlock { offset: entry_offset, instruction_count: 0 });
        // In unreachable code, the control stack height at which that code began.
        let mut unreachable_depth = None;
        while !reader.eof() {
            let offset = get_reader_offset(&reader);
            reader.visit_operator(&mut validator.visitor(offset as u64))??;
            match classify_instruction(&module.bytes[offset..get_reader_offset(&reader)]) {
                InstructionClass::FallThrough => current.instruction_count += 1,
                InstructionClass::Nop => {}
                class @ (InstructionClass::Terminator | InstructionClass::Delimiter) => {
                    current.instruction_count += u32::from(matches!(class, InstructionClass::Terminator));
                    blocks.extend((current.instruction_count > 0 && unreachable_depth.is_none()).then_some(current));
                    current = BasicBlock { offset: get_reader_offset(&reader) as u32, instruction_count: 0 };
                    let depth = validator.control_stack_height();
                    if unreachable_depth.is_none_or(|start_depth| depth <= start_depth) {
                        unreachable_depth =
                            validator.get_control_frame(0).filter(|frame| frame.unreachable).map(|_| depth);
                    }
                }
            }
        }
        reader.finish_expression(&validator.visitor(reader.original_position()))?;
        *allocations = validator.into_allocations();
        Ok(Self { entry_offset, blocks })
    }
}
