//! The reference carrier: the order of statements and operands that use reference types, as most Wasm GC code does.
//!
//! The statement and operand channels assume that every reference instruction has side effects. This channel uses a
//! refined model, in which most are pure or trap only on null. Such code has few constants, so instruction ranges are
//! distinguished by the definition and use contexts of their values.

use super::dependence::check_independence;
use crate::analysis::{FunctionAnalysis, OperandPair, Statement, ValueOrigin};
use crate::format::{Channel, Site, rules};

/// Builds the site of two adjacent statements whose effects commute, unless they have a data dependence.
pub(crate) fn build_reference_statement_site(
    analysis: &FunctionAnalysis,
    first: &Statement,
    second: &Statement,
) -> Option<Site> {
    let hazards = check_independence(analysis, &first.instructions, &second.instructions)?;
    let hash_statement = |statement: &Statement| {
        let final_write =
            analysis.summarize_accesses_in(&statement.instructions).next_back().filter(|_| statement.sets_local);
        rules::hash_instruction_range(
            statement.instructions.hash,
            final_write.map(|write| analysis.webs()[write.web.index()].use_context()).into_iter(),
        )
    };
    Some(Site { hazards, ..rules::build_order_site(Channel::References, 0, [first, second].map(hash_statement), 1)? })
}

/// Builds the site of two operands whose effects commute, unless they have a data dependence.
pub(crate) fn build_reference_operand_site(analysis: &FunctionAnalysis, pair: &OperandPair) -> Option<Site> {
    let hazards = check_independence(analysis, &pair.operands[0], &pair.operands[1])?;
    // An optimizer may cache a value in a local or rematerialize it. Its definition context is the same in both cases.
    let hash_origin = |origin| match origin {
        ValueOrigin::Access(index) => analysis.webs()[analysis.summarize_access(index).web.index()].def_context(),
        ValueOrigin::Computed(def_context) => def_context,
    };
    let salt = rules::reference_salt(pair.hash, analysis.get_next_use_context(pair));
    Some(Site { hazards, ..rules::build_order_site(Channel::References, salt, pair.origins.map(hash_origin), 1)? })
}
