//! The registry of carriers: their names, channels and implementations.

use std::fmt;
use std::str::FromStr;

use super::bounds::BoundsCarrier;
use super::instruction_order::{OperandCarrier, StatementCarrier};
use super::plan::FunctionCarrier;
use super::section_order::{ExportOrderCarrier, FunctionOrderCarrier, SectionCarrier};
use super::web_predecessors::ColoringCarrier;
use crate::format::Channel;

/// A family of semantics-preserving choices that can encode a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Carrier {
    /// The assignment of def-use webs to locals.
    #[serde(rename = "colouring")]
    Coloring,
    /// The order of independent statements.
    Statements,
    /// The operand order of commutative operators and comparisons.
    Operands,
    /// The order of the arms of `select`.
    Select,
    /// The order of stores to disjoint extents of one object.
    Stores,
    /// The order of statements and operands that use reference types.
    References,
    /// The form of a comparison with a constant, such as `x < 8` or `x <= 7`.
    Bounds,
    /// The order of exports. The host can observe it.
    Exports,
    /// The order of functions. Symbol maps depend on it.
    Functions,
    /// The order of data objects in linear memory. It requires relocations, and is enabled by its own option.
    Data,
}

struct CarrierDescriptor {
    carrier: Carrier,
    name: &'static str,
    description: &'static str,
    channels: &'static [Channel],
    implementation: Implementation,
}

#[derive(Clone, Copy)]
enum Implementation {
    Function(&'static dyn FunctionCarrier),
    Section(&'static dyn SectionCarrier),
    /// The statement and operand carriers find and edit its sites while they traverse their candidates.
    Shared,
    /// The `data` module implements it.
    Data,
}

/// In the order of [`Carrier`]. Function sites are listed from first to last, and edits are planned from last to first.
#[rustfmt::skip]
const DESCRIPTORS: &[CarrierDescriptor] = &[
    describe_carrier(Carrier::Coloring, "colouring", "The assignment of values to local variables", &[Channel::MergeWebs, Channel::SingleWebs], Implementation::Function(&ColoringCarrier)),
    describe_carrier(Carrier::Statements, "statements", "The order of independent statements", &[Channel::Statements], Implementation::Function(&StatementCarrier)),
    describe_carrier(Carrier::Operands, "operands", "The operand order of a sum or a comparison", &[Channel::Operands], Implementation::Function(&OperandCarrier)),
    describe_carrier(Carrier::Select, "select", "The order of the arms of a conditional expression", &[Channel::Select], Implementation::Shared),
    describe_carrier(Carrier::Stores, "stores", "The order of writes to the fields of an object", &[Channel::Stores], Implementation::Shared),
    describe_carrier(Carrier::References, "references", "The order of operations on object references", &[Channel::References], Implementation::Shared),
    describe_carrier(Carrier::Bounds, "bounds", "The form of a comparison: less than 8, or at most 7", &[Channel::Bounds], Implementation::Function(&BoundsCarrier)),
    describe_carrier(Carrier::Exports, "exports", "The order of the exports", &[Channel::Exports], Implementation::Section(&ExportOrderCarrier)),
    describe_carrier(Carrier::Functions, "functions", "The order of the functions", &[Channel::Functions], Implementation::Section(&FunctionOrderCarrier)),
    describe_carrier(Carrier::Data, "data", "The order of the data in memory", &[], Implementation::Data),
];

const fn describe_carrier(
    carrier: Carrier,
    name: &'static str,
    description: &'static str,
    channels: &'static [Channel],
    implementation: Implementation,
) -> CarrierDescriptor {
    CarrierDescriptor { carrier, name, description, channels, implementation }
}

pub(super) fn list_function_carriers() -> impl DoubleEndedIterator<Item = &'static dyn FunctionCarrier> {
    DESCRIPTORS.iter().filter_map(|descriptor| match descriptor.implementation {
        Implementation::Function(implementation) => Some(implementation),
        _ => None,
    })
}

pub(super) fn list_section_carriers() -> impl DoubleEndedIterator<Item = (Carrier, &'static dyn SectionCarrier)> {
    DESCRIPTORS.iter().filter_map(|descriptor| match descriptor.implementation {
        Implementation::Section(implementation) => Some((descriptor.carrier, implementation)),
        _ => None,
    })
}

/// Returns the carriers that have a channel. An incorrect `COUNT` or descriptor order fails at compile time.
const fn collect_carriers<const COUNT: usize>(includes_opt_in: bool) -> [Carrier; COUNT] {
    let (mut carriers, mut count, mut index) = ([Carrier::Data; COUNT], 0, 0);
    while index < DESCRIPTORS.len() {
        assert!(DESCRIPTORS[index].carrier as usize == index);
        if let [channel, ..] = DESCRIPTORS[index].channels
            && (includes_opt_in || !channel.properties().is_opt_in)
        {
            carriers[count] = DESCRIPTORS[index].carrier;
            count += 1;
        }
        index += 1;
    }
    assert!(count == COUNT);
    carriers
}

impl Carrier {
    /// Every carrier that the options can select: all except [`Carrier::Data`].
    pub const ALL: [Self; DESCRIPTORS.len() - 1] = collect_carriers(true);
    /// The carriers whose edits are not observable outside a function body.
    pub const DEFAULT: [Self; DESCRIPTORS.len() - 3] = collect_carriers(false);

    /// The spelling of the carrier on the command line and in JSON.
    pub fn name(self) -> &'static str {
        DESCRIPTORS[self as usize].name
    }

    /// A one-line description that assumes no knowledge of WebAssembly.
    pub fn description(self) -> &'static str {
        DESCRIPTORS[self as usize].description
    }

    /// The channels that contain the carrier's sites.
    pub fn channels(self) -> &'static [Channel] {
        DESCRIPTORS[self as usize].channels
    }

    /// Returns the carrier that `channel` belongs to.
    pub fn from_channel(channel: Channel) -> Self {
        let descriptor = DESCRIPTORS.iter().find(|descriptor| descriptor.channels.contains(&channel));
        descriptor.expect("every channel belongs to a carrier").carrier
    }
}

impl fmt::Display for Carrier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// The error of parsing a string that is not the name of a [`Carrier`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a carrier. Choose from {names}", names = Carrier::ALL.map(Carrier::name).join(", "))]
pub struct UnknownCarrier(String);

impl FromStr for Carrier {
    type Err = UnknownCarrier;

    fn from_str(name: &str) -> Result<Self, UnknownCarrier> {
        let matches_name = |carrier: &Self| carrier.name().eq_ignore_ascii_case(name.trim());
        Self::ALL.into_iter().find(matches_name).ok_or_else(|| UnknownCarrier(name.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::{Channel, DESCRIPTORS};

    #[test]
    fn each_channel_belongs_to_exactly_one_carrier() {
        for channel in Channel::ALL {
            let carrier_count = DESCRIPTORS.iter().filter(|descriptor| descriptor.channels.contains(&channel)).count();
            assert_eq!(carrier_count, 1, "{channel:?}");
        }
    }

    #[test]
    fn carrier_names_equal_their_json_values() {
        for descriptor in DESCRIPTORS {
            assert_eq!(serde_json::json!(descriptor.carrier), descriptor.name);
        }
    }
}
