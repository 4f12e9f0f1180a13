// Prints a table, with a row for each program: measure.mjs tools|attack NAME...
// `tools` marks with ten keys, asserts that every copy works, and runs other tools on the weakest.
// `attack` shuffles the data of one copy without its relocations.
import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { brotliCompressSync, constants } from "node:zlib";
import { Recipe } from "../../../tests/recipes/recipe.mjs";
import { resolveProjectPath, WASMTINT } from "../../../tests/src/project.mjs";

const KEYS = Array.from({ length: 10 }, (_, key) => key);
const OTHER_KEY = 99;
const SHUFFLE_COUNT = 10;
const STEP_COUNT = 60;
const FEATURES = ["bulk-memory", "memory64", "multimemory", "nontrapping-float-to-int", "reference-types", "threads"];
const features = FEATURES.map((feature) => `--enable-${feature}`);

const measureBrotliSize = (path) => brotliCompressSync(readFileSync(path), { params: { [constants.BROTLI_PARAM_LGWIN]: 24 } }).length;
const printRow = (...cells) => console.log(`| ${cells.join(" | ")} |`);

function buildCopies(recipe, expected) {
  return KEYS.map((key) => {
    const copy = `copy-${key}`;
    const module = join(copy, "program.wasm");
    recipe.buildMarked(key, copy);
    assert.equal(recipe.getOutput(copy, `${key}.dump`), expected);
    assert.deepEqual(recipe.readGlueFiles(copy), recipe.readGlueFiles("plain"));
    const dumpBits = recipe.measureDataBits(`${key}.dump`, key);
    rmSync(recipe.resolvePath(`${key}.dump`));
    return { key, module, bits: recipe.measureDataBits(module, key), dumpBits, size: measureBrotliSize(recipe.resolvePath(module)) };
  });
}

function measureAfterTools(recipe, { key, module }) {
  const runBinaryen = (tool, ...args) => recipe.runTool(tool, [module, ...args, ...features, "-o", "changed.wasm"]);
  const transformations = [
    () => recipe.embed(module, OTHER_KEY, "changed.wasm", "--max-growth", "100"),
    () => runBinaryen("wasm-opt", "-O3"),
    () => runBinaryen("wasm-opt", "--flatten", "--rereloop"),
    () => runBinaryen("wasm-merge", "first", resolveProjectPath("cli/assets/sample.wasm"), "second", "--rename-export-conflicts"),
  ];
  const bits = transformations.map((transform) => {
    rmSync(recipe.resolvePath("changed.wasm"), { force: true });
    transform();
    return recipe.measureDataBits("changed.wasm", key);
  });
  // wasm2c aborts on the instructions that wait and notify, in an unmarked module too.
  if (recipe.name.endsWith("-threads")) return [...bits, "cannot translate"];
  recipe.runTool("wasm2c", ["--enable-memory64", module, "-o", "native.c"]);
  const headers = join(dirname(recipe.runTool("sh", ["-c", "command -v wasm2c"])), "../include");
  // Without the last flag, an unoptimized build would keep the order of the data's parts, which a release does not.
  recipe.runTool("cc", ["-c", "-w", "-I", headers, "native.c", "-ftoplevel-reorder"]);
  return [...bits, recipe.measureDataBits("native.o", key)];
}

const BENCHMARK = join(dirname(WASMTINT), "benchmark");

/** The evidence after many small permutations, each of which is accepted only if the program's output is unchanged. */
function measureIncrementalAttack(recipe, expected, { key, module }) {
  cpSync(recipe.resolvePath(module), recipe.resolvePath("accepted.wasm"));
  let acceptedCount = 0;
  for (let seed = 0; seed < STEP_COUNT; seed++) {
    recipe.runTool(BENCHMARK, ["data-shuffle", "accepted.wasm", "leaked/program.wasm", `${seed}`, "--few"]);
    if (!recipe.hasOutput("leaked", expected)) continue;
    cpSync(recipe.resolvePath("leaked/program.wasm"), recipe.resolvePath("accepted.wasm"));
    acceptedCount++;
  }
  return `${acceptedCount} kept, ${recipe.measureDataBits("accepted.wasm", key)} bits`;
}

/** The number of shuffles that preserve the program's output, and the maximum remaining evidence. */
function measureShuffleAttack(recipe, expected, { key, module }, second) {
  return [[], ["--only-near", second], ["--compare", second]].map((options) => {
    const outcomes = Array.from({ length: SHUFFLE_COUNT }, (_, seed) => {
      recipe.runTool(BENCHMARK, ["data-shuffle", module, "leaked/program.wasm", `${seed}`, ...options]);
      return { works: recipe.hasOutput("leaked", expected), bits: recipe.measureDataBits("leaked/program.wasm", key) };
    });
    return `${outcomes.filter(({ works }) => works).length} work, ${Math.max(...outcomes.map(({ bits }) => bits))} bits`;
  });
}

const [mode, ...names] = process.argv.slice(2);
const headings = {
  tools: ["Bits", "Brotli growth", "In a dump", "Marked again", "-O3", "Flattened", "Merged", "wasm2c"],
  attack: ["Bits", "One copy", "One copy, and told where", "Two copies", "One copy, step by step"],
}[mode];
printRow("Program", ...headings);
printRow("---", ...headings.map(() => "--:"));
for (const name of names) {
  const recipe = new Recipe(name);
  recipe.buildUnmarked("plain");
  const expected = recipe.getOutput("plain");
  assert.ok(expected, `${name} prints nothing`);
  if (mode === "tools") {
    const copies = buildCopies(recipe, expected).toSorted((left, right) => left.bits - right.bits);
    const size = measureBrotliSize(recipe.resolvePath("plain/program.wasm"));
    const growth = Math.max(...copies.map((copy) => copy.size)) - size;
    const dumpBits = Math.min(...copies.map((copy) => copy.dumpBits));
    printRow(name, copies[0].bits, `${growth} B, ${((100 * growth) / size).toFixed(1)}%`, dumpBits, ...measureAfterTools(recipe, copies[0]));
  } else {
    recipe.buildMarked(0, "first");
    recipe.buildMarked(1, "second");
    cpSync(recipe.resolvePath("first"), recipe.resolvePath("leaked"), { recursive: true });
    const copy = { key: 0, module: "first/program.wasm" };
    const shuffled = measureShuffleAttack(recipe, expected, copy, "second/program.wasm");
    printRow(name, recipe.measureDataBits(copy.module, copy.key), ...shuffled, measureIncrementalAttack(recipe, expected, copy));
  }
}
