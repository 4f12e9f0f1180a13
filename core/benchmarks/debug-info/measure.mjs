// Prints the evidence of a copy mark for each kind of debug information, as the minimum over ten recipients.
//   node measure.mjs [MODULE.wasm...]
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { createTemporaryDirectory, getCorpusPath, resolveProjectPath, WASMTINT } from "../../../tests/src/project.mjs";
import { appendCustomSection, stripCustomSections } from "../../../tests/src/sections.mjs";
import { createTestKey } from "../../../tests/src/test-key.mjs";

const RECIPIENT_COUNT = 10;
const MODES = ["keep", "traces", "strip"];

const directory = createTemporaryDirectory();

function writeModule(module) {
  const path = join(directory, "in.wasm");
  writeFileSync(path, module);
  return path;
}

function compileSample(debugInfo) {
  const path = join(directory, `${debugInfo}.wasm`);
  const flags = ["--target=wasm32-unknown-unknown", "--edition=2024", "--crate-type=cdylib", "-Copt-level=2"];
  execFileSync("rustc", [...flags, `-Cdebuginfo=${debugInfo}`, resolveProjectPath("corpus/sample/src/lib.rs"), "-o", path]);
  return path;
}

function measureMinBits(path, mode, ...options) {
  const bits = Array.from({ length: RECIPIENT_COUNT }, (_, recipient) => {
    const mark = ["-k", "env://KEY", "--to", `recipient-${recipient}`, "--debug", mode, ...options];
    const settings = { env: { ...process.env, KEY: createTestKey(1) }, stdio: "pipe" };
    const json = execFileSync(WASMTINT, ["embed", path, ...mark, "-o", join(directory, "out.wasm"), "--json"], settings);
    return JSON.parse(json).evidence_bits;
  });
  return Math.floor(Math.min(...bits)).toLocaleString("en");
}

const printRow = (...cells) => console.log(`| ${cells.join(" | ")} |`);
const printHeading = (first, ...others) => console.log(`| ${[first, ...others].join(" | ")} |\n|---|${"--:|".repeat(others.length)}`);
const printModesRow = (name, path, ...options) => printRow(name, ...MODES.map((mode) => measureMinBits(path, mode, ...options)));

printHeading("Build", ...MODES.map((mode) => `\`${mode}\``));
const paths = process.argv.slice(2);
for (const path of paths) printModesRow(basename(path), path);
if (paths.length === 0) {
  const full = compileSample("full");
  printModesRow("The sample, with DWARF inside", full);
  printModesRow("The sample, with DWARF in a debug file", writeModule(stripCustomSections(readFileSync(full))), "--debug-file", full);
  printModesRow("The sample, with line tables only", compileSample("line-tables-only"));
  // The default minimum rejects an unoptimized build, whose mark would not survive an optimizer.
  printModesRow("tree-sitter, unoptimised, with DWARF and `--min-evidence 32`", getCorpusPath("tree-sitter"), "--min-evidence", "32");
  printModesRow("dart, with a source map", getCorpusPath("dart"));

  console.log();
  printHeading("Module, with `keep`", "No debug data", "A source map", "A bare `build_id`");
  for (const name of ["png", "lua", "gofmt", "sqlite"]) {
    const stripped = stripCustomSections(readFileSync(getCorpusPath(name)));
    const variants = [stripped, appendCustomSection(stripped, "sourceMappingURL", "app.wasm.map"), appendCustomSection(stripped, "build_id", "12345678")];
    printRow(name, ...variants.map((module) => measureMinBits(writeModule(module), "keep")));
  }
}
