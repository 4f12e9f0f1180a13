// Makes tree-sitter trap in V8, and maps each stack trace to source lines with the source map that it ships.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { basename, join } from "node:path";
import { test } from "node:test";

import { createTestKey } from "../src/test-key.mjs";
import { createTemporaryDirectory, getCorpusPath, WASMTINT } from "../src/project.mjs";
import { stripCustomSections } from "../src/sections.mjs";

const PACKAGE = new URL("../../corpus/node_modules/web-tree-sitter/debug/", import.meta.url);
const ORIGINAL = getCorpusPath("tree-sitter");
const OUT_OF_BOUNDS_ADDRESS = 0x7ffffff0;
const sourceMap = new SourceMap(JSON.parse(readFileSync(`${ORIGINAL}.map`, "utf8")));

function runWasmtint(...args) {
  const env = { ...process.env, KEY: createTestKey(1) };
  return execFileSync(WASMTINT, [...args, "-k", "env://KEY", "-m", "customer"], { env, stdio: "pipe" });
}

function getSourceLines(error) {
  return [...error.stack.matchAll(/wasm-function\[\d+\]:(0x[\da-f]+)/g)].map(([, offset]) => {
    const { originalSource, originalLine } = sourceMap.findEntry(0, Number(offset));
    return `${originalSource}:${originalLine + 1} at ${offset}`;
  });
}

/** Calls each function of the API with out-of-bounds pointers, and returns the source lines of each trap. */
async function collectStackTraces(path) {
  const { Parser } = await import(`${PACKAGE}web-tree-sitter.js?${path}`);
  const runtime = { wasmBinary: readFileSync(path), printErr() {} };
  await Parser.init(runtime);
  const traces = {};
  for (const name of Object.keys(runtime).filter((key) => key.startsWith("_ts_"))) {
    try {
      runtime[name](...Array(runtime[name].length).fill(OUT_OF_BOUNDS_ADDRESS));
    } catch (error) {
      if (error instanceof WebAssembly.RuntimeError) traces[name] = getSourceLines(error);
    }
  }
  return traces;
}

const directory = createTemporaryDirectory();
const archived = join(directory, "stripped.wasm");
writeFileSync(archived, stripCustomSections(readFileSync(ORIGINAL)));
const expected = await collectStackTraces(ORIGINAL);

/** The stack traces of a copy of `input` in which every site is used. */
function collectStackTracesAfterEmbed(input, mode) {
  const marked = join(directory, `${mode}-${basename(input)}`);
  runWasmtint("embed", input, "-o", marked, "--debug", mode, "--max-growth", "100", "--no-payload");
  assert.equal(JSON.parse(runWasmtint("verify", marked, "--json")).verdict, "found");
  return collectStackTraces(marked);
}

test("a trap in marked tree-sitter has the same source lines", async (context) => {
  const traces = Object.values(expected);
  context.diagnostic(`${traces.length} traps, ${traces.flat().length} frames`);
  assert.ok(traces.length >= 20 && traces.some((frames) => frames.length > 1));
  assert.match(expected._ts_parser_reset.join(), /parser\.c:\d+/);
  assert.deepEqual(await collectStackTracesAfterEmbed(ORIGINAL, "keep"), expected);
});

test("--debug traces preserves the lines of a module whose debug data was archived", async () => {
  assert.deepEqual(await collectStackTracesAfterEmbed(archived, "traces"), expected);
});

const getCallerFrames = (traces) => Object.values(traces).map((frames) => frames.slice(1));

test("without debug information, the caller frames of a trace keep their offsets", async () => {
  assert.deepEqual(getCallerFrames(await collectStackTracesAfterEmbed(archived, "keep")), getCallerFrames(expected));
});
