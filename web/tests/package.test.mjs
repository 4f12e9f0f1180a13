// The package's API in Node, compared with the command line.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { Stamper, WasmtintError, embed, generateKey, getLedgerTerminator, init, publicKeyOf } from "../pkg/index.js";
import { audit, compare, extract, recognise, takeRun, trace, verify } from "../pkg/index.js";
import * as tools from "../pkg/tools.js";
import { initSync } from "../pkg/wasm/engine.js";
import { buildContainers } from "./containers.mjs";
import { buildModule } from "./modules.mjs";
import { LINKED_SAMPLE_PATH, SAMPLE_PATH, createTestKey, createWorkspace, getCorpusPath } from "./support.mjs";

assert.throws(() => generateKey(), /await init\(\)/);
await init();

const { writeFile, readFile, spawnCli, runCliJson } = createWorkspace();
const [key, message] = [createTestKey(1), "Zo\u00eb-7"];
const publicKey = publicKeyOf(key);
writeFile("key", key);
writeFile("key.pub", publicKey);
const pngPath = getCorpusPath("png");
const png = readFileSync(pngPath);
const marked = embed(png, { key, message });
writeFile("marked.wasm", marked.module);
writeFile("receipt.json", marked.receipt);

/** The equivalent options and flags for a detection without and with the original. */
const ORIGINAL_VARIANTS = [
  { options: {}, flags: [] },
  { options: { original: png }, flags: ["--original", pngPath] },
];

const EMBED_CASES = [
  ["png", {}, []],
  ["lua", { payload: false, maxGrowth: 3 }, ["--no-payload", "--max-growth", "3"]],
  ["sqlite", { carriers: ["colouring", "exports", "functions"] }, ["--carriers", "colouring,exports,functions"]],
  ["resvg", {}, []],
];
for (const [moduleName, options, flags] of EMBED_CASES) {
  test(`embed matches the command line on ${moduleName}`, () => {
    const path = getCorpusPath(moduleName);
    const { module, receipt, line, file, ...summary } = embed(readFileSync(path), { key, message, ...options });
    const outputFlags = ["-o", `${moduleName}.wasm`, "--receipt", `${moduleName}.json`];
    const expected = runCliJson("embed", path, "-k", "key", "-m", message, ...outputFlags, ...flags);
    assert.ok(readFile(`${moduleName}.wasm`).equals(module));
    assert.equal(receipt, readFile(`${moduleName}.json`).toString());
    assert.deepEqual(JSON.parse(line), { ...JSON.parse(receipt), file });
    for (const field in summary) assert.deepEqual(summary[field], expected[field], field);
  });
}

test("a copy mark with moved data matches the command line", () => {
  const linkedSample = readFileSync(LINKED_SAMPLE_PATH);
  const flags = ["--to", "anna", "--release", "1.2", "--move-data", "--receipt", "anna.json"];
  runCliJson("embed", LINKED_SAMPLE_PATH, "-k", "key", "-o", "anna.wasm", ...flags);
  const time = new Date(JSON.parse(readFile("anna.json")).issued_at);
  const copy = embed(linkedSample, { key, to: "anna", release: "1.2", moveData: true, time });
  assert.ok(readFile("anna.wasm").equals(copy.module));
  assert.equal(copy.receipt, readFile("anna.json").toString());

  const instance = new WebAssembly.Instance(new WebAssembly.Module(copy.module));
  for (const suspect of [tools.transform(copy.module, "marked-again"), instance.exports.memory.buffer]) {
    const { verdict, release, carriers } = verify(suspect, { receipt: copy.receipt, publicKey });
    assert.ok(verdict === "found" && release === "1.2" && carriers.data.evidence_bits > 32);
  }
  assert.equal(verify(copy.module, { key, message: "anna", original: linkedSample }).verdict, "found");
  assert.ok(extract(copy.module, { key }).key_present);
});

test("a Stamper issues copies in constant memory, and checks against the ledger", () => {
  const stamper = new Stamper(png, { key, release: "2.0" });
  const firstCopy = stamper.issue("anna");
  assert.deepEqual(firstCopy.module, embed(png, { key, to: "anna" }).module);
  const issueBatch = (firstId) =>
    Array.from({ length: 100 }, (_, index) => stamper.issue(`id-${firstId + index}`).line).join("");
  let ledger = firstCopy.line + issueBatch(0);
  const { memory } = initSync();
  const memoryBytes = memory.buffer.byteLength;
  ledger += issueBatch(100);
  assert.equal(memory.buffer.byteLength, memoryBytes);
  assert.throws(() => stamper.issue(" "), WasmtintError);
  stamper.free();

  const [{ message, release, identical }, ...otherMatches] = trace(firstCopy.module, { ledger, publicKey }).matches;
  assert.deepEqual([message, release, identical, otherMatches], ["anna", "2.0", true, []]);
  const reissued = new Stamper(png, { key, ledger }).issue("anna", new Date(0));
  assert.deepEqual([reissued.receipt, reissued.line], [firstCopy.receipt, ""]);
  const otherKey = createTestKey(2);
  new Stamper(firstCopy.module, { key: otherKey }).free();
  assert.throws(() => new Stamper(firstCopy.module, { key: otherKey, ledger }), WasmtintError);
});

test("getLedgerTerminator repairs a torn line as the command line does", () => {
  const { line } = embed(png, { key, to: "anna" });
  const ledgers = ["", line, line.trimEnd(), line + line.slice(0, 100), `${line}\0\0\0`, line.slice(0, 100)];
  for (const [index, ledger] of ledgers.entries()) {
    writeFile("torn", ledger);
    runCliJson("embed", pngPath, "-k", "key", "--to", "boris", "--ledger", "torn", "-o", `boris-${index}.wasm`);
    const withoutLastLine = readFile("torn").toString().replace(/.*\n$/, "");
    assert.equal(ledger + getLedgerTerminator(ledger), withoutLastLine);
  }
});

test("extract reads a module from every container", () => {
  for (const [fileName, contents] of Object.entries(buildContainers(Buffer.from(marked.module)))) {
    assert.equal(extract(Buffer.from(contents), { key }).message, message, fileName);
  }
});

test("audit matches the command line", () => {
  runCliJson("trace", "marked.wasm", "--ledger", "receipt.json", "-K", "key.pub", "--case", "case.zip");
  assert.deepEqual(audit(readFile("case.zip"), { publicKey }), runCliJson("audit", "case.zip", "-K", "key.pub"));
  assert.throws(() => audit(readFile("case.zip"), { publicKey: publicKeyOf(createTestKey(2)) }), /key/);
});

test("verify, extract and compare match the command line", () => {
  const path = "suspect.wasm";
  const suspect = readFileSync(writeFile(path, tools.transform(marked.module, "drop-functions")));
  for (const { options, flags } of ORIGINAL_VARIANTS) {
    assert.deepEqual(
      verify(suspect, { key, message, ...options }),
      runCliJson("verify", path, "-k", "key", "-m", message, ...flags),
    );
    assert.deepEqual(
      verify(suspect, { receipt: marked.receipt, publicKey, ...options }),
      runCliJson("verify", path, "--receipt", "receipt.json", "-K", "key.pub", ...flags),
    );
    assert.deepEqual(extract(marked.module, { key, ...options }), {
      ...runCliJson("extract", "marked.wasm", "-k", "key", ...flags),
      path,
    });
  }
  assert.equal(extract(gzipSync(marked.module), { key }).message, message);
  assert.equal(verify(png, { key, message }).verdict, "not-found");
  assert.equal(compare(png, suspect).shared, runCliJson("compare", pngPath, path).shared);
});

test("a report matches the command line's", () => {
  runCliJson("verify", "marked.wasm", "--receipt", "receipt.json", "-K", "key.pub", "--report", "report.html");
  const fileNames = { suspect: "marked.wasm", publicKey: "key.pub" };
  const removeTimes = (html) => String(html).replace(/\d{4}-\d\d-\d\d[ T][\d:]+/g, "");
  const { report } = verify(marked.module, { receipt: marked.receipt, publicKey, report: fileNames });
  assert.equal(removeTimes(report), removeTimes(readFile("report.html")));
});

test("the package and the command line accept each other's keys and ledgers", () => {
  const keyPair = generateKey();
  assert.notEqual(keyPair.secretKey, generateKey().secretKey);
  runCliJson("keygen", "-o", "cli-key");
  assert.equal(publicKeyOf(readFile("cli-key")), readFile("cli-key.pub").toString());

  writeFile("npm-key", keyPair.secretKey);
  writeFile("npm-key.pub", keyPair.publicKey);
  writeFile("list.txt", "anna\nboris\n");
  spawnCli("stamp", pngPath, "-k", "npm-key", "--recipients", "list.txt", "--out-dir", "out", "--ledger", "ledger");
  const ledger = readFile("ledger");
  const copyPath = `out/${JSON.parse(ledger.toString().split("\n")[1]).file}`;
  for (const { options, flags } of ORIGINAL_VARIANTS) {
    const { matches } = trace(readFile(copyPath), { ledger, publicKey: keyPair.publicKey, ...options });
    assert.deepEqual(
      matches,
      runCliJson("trace", copyPath, "--ledger", "ledger", "-K", "npm-key.pub", ...flags).matches,
    );
    assert.deepEqual(
      matches.map((match) => match.message),
      ["boris"],
    );
  }
});

test("with its leaf list, a seal applies to a reordered ledger", () => {
  const copies = ["anna", "boris", "clara"].map((to) => embed(png, { key, to }));
  const lines = copies.map(({ line }) => line);
  runCliJson("seal", writeFile("sealed", lines.join("")), "-k", "key", "-o", "seal");
  const leafList = readFile("seal.leaves");
  assert.deepEqual(recognise([readFile("seal"), leafList]), ["seal", "leaf-list"]);
  const options = { ledger: lines.toReversed().join(""), publicKey, seal: readFile("seal"), report: true };
  assert.throws(() => trace(copies[0].module, options), WasmtintError);
  assert.equal(trace(copies[0].module, { ...options, leafList }).matches[0].message, "anna");
});

test("keys and receipts may have a byte order mark, CRLF and blank lines", () => {
  const addEditorArtifacts = (text) => `\ufeff\r\n${text.replaceAll("\n", "\r\n")}\r\n`;
  assert.deepEqual(
    embed(png, { key: addEditorArtifacts(key), message: message.normalize("NFD") }).module,
    marked.module,
  );
  const parsed = JSON.parse(marked.receipt);
  for (const receipt of [
    addEditorArtifacts(marked.receipt),
    addEditorArtifacts(JSON.stringify(parsed, null, 2)),
    parsed,
  ]) {
    assert.equal(verify(marked.module.buffer, { receipt, publicKey: addEditorArtifacts(publicKey) }).message, message);
    if (typeof receipt === "string") assert.deepEqual(recognise([receipt]), ["receipt"]);
  }
});

test("errors have the command line's messages", () => {
  const otherKey = publicKeyOf(createTestKey(2));
  const forged = marked.receipt.replace(message, "Eve");
  const truncated = png.subarray(0, 999);
  const verifyArgs = ["verify", "marked.wasm", "--receipt"];
  const cases = [
    [() => extract(truncated, { key }), ["extract", writeFile("truncated", truncated), "-k", "key"]],
    [() => extract(Buffer.from("hello"), { key }), ["extract", writeFile("text", "hello"), "-k", "key"]],
    [() => extract(png, { key: publicKey }), ["extract", "marked.wasm", "-k", "key.pub"]],
    [
      () => embed(marked.module, { key, message }),
      ["embed", "marked.wasm", "-k", "key", "-m", message, "-o", "unused"],
    ],
    [() => verify(png, { receipt: forged, publicKey }), [...verifyArgs, writeFile("forged", forged), "-K", "key.pub"]],
    [
      () => verify(png, { receipt: marked.receipt, publicKey: otherKey }),
      [...verifyArgs, "receipt.json", "-K", writeFile("other.pub", otherKey)],
    ],
    [
      () => verify(png, { receipt: marked.receipt, publicKey, original: marked.module }),
      [...verifyArgs, "receipt.json", "-K", "key.pub", "--original", "marked.wasm"],
    ],
  ];
  for (const [call, args] of cases) {
    const { stderr } = spawnCli(...args);
    assert.throws(call, ({ reason }) => stderr.includes(reason.replace(/^\w+\.wasm: /, "")), stderr);
  }
  assert.throws(() => embed(gzipSync(png), { key, message }), { reason: /gzip/ });
  const namesPackageOption = ({ message, remedies }) =>
    /payload: false/.test(message) && !/--/.test(message) && remedies.length > 0;
  assert.throws(() => embed(png, { key, message: "x".repeat(200) }), namesPackageOption);
});

test("the error for an invalid argument names the parameter", () => {
  const assertTypeError = (call, message) => assert.throws(call, { name: "TypeError", message });
  assertTypeError(() => embed("app.wasm", { key, message }), /^module /);
  assertTypeError(() => embed(png, { key }), /^message /);
  assertTypeError(() => embed(png, { key, message, minEvidence: NaN }), /^minEvidence .*NaN/);
  assertTypeError(() => embed(png, { key, message, to: "anna" }), /message or to/);
  assertTypeError(() => verify(png, { key, message, orignal: png }), /"orignal"/);
  assertTypeError(() => verify(png, { receipt: marked.receipt }), /^publicKey /);
  assert.throws(() => embed(png, { key, message, carriers: ["colours"] }), { reason: /"colours"/ });
});

test("a suspect may be in the text format", () => {
  assert.equal(extract(Buffer.from(";; text\n(module)"), { key }).verdict, "not-found");
  assert.equal(extract(tools.assemble("(module)"), { key }).verdict, "not-found");
});

test("very deep nesting does not overflow the stack", () => {
  const depth = 200_000;
  const [localGet, localSet, end] = [[0x20, 0], [0x21, 1], [0x0b]];
  const modules = [
    buildModule([[0x02, 0x40], depth], [[...localGet, ...localSet], 1], [end, depth]),
    buildModule([[0x03, 0x40, ...localGet, 0x04, 0x40], depth / 2], [[...localGet, ...localSet], 1], [end, depth]),
    buildModule([localGet, depth + 1], [[0x6a], depth], [localSet, 1]),
    buildModule([localGet, 1], [[0x20, 1, 0x6a], depth], [localSet, 1]),
  ];
  for (const original of modules) {
    const { module } = embed(original, { key, message, minEvidence: 0, payload: false });
    const { verdict, report } = verify(module, { key, message, original, report: true });
    assert.equal(verdict, "not-found");
    assert.match(report, /<\/html>/);
  }
});

test("takeRun returns counts that the command line accepts", async () => {
  runCliJson("profile", "instrument", SAMPLE_PATH, "-o", "instrumented.wasm");
  const { instance } = await WebAssembly.instantiate(readFile("instrumented.wasm"));
  instance.exports.render(0, 16, 16, 0);
  const counts = takeRun(instance);
  assert.ok(JSON.parse(counts).blocks.length > 0);
  assert.deepEqual(JSON.parse(takeRun(instance)).blocks, []);
  assert.equal(runCliJson("profile", "estimate", writeFile("run.json", counts), "-o", "profile").runs, 1);
  assert.throws(() => takeRun({ exports: {} }), /profile instrument/);
});
