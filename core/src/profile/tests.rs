//! Checks interval coverage and the selection guarantee in seeded simulations whose true distributions are known.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::*;
use crate::record::ModuleHash;

struct InputClass {
    probability: f64,
    /// The number of instructions executed in each function.
    instruction_counts: Vec<u64>,
}

/// A discrete input distribution, and a module with the matching number of functions.
struct Population {
    classes: Vec<InputClass>,
    module: Vec<u8>,
}

impl Population {
    fn new(classes: impl IntoIterator<Item = (f64, Vec<u64>)>) -> Self {
        let classes: Vec<_> = (classes.into_iter())
            .map(|(probability, instruction_counts)| InputClass { probability, instruction_counts })
            .collect();
        let module = wat::parse_str(format!("(module {})", "(func)".repeat(classes[0].instruction_counts.len())));
        Self { classes, module: module.unwrap() }
    }

    /// Most inputs execute only function 0. With total `probability`, an input executes `percent` of its instructions
    /// in one of `rare_count` other functions.
    fn with_long_tail(rare_count: usize, probability: f64, percent: u64) -> Self {
        let build_counts = |function_index| {
            let mut counts = vec![0; rare_count + 1];
            counts[0] = 100 - percent;
            counts[function_index] += percent;
            counts
        };
        let rare_classes = (1..=rare_count).map(|index| (probability / rare_count as f64, build_counts(index)));
        Self::new(rare_classes.chain([(1.0 - probability, build_counts(0))]))
    }

    fn compute_expectation(&self, statistic: impl Fn(&[u64]) -> f64) -> f64 {
        self.classes.iter().map(|class| class.probability * statistic(&class.instruction_counts)).sum()
    }

    fn compute_mean_fraction(&self, function_index: usize) -> f64 {
        self.compute_expectation(|counts| counts[function_index] as f64 / counts.iter().sum::<u64>() as f64)
    }

    fn sample_profile(&self, run_count: usize, confidence: &str, rng: &mut ChaCha8Rng) -> Profile {
        let mut estimator = Estimator::default();
        let module_sha256 = ModuleHash::of(&self.module).0;
        for _ in 0..run_count {
            let mut quantile = f64::from(rng.next_u32()) / 2f64.powi(32);
            let class = self.classes.iter().find(|class| {
                quantile -= class.probability;
                quantile < 0.0
            });
            let blocks = (0..).zip(&class.unwrap().instruction_counts).map(|(function_index, &execution_count)| {
                BlockCount { function_index, offset: 9, instruction_count: 1, execution_count }
            });
            estimator.add_sample(&ProfileSample { module_sha256, blocks: blocks.collect() }).unwrap();
        }
        estimator.build_profile(confidence.parse().unwrap()).unwrap()
    }
}

fn parse_budget(max_fraction: &str, confidence: &str) -> Budget {
    Budget { max_fraction: max_fraction.parse().unwrap(), confidence: confidence.parse().unwrap() }
}

#[test]
fn intervals_cover_common_and_rare_blocks() {
    const TRIAL_COUNT: usize = 600;
    let population = Population::new([
        (0.6, vec![90, 10, 0, 0, 0]),
        (0.379, vec![10, 0, 500, 0, 0]),
        (0.02, vec![1, 0, 0, 999, 0]),
        (0.001, vec![1, 1, 0, 0, 9999]),
    ]);
    let count_miss = |interval: Interval, value| usize::from(!(interval.low..=interval.high).contains(&value));
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for run_count in [1, 12, 100] {
        let mut miss_counts = [[0; 2]; 5];
        for _ in 0..TRIAL_COUNT {
            let profile = population.sample_profile(run_count, "90", &mut rng);
            for (index, [probability_misses, fraction_misses]) in miss_counts.iter_mut().enumerate() {
                let function = profile.functions.iter().find(|function| function.index as usize == index);
                let block_estimate = function.map_or(profile.unreached, |function| function.blocks[0].estimate);
                let function_estimate = function.map_or(profile.unreached, |function| function.estimate);
                assert_eq!(block_estimate.instruction_fraction, function_estimate.instruction_fraction);
                let probability = population.compute_expectation(|counts| f64::from(counts[index] > 0));
                *probability_misses += count_miss(block_estimate.reach_probability, probability.min(1.0));
                *fraction_misses +=
                    count_miss(block_estimate.instruction_fraction, population.compute_mean_fraction(index));
            }
        }
        assert!(miss_counts.iter().flatten().all(|&count| count <= TRIAL_COUNT / 10), "{run_count}: {miss_counts:?}");
    }
}

#[test]
fn intervals_match_the_closed_forms_at_the_boundary() {
    let profile = Population::new([(1.0, vec![7])]).sample_profile(100, "95", &mut ChaCha8Rng::seed_from_u64(0));
    let expected = 0.025f64.powf(0.01);
    let Estimate { frequency, reach_probability, instruction_fraction } = profile.functions[0].blocks[0].estimate;
    assert_eq!(frequency, 7.0);
    for limit in [reach_probability.low, instruction_fraction.low, 1.0 - profile.unreached.reach_probability.high] {
        assert!((limit - expected).abs() < 1e-9, "{limit} is not {expected}");
    }
    assert_eq!(profile.estimate_run_count("1".parse().unwrap()), (0.025f64.ln() / 0.99f64.ln()).ceil() as u64);
}

#[test]
fn clopper_pearson_limits_have_the_nominal_tail_probability() {
    // The distribution of the number of successes, by repeated convolution.
    let compute_pmf = |trials: usize, probability: f64| {
        let mut pmf = vec![0.0; trials + 1];
        pmf[0] = 1.0;
        for _ in 0..trials {
            (1..=trials).rev().for_each(|count| pmf[count] += probability * (pmf[count - 1] - pmf[count]));
            pmf[0] *= 1.0 - probability;
        }
        pmf
    };
    for (successes, trials) in [(1, 2), (3, 10), (1, 1000), (500, 1000), (997, 1000)] {
        let interval = Interval::clopper_pearson(successes as u64, trials as u64, "99".parse().unwrap());
        let lower_tail: f64 = compute_pmf(trials, interval.high)[..=successes].iter().sum();
        let upper_tail: f64 = compute_pmf(trials, interval.low)[successes..].iter().sum();
        assert!((lower_tail - 0.005).abs() < 1e-10 && (upper_tail - 0.005).abs() < 1e-10, "{successes} of {trials}");
    }
}

/// Returns the number of trials in which a selection was made, and the number in which it truly exceeds `budget`.
fn simulate_selections(
    population: &Population,
    run_count: usize,
    budget: Budget,
    trial_count: usize,
) -> (usize, usize) {
    let evidence_bits = vec![1.0; population.classes[0].instruction_counts.len()];
    let fractions: Vec<_> = (0..evidence_bits.len()).map(|index| population.compute_mean_fraction(index)).collect();
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    let (mut selection_count, mut violation_count) = (0, 0);
    for _ in 0..trial_count {
        let profile = population.sample_profile(run_count, "90", &mut rng);
        if let Ok(selection) = profile.select_functions(&population.module, &evidence_bits, budget) {
            let excluded_fraction: f64 = selection.excluded_indices.iter().map(|&index| fractions[index]).sum();
            selection_count += 1;
            violation_count += usize::from(1.0 - excluded_fraction > budget.max_fraction.get());
        }
    }
    (selection_count, violation_count)
}

#[test]
fn the_budget_holds_although_the_selection_depends_on_the_runs() {
    let budget = parse_budget("5", "90");
    // An in-sample test would select every function that the runs missed, and nearly always violate the budget.
    let (_, violation_count) = simulate_selections(&Population::with_long_tail(200, 0.12, 90), 100, budget, 200);
    assert!(violation_count <= 20);
    // The worst case: together, the rare functions are just above the budget.
    let (selection_count, violation_count) =
        simulate_selections(&Population::with_long_tail(60, 0.053, 100), budget.min_run_count() as usize, budget, 600);
    assert!(selection_count > 10 && violation_count <= 60);
    // Every function is reached often, so the result depends on finding the right threshold.
    let (selection_count, violation_count) =
        simulate_selections(&Population::with_long_tail(40, 1.0, 20), 400, budget, 50);
    assert!(selection_count == 50 && violation_count <= 5);
}

#[test]
fn the_selection_maximizes_evidence_per_instruction() {
    let population = Population::new([(1.0, vec![9900, 30, 30, 40, 0])]);
    let profile = population.sample_profile(1500, "99", &mut ChaCha8Rng::seed_from_u64(0));
    let selection =
        profile.select_functions(&population.module, &[50.0, 1.0, 40.0, 2.0, 7.0], Budget::default()).unwrap();
    assert_eq!(selection.excluded_indices, [0, 1, 3]);
    assert!((selection.observed_fraction - 0.003).abs() < 1e-9 && (selection.evidence_fraction - 0.47).abs() < 1e-9);
}

#[test]
fn the_error_for_too_few_runs_reports_a_sufficient_count() {
    let population = Population::new([(1.0, vec![5, 0])]);
    for (max_fraction, confidence, expected) in
        [("1", "99", 462), ("1", "95", 301), ("5", "99", 92), ("0.1", "99", 4624)]
    {
        let budget = parse_budget(max_fraction, confidence);
        let select_with = |run_count| {
            let profile = population.sample_profile(run_count as usize, "99", &mut ChaCha8Rng::seed_from_u64(0));
            profile.select_functions(&population.module, &[1.0; 2], budget)
        };
        assert_eq!(budget.min_run_count(), expected);
        for run_count in [3, expected - 1] {
            let result = select_with(run_count);
            assert!(
                matches!(result, Err(SelectionError::TooFewRuns { required_count, .. }) if required_count == expected)
            );
        }
        assert_eq!(select_with(expected).unwrap().excluded_indices, [0]);
    }
}

#[test]
fn other_modules_and_malformed_files_are_rejected() {
    let profile = Population::new([(1.0, vec![5, 0])]).sample_profile(2, "99", &mut ChaCha8Rng::seed_from_u64(0));
    let other_module = wat::parse_str("(module (func) (func nop))").unwrap();
    let selection = profile.select_functions(&other_module, &[1.0; 2], Budget::default());
    assert!(matches!(selection, Err(SelectionError::ModuleMismatch)));
    let summary = profile.summarize(1, profile.confidence, Some(&other_module));
    assert!(matches!(summary, Err(ProfileError::ModuleMismatch)));

    let json = profile.to_json();
    assert_eq!(Profile::from_json(format!("\u{feff}{json}\r\n").as_bytes()).unwrap().runs, profile.runs);
    let next_version = json.replace("\"version\":1", "\"version\":2");
    assert!(matches!(Profile::from_json(next_version.as_bytes()), Err(ProfileError::UnsupportedVersion(2))));
    assert!(matches!(Profile::from_json(&json.as_bytes()[..99]), Err(ProfileError::InvalidProfile(_))));
    assert!(matches!(ProfileSample::from_json(json.as_bytes()), Err(ProfileError::InvalidSample(_))));

    let mut estimator = Estimator::default();
    let mut add_sample = |hash_digit: &str, block: &str| {
        let json = format!(r#"{{"version": 1, "module_sha256": "{}", "blocks": [{block}]}}"#, hash_digit.repeat(64));
        estimator.add_sample(&ProfileSample::from_json(json.as_bytes()).unwrap())
    };
    assert!(add_sample("1", "[0, 9, 1, 1]").is_ok());
    assert!(matches!(add_sample("2", "[0, 9, 1, 1]"), Err(ProfileError::MixedModules)));
    assert!(matches!(add_sample("1", "[0, 9, 1, 0]"), Err(ProfileError::EmptySample)));
    assert!(matches!(add_sample("1", &format!("[0, 9, 2, {}]", u64::MAX)), Err(ProfileError::InvalidSample(_))));
}

#[test]
fn instrumentation_counts_reachable_basic_blocks_once() {
    let text = "(module (func (param i32) (if (local.get 0) (then (call 0 (i32.const 0)) nop)) (return) (drop (i32.const 1))))";
    let instrumented = instrument(&wat::parse_str(text).unwrap()).unwrap();
    assert_eq!(instrumented.block_count, 3);
    wasmparser::validate(&instrumented.module).unwrap();
    assert!(matches!(instrument(&instrumented.module), Err(InstrumentError::AlreadyInstrumented)));
}
