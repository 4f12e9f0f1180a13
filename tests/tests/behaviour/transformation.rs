//! The semantics-preserving rewrites under test.

use wasmtint_core::{Carrier, EmbedError, EmbedOptions, Message, embed};
use wasmtint_engine::debug_info::DebugMode;
use wasmtint_engine::embed::randomize_sites_with;
use wasmtint_engine::module::Module;
use wasmtint_tests::create_test_key;

use crate::script::Script;

#[derive(Clone, Copy, Debug)]
pub enum Rewrite {
    /// `embed` with these carriers, and otherwise the default options.
    Embed(&'static [Carrier]),
    /// `embed` with no minimum evidence and no payload, which succeeds on any valid module.
    EmbedWithoutThreshold,
    /// Sets every site of these carriers to a pseudorandom bit, from this seed.
    Randomize(&'static [Carrier], u64),
}

/// The total and the changed number of functions, summed over all rewrites.
#[derive(Default)]
pub struct ChangeCounter {
    function_count: usize,
    changed_count: usize,
}

impl ChangeCounter {
    /// Compares bodies by content, so that a function that only moved does not count as changed.
    fn add(&mut self, before: &[u8], after: &[u8]) {
        let [before, after] = [before, after].map(|bytes| {
            let functions = Module::parse(bytes).unwrap().functions;
            functions.into_iter().map(|function| &bytes[function.body]).collect::<Vec<_>>()
        });
        let original_bodies: std::collections::HashSet<_> = before.into_iter().collect();
        self.function_count += after.len();
        self.changed_count += after.into_iter().filter(|body| !original_bodies.contains(body)).count();
    }

    pub fn print_counts(&self, title: &str) {
        crate::print_progress(&format!("{title}: {} of {} functions changed", self.changed_count, self.function_count));
    }

    pub fn assert_some_changed(&self) {
        assert!(self.changed_count > 0, "no function changed, so nothing was tested");
    }
}

impl Rewrite {
    /// A real mark, one randomization with all carriers, and `seed_count` with the default carriers.
    pub fn create_test_set(seed_count: u64) -> Vec<Self> {
        let randomizations = (1..=seed_count).map(|seed| Self::Randomize(&Carrier::DEFAULT, seed));
        [Self::EmbedWithoutThreshold, Self::Randomize(&Carrier::ALL, 0)].into_iter().chain(randomizations).collect()
    }

    pub fn apply(self, module: &[u8], counter: &mut ChangeCounter) -> Result<Vec<u8>, EmbedError> {
        let embed_with = |options| embed(module, &create_test_key(1), &Message::new("customer").unwrap(), &options);
        let changed = match self {
            Self::Embed(carriers) => {
                embed_with(EmbedOptions { carriers: carriers.to_vec(), ..Default::default() })?.module
            }
            Self::EmbedWithoutThreshold => {
                embed_with(EmbedOptions { min_evidence: 0.0, payload: false, ..Default::default() })?.module
            }
            Self::Randomize(carriers, seed) => {
                // Calls are reordered only in this debug mode.
                let options = EmbedOptions { carriers: carriers.into(), debug: DebugMode::Strip, ..Default::default() };
                randomize_sites_with(module, &options, seed)?.module
            }
        };
        counter.add(module, &changed);
        Ok(changed)
    }

    pub fn apply_to_all(self, script: &Script, counter: &mut ChangeCounter) -> Vec<Vec<u8>> {
        let apply = |module: &Vec<u8>| {
            self.apply(module, counter).unwrap_or_else(|error| {
                let file = format!("{}/{}.wasm", env!("CARGO_TARGET_TMPDIR"), script.name.replace('/', "-"));
                std::fs::write(&file, module).unwrap();
                panic!("{self:?} rejected {file}: {error}")
            })
        };
        script.modules.iter().map(apply).collect()
    }
}
