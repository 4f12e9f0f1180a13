// Profiles a corpus module through the command line, and marks it with and without the profile.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BINARYEN_DIRECTORY, createTemporaryDirectory, getCorpusPath, WASMTINT } from "../src/project.mjs";
import { readFunctionBodies } from "../src/sections.mjs";
import { createTestKey } from "../src/test-key.mjs";

export class Experiment {
  directory = createTemporaryDirectory();

  constructor(name) {
    this.name = name;
    this.original = getCorpusPath(name);
    writeFileSync(join(this.directory, "key"), createTestKey(1));
    this.runForJson("profile", "instrument", this.original, "-o", "instrumented.wasm");
  }

  runWasmtint(...args) {
    return spawnSync(WASMTINT, args, { cwd: this.directory, encoding: "utf8" });
  }

  runForJson(...args) {
    const { status, stdout, stderr } = this.runWasmtint(...args, "--json");
    assert.equal(status, 0, stderr);
    return JSON.parse(stdout);
  }

  /** Runs the workload with the arguments of record.mjs after the first, and returns a digest of the results. */
  runWorkload(...args) {
    const script = join(import.meta.dirname, "record.mjs");
    return execFileSync(process.execPath, [script, this.name, ...args.map(String)], { cwd: this.directory, encoding: "utf8" });
  }

  /** Writes `${label}.profile`, and returns its content with the digest of the workload's results. */
  createProfile(label, seed, runCount) {
    mkdirSync(join(this.directory, label));
    const digest = this.runWorkload("instrumented.wasm", seed, runCount, label);
    this.runForJson("profile", "estimate", label, "-o", `${label}.profile`);
    return { ...JSON.parse(readFileSync(join(this.directory, `${label}.profile`))), digest };
  }

  /** Marks the original, and returns the JSON result with the indices of the functions whose bytes differ. */
  embed(output, ...options) {
    const result = this.runForJson("embed", this.original, "-k", "key", "-m", "profiled", "-o", output, ...options);
    const [before, after] = [this.original, join(this.directory, output)].map((path) => readFunctionBodies(readFileSync(path)));
    return { ...result, changed: new Set(before.keys().filter((index) => !before.get(index).equals(after.get(index)))) };
  }

  measureBitsAfterOptimization(marked) {
    const features = ["--enable-bulk-memory", "--enable-nontrapping-float-to-int", "--enable-sign-ext"];
    execFileSync(join(BINARYEN_DIRECTORY, "wasm-opt"), [marked, "-O3", ...features, "-o", "optimized.wasm"], { cwd: this.directory });
    return this.runForJson("verify", "optimized.wasm", "-k", "key", "-m", "profiled").evidence_bits;
  }
}

/** The mean fraction of the executed instructions in `profile` that is in the `changed` functions. */
export function getExecutedFraction(changed, profile) {
  return profile.functions.filter(({ index }) => changed.has(index)).reduce((sum, { share }) => sum + share.mean, 0);
}
