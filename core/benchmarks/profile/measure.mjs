// Prints the evidence that a profile costs, and fails if the marked code exceeds the budget on holdout runs.
//   node measure.mjs [RUN_COUNT [lua|sqlite]]
import { Experiment, getExecutedFraction } from "../../../tests/profile/experiment.mjs";

const [runCount = 1000, ...names] = process.argv.slice(2);
const HOLDOUT_RUN_COUNT = 300;
const formatPercent = (fraction, digits) => `${(100 * fraction).toFixed(digits)}%`;
const formatRetained = ([unprofiled, profiled]) =>
  `${profiled.toFixed(0)} of ${unprofiled.toFixed(0)} (${formatPercent(profiled / unprofiled, 0)})`;

console.log("| Module | Left alone | Fresh runs, no profile | Fresh runs, profile | Bits kept | Bits kept after -O3 |");
console.log("|---|---|---|---|---|---|");
for (const name of names.length > 0 ? names : ["lua"]) {
  const experiment = new Experiment(name);
  experiment.createProfile("training", 1, runCount);
  const holdout = experiment.createProfile("holdout", 2, HOLDOUT_RUN_COUNT);
  const copies = [experiment.embed("unprofiled.wasm"), experiment.embed("profiled.wasm", "--profile", "training.profile")];
  const fractions = copies.map(({ changed }) => getExecutedFraction(changed, holdout));
  const bits = [copies.map((copy) => copy.evidence_bits), copies.map((copy) => experiment.measureBitsAfterOptimization(copy.output))];
  const { profile, functions, changed } = copies[1];
  const excluded = `${profile.hot_functions.length} of ${functions} functions`;
  const cells = [name, excluded, ...fractions.map((fraction) => formatPercent(fraction, 2)), ...bits.map(formatRetained)];
  console.log(`| ${cells.join(" | ")} |`);
  if (fractions[1] > profile.bound.share || profile.hot_functions.some((index) => changed.has(index))) {
    console.error(`${name}: a hot function changed, or the fraction ${fractions[1]} exceeds the budget ${profile.bound.share}`);
    process.exitCode = 1;
  }
}
