//! A compact snapshot of an analysis, which is cached between scanning a function and rewriting it. It takes about a
//! third of the memory, because it retains only what planning a rewrite reads.

use super::{ConstantComparison, FunctionAnalysis, LiveRange, Local, LocalAccess, OperandPair, Statement, Web, WebId};
use crate::format::context_hash::NO_CONTEXT;

/// The subset of a [`FunctionAnalysis`] that planning a rewrite reads.
pub struct PackedAnalysis {
    locals: Box<[Local]>,
    accesses: Box<[PackedAccess]>,
    /// Those of the first access after each operand pair, which are part of the pair's site ID.
    use_contexts: Box<[RetainedUseContext]>,
    webs: Box<[Web]>,
    webs_by_first_read: Box<[WebId]>,
    live_ranges: Box<[LiveRange]>,
    /// Only the statements that are adjacent to another.
    statements: Box<[Statement]>,
    operand_pairs: Box<[OperandPair]>,
    constant_comparisons: Box<[ConstantComparison]>,
}

#[derive(Clone, Copy)]
struct PackedAccess {
    offset: u32,
    /// The web ID shifted left by one, with `is_write` in the lowest bit.
    web_and_write_flag: u32,
}

struct RetainedUseContext {
    access_index: u32,
    use_context: u32,
}

impl FunctionAnalysis {
    /// Creates a snapshot, or returns `None` if the function has more live ranges than `body_size` has bytes.
    pub fn pack(&self, body_size: usize) -> Option<Box<PackedAnalysis>> {
        let live_ranges = Some(self.compute_live_ranges()).filter(|ranges| ranges.len() <= body_size)?;
        let accesses = self.accesses();
        let pack_access = |access: &LocalAccess| PackedAccess {
            offset: access.offset,
            web_and_write_flag: access.web.0 << 1 | u32::from(access.is_write),
        };
        let retain_next_use_context = |pair: &OperandPair| {
            let access_index = pair.operands[1].end_access;
            Some(RetainedUseContext { access_index, use_context: accesses.get(access_index as usize)?.use_context })
        };
        let sequences = self.statements().chunk_by(Statement::is_followed_by);
        let mut statements = Vec::with_capacity(self.statements().len());
        sequences.filter(|sequence| sequence.len() > 1).for_each(|sequence| statements.extend_from_slice(sequence));
        Some(Box::new(PackedAnalysis {
            locals: self.locals().into(),
            accesses: accesses.iter().map(pack_access).collect(),
            use_contexts: self.operand_pairs().iter().filter_map(retain_next_use_context).collect(),
            webs: self.webs().into(),
            webs_by_first_read: self.webs_by_first_read().into(),
            live_ranges: live_ranges[..].into(),
            statements: statements[..].into(),
            operand_pairs: self.operand_pairs().into(),
            constant_comparisons: self.constant_comparisons().into(),
        }))
    }

    /// Restores `packed` as a partial analysis: without calls, isolated statements and most access contexts. The
    /// accessors of those panic until the next function is analyzed.
    pub fn unpack(&mut self, packed: &PackedAnalysis) {
        fn overwrite_buffer<T: Copy>(buffer: &mut Vec<T>, source: &[T]) {
            buffer.clear();
            buffer.extend_from_slice(source);
        }
        self.locals.clear_accesses();
        self.locals.used.extend_from_slice(&packed.locals);
        self.locals.accesses.extend(packed.accesses.iter().map(|&PackedAccess { offset, web_and_write_flag }| {
            let (web, is_write) = (WebId(web_and_write_flag >> 1), web_and_write_flag & 1 == 1);
            let local = packed.webs[web.index()].local;
            LocalAccess { offset, local, web, is_write, def_context: NO_CONTEXT, use_context: NO_CONTEXT }
        }));
        for retained in &packed.use_contexts {
            self.locals.accesses[retained.access_index as usize].use_context = retained.use_context;
        }
        overwrite_buffer(&mut self.webs.webs, &packed.webs);
        overwrite_buffer(&mut self.webs.by_first_read, &packed.webs_by_first_read);
        overwrite_buffer(&mut self.expressions.statements, &packed.statements);
        overwrite_buffer(&mut self.expressions.operand_pairs, &packed.operand_pairs);
        overwrite_buffer(&mut self.expressions.constant_comparisons, &packed.constant_comparisons);
        self.unpacked_live_ranges = Some(packed.live_ranges.to_vec());
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use crate::analysis::FunctionAnalysis;
    use crate::module::Module;

    const MODULE_TEXT: &str = "(module (memory 1) (func $recursive (param i32) (local i32 i32)
        (local.set 1 (i32.add (i32.load offset=4 (local.get 0)) (i32.load offset=8 (local.get 0))))
        (local.set 2 (i32.lt_u (local.get 0) (i32.const 9)))
        (loop (call $recursive (local.get 1)) (br_if 0 (local.get 2)))))";

    fn analyze_and_unpack() -> [FunctionAnalysis; 2] {
        let bytes = wat::parse_str(MODULE_TEXT).unwrap();
        let (module, [mut complete, mut partial]) =
            (Module::parse(&bytes).unwrap(), <[FunctionAnalysis; 2]>::default());
        let body = module.body(&module.functions[0]);
        complete.analyze(&module.functions[0], body).unwrap();
        partial.unpack(&complete.pack(body.len()).unwrap());
        [complete, partial]
    }

    #[test]
    fn unpacked_analysis_retains_the_facts_that_planning_reads() {
        let [complete, partial] = analyze_and_unpack();
        assert!(partial.summarize_accesses().eq(complete.summarize_accesses()));
        assert_eq!(partial.compute_live_ranges(), complete.compute_live_ranges());
        assert_eq!(partial.webs_by_first_read(), complete.webs_by_first_read());
        assert_eq!((complete.statements().len(), partial.swappable_statements().len()), (3, 2));
        let ([pair], [comparison]) = (partial.operand_pairs(), partial.constant_comparisons()) else {
            panic!("expected one of each")
        };
        assert_eq!(partial.get_next_use_context(pair), complete.get_next_use_context(pair));
        assert_eq!(partial.find_compared_web(comparison), Some(complete.accesses()[0].web));
    }

    #[test]
    fn unpacked_analysis_panics_on_the_facts_that_it_omits() {
        let [complete, partial] = analyze_and_unpack();
        let accessors: [fn(&FunctionAnalysis) -> usize; 3] = [
            |analysis| analysis.calls().len(),
            |analysis| analysis.statements().len(),
            |analysis| analysis.accesses().len(),
        ];
        for count_items in accessors {
            assert!(count_items(&complete) > 0);
            assert!(catch_unwind(AssertUnwindSafe(|| count_items(&partial))).is_err());
        }
    }
}
