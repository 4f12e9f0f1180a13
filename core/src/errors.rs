//! Finds the remedies of a type-erased error by downcasting.

use std::error::Error;

use crate::remedy::{Advice, Remedy};

/// Returns the remedies of `error`, or else those of its nearest source that has any.
pub fn remedies_of(error: &(dyn Error + 'static)) -> Vec<Remedy> {
    let sources = std::iter::successors(Some(error), |&error| error.source());
    let mut candidates = sources.flat_map(|error| DOWNCASTS.iter().filter_map(move |downcast| downcast(error)));
    candidates.find(|remedies| !remedies.is_empty()).unwrap_or_default()
}

type Downcast = fn(&(dyn Error + 'static)) -> Option<Vec<Remedy>>;

/// One entry for each type that implements [`Advice`].
const DOWNCASTS: &[Downcast] = &[
    #[cfg(feature = "cases")]
    downcast_remedies::<crate::case::CaseError>,
    downcast_remedies::<wasmtint_engine::data::DataError>,
    downcast_remedies::<wasmtint_engine::debug_info::DebugError>,
    downcast_remedies::<wasmtint_engine::embed::EmbedError>,
    downcast_remedies::<crate::profile::InstrumentError>,
    downcast_remedies::<crate::record::KeyError>,
    downcast_remedies::<crate::record::ReceiptError>,
    downcast_remedies::<crate::record::RecipientsError>,
    downcast_remedies::<crate::record::LedgerError>,
    downcast_remedies::<crate::stamp::StampError>,
];

fn downcast_remedies<E: Advice + 'static>(error: &(dyn Error + 'static)) -> Option<Vec<Remedy>> {
    error.downcast_ref::<E>().map(E::remedies)
}
