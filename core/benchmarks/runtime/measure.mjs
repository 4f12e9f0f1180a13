// Counts the machine instructions that sqlite, lua and resvg execute in compiled Wasm code, original against marked.
// Fuel metering is unsuitable: it counts Wasm instructions, which a mark never changes.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { generateChunks } from "../../../tests/behaviour/clients/lua.mjs";
import { generateDrawings } from "../../../tests/behaviour/clients/resvg.mjs";
import { generateStatements } from "../../../tests/behaviour/clients/sqlite.mjs";
import { Random } from "../../../tests/behaviour/clients/support.mjs";
import { createTemporaryDirectory, getCorpusPath, resolveProjectPath, WASMTINT } from "../../../tests/src/project.mjs";
import { createTestKey } from "../../../tests/src/test-key.mjs";

const directory = createTemporaryDirectory();

const INPUTS = { sqlite: generateStatements, lua: generateChunks, resvg: generateDrawings };
/** With these, all of V8's generated code is Wasm: JavaScript and regular expressions stay in the interpreter. */
const ONLY_WASM_COMPILED = ["--max-lazy", "--no-opt", "--no-sparkplug", "--regexp-interpret-all", "--no-short-builtin-calls"];

const prepareV8 = (tier) => (name, module) => {
  const flags = [...ONLY_WASM_COMPILED, "--single-threaded", "--wasm-lazy-compilation", tier];
  return [process.execPath, ...flags, join(import.meta.dirname, "in_v8.mjs"), name, module];
};

function prepareWasmtime(name, module) {
  const [python, ...script] = [resolveProjectPath(".tools/venv/bin/python"), "-B", join(import.meta.dirname, "in_wasmtime.py")];
  const [compiled, inputs] = [join(directory, "compiled"), join(directory, "inputs.json")];
  execFileSync(python, [...script, "compile", module, compiled]);
  writeFileSync(inputs, JSON.stringify(Object.values(INPUTS[name](new Random(1)))));
  return [python, ...script, name, compiled, inputs];
}

/** Each returns a command that warms up, prints a line, waits for a line, and then runs the workload. */
const ENGINES = { "V8 TurboFan": prepareV8("--no-liftoff"), "V8 Liftoff": prepareV8("--liftoff-only"), wasmtime: prepareWasmtime };

/** The instructions outside any library or program file, from a callgrind profile. */
function countGeneratedInstructions(profile) {
  let [total, inGeneratedCode, previous] = [0, false, ""];
  for (const line of profile.split("\n")) {
    if (line.startsWith("ob=")) inGeneratedCode = line === "ob=???";
    // The line after `calls=` repeats the cost of the callee.
    if (inGeneratedCode && /^\d/.test(line) && !previous.startsWith("calls=")) total += Number(line.split(" ")[1] ?? 0);
    previous = line;
  }
  return total;
}

async function countInstructions(command) {
  const profile = join(directory, "callgrind.out");
  const options = ["--quiet", "--tool=callgrind", "--instr-atstart=no", "--compress-strings=no", "--compress-pos=no"];
  const child = spawn("valgrind", [...options, `--callgrind-out-file=${profile}`, ...command], { stdio: ["pipe", "pipe", "inherit"] });
  const ended = once(child, "exit");
  child.stdout.once("data", () => {
    execFileSync("vgdb", [`--pid=${child.pid}`, "instrumentation", "on"], { stdio: "pipe" });
    child.stdin.end("\n");
  });
  const [status] = await ended;
  const count = status === 0 && countGeneratedInstructions(readFileSync(profile, "utf8"));
  if (!count) throw new Error(`no instructions were counted for ${command.join(" ")}`);
  return count;
}

function markModule(original, name) {
  const marked = join(directory, `${name}.wasm`);
  const options = ["-k", "env://TEST_KEY", "-m", "customer", "-o", marked, ...process.argv.slice(2)];
  execFileSync(WASMTINT, ["embed", original, ...options], { env: { ...process.env, TEST_KEY: createTestKey(1) } });
  return marked;
}

console.log("| Module | Engine | Original | Marked | Change |\n|---|---|---|---|---|");
for (const name of Object.keys(INPUTS)) {
  const original = getCorpusPath(name);
  const marked = markModule(original, name);
  for (const [engine, prepare] of Object.entries(ENGINES)) {
    const before = await countInstructions(prepare(name, original));
    const after = await countInstructions(prepare(name, marked));
    const change = (after / before - 1).toLocaleString("en", { style: "percent", minimumFractionDigits: 3, signDisplay: "always" });
    console.log(`| ${name} | ${engine} | ${before.toLocaleString("en")} | ${after.toLocaleString("en")} | ${change} |`);
  }
}
