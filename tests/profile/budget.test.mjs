// A short version of the profile benchmark: a larger budget needs fewer runs.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Experiment, getExecutedFraction } from "./experiment.mjs";

for (const name of ["sqlite", "lua"]) {
  test(`${name} is profiled, and marked within the budget`, () => {
    const experiment = new Experiment(name);
    experiment.createProfile("training", 1, 150);
    const holdout = experiment.createProfile("holdout", 2, 30);
    assert.equal(holdout.digest, experiment.runWorkload(experiment.original, 2, 30), "instrumentation changed the results");

    const unprofiled = experiment.embed("unprofiled.wasm");
    const profiled = experiment.embed("profiled.wasm", "--profile", "training.profile", "--hot-budget", "5");
    assert.deepEqual(profiled.profile.bound, { share: 0.05, confidence: 0.99 });
    assert.ok(getExecutedFraction(unprofiled.changed, holdout) > 0.05);
    assert.ok(getExecutedFraction(profiled.changed, holdout) <= 0.05);
    assert.deepEqual(profiled.profile.hot_functions.filter((index) => profiled.changed.has(index)), []);
    assert.ok(profiled.profile.evidence_share >= 0.6, "the cold functions must have most of the evidence");
    assert.equal(experiment.runForJson("extract", "profiled.wasm", "-k", "key").message, "profiled");
  });
}

test("embed rejects a profile with too few runs, and a profile of another module", (context) => {
  const experiment = new Experiment("lua");
  experiment.createProfile("training", 1, 5);
  for (const module of [experiment.original, "instrumented.wasm"]) {
    const { status, stderr } = experiment.runWasmtint("embed", module, "-k", "key", "-m", "x", "-o", "x", "--profile", "training.profile");
    assert.equal(status, 2);
    context.assert.snapshot(stderr.replaceAll(experiment.original, "lua.wasm"));
  }
});
