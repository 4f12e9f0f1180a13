// Runs the workload of a finished program, and prints its results: node programs.mjs NAME DIRECTORY [DUMP]
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { WASI } from "node:wasi";

const [name, directory, dump] = process.argv.slice(2);
const readText = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
const module = readFileSync(join(directory, "program.wasm"));

// Glue code may not export its memory. Node has modules of its own, whose memories are dumped too.
const memories = new Set();
const instantiate = WebAssembly.instantiate;
WebAssembly.instantiate = async (source, imports = {}) => {
  const result = await instantiate(source, imports);
  for (const items of [(result.instance ?? result).exports, ...Object.values(imports)]) {
    for (const item of Object.values(items)) if (item instanceof WebAssembly.Memory) memories.add(item);
  }
  return result;
};
if (dump) process.on("exit", () => writeFileSync(dump, Buffer.concat([...memories].map(({ buffer }) => new Uint8Array(buffer)))));

function runEmscriptenProgram(...commandLine) {
  process.argv.splice(2, Infinity, ...commandLine);
  createRequire(import.meta.url)(resolve(directory, "program.cjs"));
}

const workloads = {
  async sample() {
    const { exports } = (await WebAssembly.instantiate(module)).instance;
    const readMemory = (start, length) => Buffer.from(exports.memory.buffer, start, length);
    for (let scene = 0; scene < exports.scene_count(); scene++) {
      const pixels = createHash("sha256");
      for (const frame of [0, 37, 500, 4001]) pixels.update(readMemory(exports.render(scene, 240, 120, frame), 240 * 120 * 4));
      console.log(readMemory(exports.scene_name(scene), 40).toString("latin1").split("\0")[0], pixels.digest("hex"));
    }
  },
  async json() {
    const malformed = ["", "[", "{", '"a', "[1,]", "{1:2}", '{"a" 1}', "[1 2]", "nul", "01", "1e999", "1 1", '"\\x"', '"\\ud800"'];
    const args = ["json", '{"b":[1,-2.5e-7,1e300,true,null],"a":{"é\\n":"\\u0001\\t"}}', ...malformed, "[".repeat(200)];
    const wasi = new WASI({ version: "preview1", args });
    wasi.start((await WebAssembly.instantiate(module, wasi.getImportObject())).instance);
  },
  async markdown() {
    const source = readFileSync(join(directory, "program.js"), "utf8");
    const glue = await import(`data:text/javascript,${encodeURIComponent(source)}`);
    await glue.default({ module_or_path: module });
    console.log(glue.to_html(readText("workloads/page.txt")), glue.events(readText("workloads/page.txt")));
  },
  lua: () => runEmscriptenProgram(readText("workloads/library.lua")),
  sqlite: () => runEmscriptenProgram(...readText("workloads/queries.sql").trim().split("\n")),
};
await workloads[name.split("-")[0]]();
