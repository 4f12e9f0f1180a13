//! The carriers that reorder instructions. A site is a pair of adjacent, independent instruction ranges, and its bit is
//! the order of their hashes.
//!
//! Two ranges are independent if their effects commute and no web creates a data dependence between them. A false
//! dependence, through different webs in one local, is removed by recoloring one of the webs.

mod dependence;
mod operands;
mod references;
mod sort;
mod statements;
mod stores;
mod swap;

pub(super) use dependence::get_effect_level;
pub(super) use operands::OperandCarrier;
pub use operands::build_operand_site;
pub use sort::sort_by_adjacent_swaps;
pub(super) use statements::StatementCarrier;
pub use statements::build_statement_site;
