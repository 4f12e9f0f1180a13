import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { BINARYEN_DIRECTORY, createTemporaryDirectory, WASMTINT } from "../src/project.mjs";
import { documented } from "./documented-code.mjs";

const directory = createTemporaryDirectory();
const options = { cwd: directory, encoding: "utf8" };
const runProfile = (...args) => spawnSync(WASMTINT, ["profile", ...args], options);

function instantiateInstrumented(module, imports) {
  writeFileSync(join(directory, "in.wat"), module);
  assert.equal(runProfile("instrument", "in.wat", "-o", "out.wasm").status, 0);
  return new WebAssembly.Instance(new WebAssembly.Module(readFileSync(join(directory, "out.wasm"))), imports);
}

/** [function, instructions, count] for each block that ran, in the order of the code. The entry that counts calls has no instructions. */
function takeCounts(instance) {
  const { blocks } = JSON.parse(documented.takeRun(instance));
  return blocks.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]).map(([index, , ...rest]) => [index, ...rest]);
}

const COLLATZ = `(module (func (export "steps") (param $n i32) (result i32) (local $steps i32)
  (block $done (loop $again
    (br_if $done (i32.eq (local.get $n) (i32.const 1)))
    (if (i32.and (local.get $n) (i32.const 1))
      (then (local.set $n (i32.add (i32.mul (local.get $n) (i32.const 3)) (i32.const 1))))
      (else (local.set $n (i32.shr_u (local.get $n) (i32.const 1)))))
    (local.set $steps (i32.add (local.get $steps) (i32.const 1)))
    (br $again)))
  (local.get $steps)))`;

test("a loop with a branch is counted exactly, and taking a run resets it", () => {
  const instance = instantiateInstrumented(COLLATZ);
  // From 27 it takes 111 steps, of which 41 are odd.
  assert.equal(instance.exports.steps(27), 111);
  assert.deepEqual(takeCounts(instance), [[0, 0, 1], [0, 4, 112], [0, 4, 111], [0, 6, 41], [0, 4, 70], [0, 5, 111], [0, 1, 1]]);
  assert.deepEqual(takeCounts(instance), []);
});

/** Encodes `number` as a LEB128 padded to four bytes. */
const encodePaddedLeb128 = (number) => Buffer.from([0, 7, 14, 21].map((shift) => ((number >> shift) & 127) | (shift < 21 ? 128 : 0)));

function assembleModule(text) {
  writeFileSync(join(directory, "text.wat"), text);
  assert.equal(spawnSync(join(BINARYEN_DIRECTORY, "wasm-as"), ["text.wat", "-o", "text.wasm"], options).status, 0);
  return readFileSync(join(directory, "text.wasm"));
}

test("counters in a memory give the same counts when the limit on globals is reached", (context) => {
  // This many globals exceed the limit for the text format, so they are inserted in the binary, before the export section.
  const plain = assembleModule(COLLATZ);
  const globals = Buffer.concat([encodePaddedLeb128(999_999), Buffer.alloc(5 * 999_999, Buffer.from([0x7f, 0, 0x41, 0, 0x0b]))]);
  const exports = plain.indexOf("\x05steps") - 3;
  const full = Buffer.concat([plain.subarray(0, exports), Buffer.of(6), encodePaddedLeb128(globals.length), globals, plain.subarray(exports)]);
  const [inGlobals, inMemory] = [instantiateInstrumented(plain), instantiateInstrumented(full)];
  context.assert.snapshot(runProfile("instrument", "in.wat", "-o", "out.wasm").stderr);
  assert.equal(inMemory.exports.steps(97), inGlobals.exports.steps(97));
  assert.deepEqual(takeCounts(inMemory), takeCounts(inGlobals));
  assert.deepEqual(takeCounts(inMemory), []);
});

test("recursion is counted under the function's own index", () => {
  const text = `(module (import "host" "unused" (func))
    (func (export "run") (result i32) (call $fib (i32.const 10)))
    (func $fib (param i32) (result i32)
      (if (i32.lt_u (local.get 0) (i32.const 2)) (then (return (local.get 0))))
      (i32.add (call $fib (i32.sub (local.get 0) (i32.const 1))) (call $fib (i32.sub (local.get 0) (i32.const 2))))))`;
  const instance = instantiateInstrumented(text, { host: { unused() {} } });
  assert.equal(instance.exports.run(), 55);
  assert.deepEqual(takeCounts(instance), [[1, 0, 1], [1, 2, 1], [2, 0, 177], [2, 4, 177], [2, 2, 89], [2, 4, 88], [2, 4, 88], [2, 1, 88]]);
});

test("code after a call that throws is not counted, and its handler is", () => {
  const text = `(module (tag $odd)
    (func $check (param i32) (if (local.get 0) (then (throw $odd))))
    (func (export "run") (param i32) (result i32)
      try (result i32) (call $check (local.get 0)) (i32.const 1) catch $odd (i32.sub (i32.const 0) (i32.const 1)) end))`;
  const instance = instantiateInstrumented(text);
  assert.deepEqual([0, 1, 1].map(instance.exports.run), [1, -1, -1]);
  assert.deepEqual(takeCounts(instance), [[0, 0, 3], [0, 2, 3], [0, 1, 2], [1, 0, 3], [1, 2, 3], [1, 1, 1], [1, 3, 2]]);
});

test("estimate summarizes saved runs, and rejects invalid arguments", (context) => {
  const instance = instantiateInstrumented(COLLATZ);
  for (const start of [1, 27]) {
    instance.exports.steps(start);
    writeFileSync(join(directory, `${start}.json`), documented.takeRun(instance));
  }
  const { runs, hottest, more_runs_for_budget } = JSON.parse(runProfile("estimate", "1.json", "27.json", "-o", "p", "--json").stdout);
  assert.deepEqual([runs, hottest[0].frequency, hottest[0].share.mean, more_runs_for_budget], [2, 1, 1, 460]);
  const odd = JSON.parse(readFileSync(join(directory, "p"))).functions[0].blocks[2];
  assert.deepEqual([odd.frequency, odd.reached.mean], [20.5, 0.5]);
  assert.match(runProfile("estimate", "1.json", "-o", "q", "--module", "in.wat").stdout, /function 0 \(steps\)/);

  for (const args of [
    ["estimate", "1.json", "-o", "q", "--module", "out.wasm"],
    ["estimate", "1.json", "./1.json", "-o", "p"],
    ["estimate", "1.json", "-o", "1.json"],
    ["estimate", "p", "-o", "q"],
    ["estimate", "1.json", "-o", "q", "--confidence", "100"],
    ["instrument", "out.wasm", "-o", "twice.wasm"],
  ]) {
    const { status, stderr } = runProfile(...args);
    assert.equal(status, 2);
    context.assert.snapshot(stderr);
  }
});
