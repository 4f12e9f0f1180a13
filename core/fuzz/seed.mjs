// Fills core/fuzz/corpus with a small, valid file of each kind.
import { execFileSync, spawnSync } from "node:child_process";
import { createCipheriv, createPublicKey } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { createTestKey } from "../../tests/src/test-key.mjs";

process.chdir(import.meta.dirname);
const targets = ["containers", "files", "modules", "relocations", "rewrite"];
const [containers, files, modules, relocations, rewrite] = targets.map((target) => {
  mkdirSync(join("corpus", target), { recursive: true });
  return (name) => join("corpus", target, name);
});

function embed(input, output, ...options) {
  const commonOptions = ["-k", files("owner.key"), "-m", "customer", "--min-evidence", "0", "--no-payload"];
  execFileSync(process.env.WASMTINT, ["embed", input, "-o", output, ...commonOptions, ...options]);
}

writeFileSync(files("owner.key"), createTestKey(0));
writeFileSync(files("owner.key.pub"), createPublicKey(createTestKey(0)).export({ format: "pem", type: "spki" }));
if (!existsSync(files("ssh"))) spawnSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "seed", "-f", files("ssh")]);

for (const directory of ["seeds", "../../../shared/traps"].filter(existsSync)) {
  const texts = readdirSync(directory).filter((name) => name.endsWith(".wat"));
  for (const name of texts) embed(join(directory, name), modules(`${basename(name, ".wat")}.wasm`));
}
const rustc = ["seeds/debug.rs", "--edition=2024", "--target=wasm32-unknown-unknown", "--crate-type=cdylib", "-gO"];
execFileSync("rustc", [...rustc, "--emit=obj", "-o", modules("object.wasm")]);
execFileSync("rustc", [...rustc, "-Clto", "-o", modules("dwarf.wasm")]);
copyFileSync("../../corpus/node_modules/rabin-wasm/dist/rabin.wasm", modules("rabin.wasm"));
copyFileSync("../../cli/assets/sample-linked.wasm", relocations("sample.wasm"));
copyFileSync(modules("object.wasm"), relocations("object.wasm"));
execFileSync("rustc", [...rustc, "-Clto", "-Clink-arg=--emit-relocs", "-o", relocations("linked.wasm")]);

embed("seeds/metadata.wat", files("plain.wasm"), "--receipt", files("receipt.json"));
const module = readFileSync(files("plain.wasm"));
const receipt = JSON.parse(readFileSync(files("receipt.json"), "utf8"));
const page = `<script>fetch("data:application/wasm;base64,${module.toString("base64")}")</script>`;
const run = { version: 1, module_sha256: "00".repeat(32), blocks: [[0, 40, 5, 100], [1, 70, 3, 2]] };
const packed = {
  "module.wasm": module,
  "module.gz": gzipSync(module),
  "module.br": brotliCompressSync(module),
  "page.html": page,
  "page.html.gz": gzipSync(page),
  "numbers.js": `new Uint8Array([${module.join()}]); fromHex("${module.toString("hex")}")`,
  "eval.js": `eval(${JSON.stringify(`const bytes = ${JSON.stringify(module.toString("latin1"))}`)})`,
  "zlib.js": `inflate("${deflateSync(module).toString("base64")}")`,
};
for (const [name, content] of Object.entries(packed)) writeFileSync(containers(name), content);
const members = ["module.wasm", "module.br", "page.html"];
const pack = (...command) => execFileSync("python3", ["-m", ...command, ...members], { cwd: containers("") });
for (const name of ["plain.tar", "package.tar.gz", "package.tar.xz"]) pack("tarfile", "-c", name);
pack("zipfile", "-c", "package.zip");

const sample = ["embed", "../../cli/assets/sample.wasm", "-k", files("owner.key"), "--to", "customer"];
execFileSync(process.env.WASMTINT, [...sample, "-o", "-", "--ledger", files("copies.jsonl")]);
const texts = {
  "recipients.csv": 'sep=;\r\nCustomers\r\nid;name\r\n1001;"Acme\r\nLtd"\r\n;\r\n1002;Globex\r\n',
  "ledger.jsonl": `${JSON.stringify(receipt)}\n`.repeat(2),
  "recipients.txt": "\ufeffAcme Ltd\r\n\r\nZoë <z@example.org>\r\n../con\r\n",
  "graph.col": "c a path\np edge 6 3\ne 1 2\ne 2 3\ne 5 6\n",
  "colouring.sol": "s col 2\nl 1 1\nl 2 2\nl 3 1\n",
  "run.json": JSON.stringify(run),
};
for (const [name, content] of Object.entries(texts)) writeFileSync(files(name), content);

execFileSync(process.env.WASMTINT, ["profile", "estimate", files("run.json"), "-o", files("profile.json")]);

// wasm-smith consumes much entropy before it writes a body, and libFuzzer is slow to grow its inputs that far.
const noise = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16));
for (let index = 0; index < 32; index++) writeFileSync(rewrite(`noise-${index}`), noise.update(Buffer.alloc(4096)));
