//! The entry point for verifying or extracting a mark in a single module, without the original.

use super::{Detection, Detector};
use crate::carrier::TargetPattern;
use crate::data::MemoryImage;
use crate::evidence::{KeyedObservations, SiteTable};
use crate::format::{Layout, LayoutKey, Mark, SecretKey, SignatureStream, Site, SiteRole};
use crate::module::{Module, ModuleError};
use crate::scan::ModuleSites;

/// An analyzed module that can be tested for any number of marks.
///
/// To find the recipient of a leak among the marks of a ledger, use `examine::Examiner::trace`, which also checks for
/// inherited marks.
pub struct Suspect {
    site_table: SiteTable,
    memory: MemoryImage<'static>,
}

impl Suspect {
    /// Validates `module`, which may be a component, and finds its sites.
    ///
    /// # Errors
    ///
    /// Returns [`ModuleError`] if `module` is not a valid WebAssembly binary, or exceeds the size limit.
    pub fn read(module: &[u8]) -> Result<Self, ModuleError> {
        let site_table = ModuleSites::new(&Module::parse(module)?)?.build_site_table();
        Ok(Self { site_table, memory: MemoryImage::from_module(module).into_owned() })
    }

    /// Tests the module for `mark`.
    pub fn verify(&self, mark: &Mark) -> Detection {
        self.build_detector(&mark.layout_key).verify(mark)
    }

    /// Decodes the message of a message mark of `key`, and tests the module for that mark.
    pub fn extract(&self, key: &SecretKey) -> Detection {
        self.build_detector(&key.layout_key()).extract(key)
    }

    /// Maps each signature site that `mark` is estimated to select to its target bit.
    #[doc(hidden)]
    pub fn into_signature_targets(self, mark: &Mark) -> impl TargetPattern + use<> {
        let verification = KeyedObservations::new(&self.site_table, &mark.layout_key).verify(mark);
        let (layout, stream) = (Layout::new(&mark.layout_key), SignatureStream::new(mark));
        move |site: &Site| {
            let role = verification.role_if_selected(&layout, site, self.site_table.occurrence_count(site));
            (role == Some(SiteRole::Signature)).then(|| stream.bit(site.id))
        }
    }

    fn build_detector(&self, key: &LayoutKey) -> Detector {
        Detector::new(&self.site_table, &self.memory, key)
    }
}
