//! The built-in transformations. Each is a deterministic function of the module and a seed.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use wasmparser::Validator;
use wasmtint_engine::debug_info::DebugMode;
use wasmtint_engine::embed::{EmbedOptions, embed};
use wasmtint_engine::format::{Message, SecretKey};
use wasmtint_engine::module::editable::{EditableModule, map_core_modules};
use wasmtint_engine::module::locals::LocalDeclarations;
use wasmtint_engine::module::{FEATURES, Module};

use super::{StressError, mutation, renumber_locals};

const DEFAULT_MUTATION_COUNT: usize = 1000;
const DEFAULT_DROPPED_FRACTION: f64 = 0.5;

/// No locals, `unreachable`, `end`.
const TRAPPING_BODY: [u8; 3] = [0x00, 0x00, 0x0b];

/// A rewrite that a build pipeline, or someone who hides a module's origin, might apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Transformation {
    /// Removes every custom section except `dylink.0`, which a shared library needs in order to load.
    Strip,
    /// Parses and re-encodes the module with walrus, as wasm-bindgen does.
    Walrus,
    /// Randomly permutes the local indices of each function.
    RenumberLocals,
    /// Randomly permutes the functions, with walrus.
    ShuffleFunctions,
    /// Replaces half of the function bodies with `unreachable`. No other transformation changes behavior.
    DropFunctions,
    /// Applies 1,000 mutations with wasm-mutate.
    #[serde(rename = "wasm-mutate")]
    Mutate,
    /// The overwriting attack: marks the code again with another key and no size budget. Only a data mark survives it.
    MarkedAgain,
}

impl Transformation {
    /// Every transformation, from the least to the most destructive.
    pub const ALL: [Self; 7] = [
        Self::Strip,
        Self::Walrus,
        Self::RenumberLocals,
        Self::ShuffleFunctions,
        Self::DropFunctions,
        Self::Mutate,
        Self::MarkedAgain,
    ];

    /// The identifier in JSON output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Strip => "strip",
            Self::Walrus => "walrus",
            Self::RenumberLocals => "renumber-locals",
            Self::ShuffleFunctions => "shuffle-functions",
            Self::DropFunctions => "drop-functions",
            Self::Mutate => "wasm-mutate",
            Self::MarkedAgain => "marked-again",
        }
    }

    /// The row heading in text output.
    pub(super) fn title(self) -> &'static str {
        if self == Self::MarkedAgain { "marked again with another key" } else { self.name() }
    }

    /// Transforms a module, or each core module of a component. The result is valid.
    ///
    /// # Errors
    ///
    /// Fails if `module` is invalid, or uses a feature that the underlying tool does not support.
    pub fn apply(self, module: &[u8], seed: u64) -> Result<Vec<u8>, StressError> {
        match self {
            Self::Strip => transform_core_modules(module, seed, |core_module, _| {
                let mut sections = EditableModule::parse(core_module)?;
                sections.remove_custom_sections(|name| !name.starts_with("dylink"));
                Ok(sections.encode())
            }),
            Self::Walrus => transform_core_modules(module, seed, |core_module, _| {
                reencode_with_walrus(core_module, &walrus::ModuleConfig::new())
            }),
            Self::RenumberLocals => transform_core_modules(module, seed, renumber_locals::renumber_locals),
            Self::ShuffleFunctions => transform_core_modules(module, seed, |core_module, rng| {
                let seed = rng.next_u64();
                let mut config = walrus::ModuleConfig::new();
                config.function_order(move |_, functions| shuffle(functions, &mut ChaCha8Rng::seed_from_u64(seed)));
                reencode_with_walrus(core_module, &config)
            }),
            Self::DropFunctions => drop_functions(module, DEFAULT_DROPPED_FRACTION, seed),
            Self::Mutate => mutate(module, DEFAULT_MUTATION_COUNT, seed),
            Self::MarkedAgain => overwrite_mark(&Self::Strip.apply(module, seed)?, seed),
        }
    }
}

fn overwrite_mark(stripped_module: &[u8], seed: u64) -> Result<Vec<u8>, StressError> {
    let mut key_seed = [0; 32];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut key_seed);
    let options = EmbedOptions {
        payload: false,
        min_evidence: 0.0,
        max_growth_percent: Some(100.0),
        debug: DebugMode::Strip,
        ..EmbedOptions::default()
    };
    let message = Message::new("another").expect("the literal is a valid message");
    let marked = embed(stripped_module, &SecretKey::from_seed(&key_seed), &message, &options);
    Ok(marked.map_err(|error| StressError::Unsupported { tool: "wasmtint", reason: error.to_string() })?.module)
}

/// Applies `mutation_count` semantics-preserving wasm-mutate mutations, each to a randomly selected function.
///
/// Only mutations that change code are counted: others, such as an added type, affect no site. In a component, the
/// mutations are divided among the core modules in proportion to their number of functions.
///
/// # Errors
///
/// Fails if `module` is invalid, uses GC types, or has no function that can be mutated.
pub fn mutate(module: &[u8], mutation_count: usize, seed: u64) -> Result<Vec<u8>, StressError> {
    let function_count = Module::parse(module)?.functions.len();
    let mutated = transform_core_modules(module, seed, |core_module, rng| {
        let fraction = Module::parse(core_module)?.functions.len() as f64 / function_count.max(1) as f64;
        mutation::mutate_functions(core_module, (mutation_count as f64 * fraction).round() as usize, rng)
    })?;
    let reencode =
        || transform_core_modules(module, seed, |core_module, _| Ok(EditableModule::parse(core_module)?.encode()));
    if mutation_count > 0 && mutated == reencode()? {
        return Err(mutation::build_unsupported_error("no function can be mutated"));
    }
    Ok(mutated)
}

/// Replaces the bodies of a random `fraction` (0 to 1) of the functions with `unreachable`.
///
/// # Errors
///
/// Fails if `module` is invalid.
pub fn drop_functions(module: &[u8], fraction: f64, seed: u64) -> Result<Vec<u8>, StressError> {
    transform_core_modules(module, seed, |core_module, rng| {
        let mut sections = EditableModule::parse(core_module)?;
        let dropped_count = (sections.bodies.len() as f64 * fraction).round() as usize;
        let mut bodies: Vec<_> = sections.bodies.iter_mut().collect();
        shuffle(&mut bodies, rng);
        for body in bodies.into_iter().take(dropped_count) {
            *body = TRAPPING_BODY.as_slice().into();
        }
        Ok(sections.encode())
    })
}

/// Validates `module` first, so that the third-party tools receive only valid input.
fn transform_core_modules(
    module: &[u8],
    seed: u64,
    transform: impl Fn(&[u8], &mut ChaCha8Rng) -> Result<Vec<u8>, StressError>,
) -> Result<Vec<u8>, StressError> {
    Module::parse(module)?;
    Validator::new_with_features(FEATURES).validate_all(module)?;
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    map_core_modules(module, |core_module| transform(core_module, &mut rng))
}

fn reencode_with_walrus(core_module: &[u8], config: &walrus::ModuleConfig) -> Result<Vec<u8>, StressError> {
    const TOOL: &str = "walrus";
    let mut parsed = parse_with_walrus(&Module::parse(core_module)?, config)
        .map_err(|reason| StressError::Unsupported { tool: TOOL, reason })?;
    validate_tool_output(TOOL, parsed.emit_wasm())
}

fn parse_with_walrus(module: &Module, config: &walrus::ModuleConfig) -> Result<walrus::Module, String> {
    // walrus allocates for each declared local, and a few bytes can declare thousands. Using a local takes two bytes.
    const MAX_UNUSED_LOCALS: usize = 1 << 20;
    let declarations =
        module.functions.iter().flat_map(|function| LocalDeclarations::parse(function, module.body(function)));
    let local_count: u64 = declarations.map(|declarations| u64::from(declarations.indices.end)).sum();
    if local_count > (module.bytes.len() + MAX_UNUSED_LOCALS) as u64 {
        return Err(format!("{local_count} locals are declared, far more than {} bytes can use", module.bytes.len()));
    }
    config.parse(module.bytes).map_err(|error| error.root_cause().to_string())
}

pub(super) fn validate_tool_output(tool: &'static str, output: Vec<u8>) -> Result<Vec<u8>, StressError> {
    match Validator::new_with_features(FEATURES).validate_all(&output) {
        Ok(_) => Ok(output),
        Err(error) => {
            Err(StressError::Unsupported { tool, reason: format!("its output is invalid ({})", error.message()) })
        }
    }
}

pub(super) fn shuffle<T>(items: &mut [T], rng: &mut ChaCha8Rng) {
    items.sort_by_cached_key(|_| rng.next_u64());
}
