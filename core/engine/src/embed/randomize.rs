//! Sets every mutable site without a key. Tests use it to exercise the rewriter and to model removal attempts.

use foldhash::{HashMap, HashSet};
use siphasher::sip::SipHasher13;

use super::error::EmbedError;
use super::options::EmbedOptions;
use super::policy::EditPolicy;
use super::rewrite::Rewriter;
use crate::carrier::{Carrier, TargetPattern};
use crate::format::Site;
use crate::module::Module;
use crate::scan::ModuleSites;

/// A module that is semantically equivalent to its input, with different bits at its sites.
pub struct RandomizedModule {
    /// The binary.
    pub module: Vec<u8>,
    /// The number of defined functions.
    pub function_count: usize,
    /// The number of changed functions.
    pub changed_function_count: usize,
}

/// Sets every site of `carriers` to a pseudorandom bit derived from `seed`.
pub fn randomize_sites(module: &[u8], carriers: &[Carrier], seed: u64) -> Result<RandomizedModule, EmbedError> {
    randomize_sites_with(module, &EmbedOptions { carriers: carriers.into(), ..EmbedOptions::default() }, seed)
}

/// Sets every site that is mutable under `options` to a pseudorandom bit derived from `seed`.
pub fn randomize_sites_with(module: &[u8], options: &EmbedOptions, seed: u64) -> Result<RandomizedModule, EmbedError> {
    let hasher = SipHasher13::new_with_keys(seed, 0);
    rewrite_all_sites(module, options, &|site: &Site| Some(hasher.hash(&site.id.to_le_bytes()) & 1 == 1))
}

/// Copies the bits of `source` to the sites of `module` with the same IDs. This models a copy attack, in which the
/// holder of a marked copy transfers its mark to other code.
pub fn copy_site_bits(module: &[u8], source: &[u8]) -> Result<RandomizedModule, EmbedError> {
    let site_table = ModuleSites::new(&Module::parse(source)?)?.build_site_table();
    let bits: HashMap<u64, bool> = site_table.entries().map(|entry| (entry.site.id, entry.site.bit)).collect();
    let anchors: HashSet<u64> = site_table.entries().map(|entry| entry.site.anchor()).collect();
    let targets =
        |site: &Site| bits.get(&site.id).copied().or_else(|| anchors.contains(&site.anchor()).then_some(false));
    rewrite_all_sites(module, &EmbedOptions::default(), &targets)
}

fn rewrite_all_sites(
    module: &[u8],
    options: &EmbedOptions,
    targets: &(impl TargetPattern + Sync),
) -> Result<RandomizedModule, EmbedError> {
    let rewriter = Rewriter::new(module.into())?;
    let policy = EditPolicy::new(rewriter.module(), options)?;
    let rewritten = rewriter.rewrite_module(&policy, &rewriter.select_sites(&policy, <[Site]>::to_vec), targets)?;
    Ok(RandomizedModule {
        module: rewritten.bytes,
        function_count: rewriter.module().functions.len(),
        changed_function_count: rewritten.changed_function_count,
    })
}
