// Links, marks and runs the programs of the recipes, through the command line.
import { execFileSync, spawnSync } from "node:child_process";
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { BINARYEN_DIRECTORY, createTemporaryDirectory, resolveProjectPath, WASMTINT } from "../src/project.mjs";
import { stripRelocations } from "../src/sections.mjs";
import { createTestKey } from "../src/test-key.mjs";

const env = { ...process.env, PATH: [BINARYEN_DIRECTORY, process.env.PATH, resolveProjectPath("web/bindgen")].join(delimiter) };

/** One program, and a temporary working directory. */
export class Recipe {
  directory = createTemporaryDirectory();

  constructor(name) {
    this.name = name;
    const buildDirectory = resolve(process.env.RECIPE_BUILDS ?? resolveProjectPath("target/recipes"));
    this.linked = join(buildDirectory, `${name}.wasm`);
    mkdirSync(buildDirectory, { recursive: true });
  }

  resolvePath(...names) {
    return join(this.directory, ...names);
  }

  runTool(program, args, variables = {}) {
    return execFileSync(program, args, { cwd: this.directory, env: { ...env, ...variables }, encoding: "utf8", stdio: "pipe" });
  }

  link() {
    this.runTool(resolveProjectPath("tests/recipes/link"), [this.name, this.linked]);
  }

  /** Strips the relocations and runs the post-link command, writing to the directory `copy`. */
  buildUnmarked(copy) {
    const module = readFileSync(this.linked);
    writeFileSync(this.resolvePath("unmarked.wasm"), stripRelocations(module));
    const variables = { WASMTINT_IN: this.resolvePath("unmarked.wasm"), WASMTINT_OUT: this.resolvePath(copy) };
    this.runTool(resolveProjectPath("tests/recipes/finish"), [this.name], variables);
  }

  embed(input, key, output, ...options) {
    writeFileSync(this.resolvePath(`${key}.key`), createTestKey(key), { mode: 0o600 });
    const args = ["embed", input, "-k", `${key}.key`, "-m", "customer", "--no-payload", "-o", output, ...options];
    this.runTool(WASMTINT, args, { FINISH: resolveProjectPath("tests/recipes/finish") });
  }

  /** Permutes the data, runs the post-link command and marks the code, writing to the directory `copy`. */
  buildMarked(key, copy) {
    this.embed(this.linked, key, copy, "--move-data", "--finish", `"$FINISH" ${this.name}`);
  }

  /** The evidence of the data carrier in `file`, which may have any format. */
  measureDataBits(file, key) {
    const args = ["verify", file, "-k", `${key}.key`, "-m", "customer", "--json"];
    const { stdout, stderr } = spawnSync(WASMTINT, args, { cwd: this.directory, encoding: "utf8" });
    if (!stdout) throw new Error(stderr);
    return Math.floor(JSON.parse(stdout).carriers.data.evidence_bits);
  }

  runWorkload(copy, dump, timeout) {
    const args = ["--no-warnings", resolveProjectPath("tests/recipes/programs.mjs"), this.name, copy, ...dump];
    // A program with threads fails or loses output when a pipe is full, so it writes to a file.
    const output = openSync(this.resolvePath("output.txt"), "w");
    const result = spawnSync(process.execPath, args, { cwd: this.directory, encoding: "utf8", timeout, stdio: ["ignore", output, "pipe"] });
    closeSync(output);
    return { ...result, stdout: readFileSync(this.resolvePath("output.txt"), "utf8") };
  }

  /** The standard output of the workload. If `dump` is given, the final memory is written to that path. */
  getOutput(copy, ...dump) {
    const { status, signal, stdout, stderr } = this.runWorkload(copy, dump, 120_000);
    if (status !== 0) throw new Error(`${this.name} in ${copy} ended with ${signal ?? status}: ${stderr.slice(-2000)}`);
    return stdout;
  }

  /** Whether a copy that may be broken, and may not terminate, prints `expected`. */
  hasOutput(copy, expected) {
    const { status, stdout } = this.runWorkload(copy, [], 10_000);
    return status === 0 && stdout === expected;
  }

  /** Every file of a copy except the module. */
  readGlueFiles(copy) {
    const names = readdirSync(this.resolvePath(copy)).filter((name) => name !== "program.wasm");
    return Object.fromEntries(names.map((name) => [name, readFileSync(this.resolvePath(copy, name), "utf8")]));
  }
}
