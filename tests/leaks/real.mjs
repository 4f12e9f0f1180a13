import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import asar from "@electron/asar";
import esbuild from "esbuild";
import webpack from "webpack";
import { buildWithVite, createNpmTarball, repositoryRoot, runCommand, runInBrowser, runWasmtint, tracePath, writeFile } from "./support.mjs";

const snippetPath = join(repositoryRoot, "core/container/src/input/capture.mjs");
writeFile("in.wasm", readFileSync(join(repositoryRoot, "cli/assets/sample.wasm")));
writeFile("app/package.json", '{"name": "app", "version": "1.0.0"}');
runWasmtint("embed in.wasm -k key --to acme -o app/app.wasm --ledger ledger");
const markedModule = readFileSync("app/app.wasm");

const sources = {
  file: 'import bytes from "./app.wasm"; console.log(bytes);',
  string: `console.log(${JSON.stringify(markedModule.toString("latin1"))});`,
  numbers: `console.log(new Uint8Array([${markedModule.join(", ")}]));`,
};
for (const [name, source] of Object.entries(sources)) writeFile(`app/${name}.js`, source);

/** Asserts that every file below `path`, including source maps, yields the marked module byte for byte. */
function assertTracedIntact(path) {
  const { lines, recipients } = tracePath(path);
  assert.ok(lines.length > 0 && lines.every((line) => line.matches?.[0]?.identical), JSON.stringify(lines));
  assert.deepEqual(recipients, ["acme"]);
}

test("an npm tarball and an asar archive are traced", async () => {
  const tarball = createNpmTarball("./app");
  assertTracedIntact(tarball);
  assert.ok(tracePath(tarball).lines.some((line) => line.path === `${tarball}!package/app.wasm`));
  await asar.createPackage("app", "app.asar");
  assertTracedIntact("app.asar");
});

for (const name of Object.keys(sources)) {
  test(`esbuild output with a line limit is traced: ${name}`, () => {
    for (const loader of name === "file" ? ["binary", "base64", "dataurl"] : ["binary"]) {
      for (const [lineLimit, charset] of [[80, "ascii"], [33, "utf8"]]) {
        const options = { bundle: true, minify: true, lineLimit, charset, loader: { ".wasm": loader } };
        esbuild.buildSync({ entryPoints: [`app/${name}.js`], absWorkingDir: resolve("."), outfile: "esbuild.js", ...options });
        assertTracedIntact("esbuild.js");
      }
    }
  });

  test(`Vite output is traced: ${name}`, async () => {
    writeFile("app/vite.js", sources[name].replace('"./app.wasm"', '"./app.wasm?url"'));
    writeFile("app/index.html", '<script type="module" src="./vite.js"></script>');
    await buildWithVite("app", { outDir: resolve(`vite-${name}`), assetsInlineLimit: 1e9, sourcemap: true });
    assertTracedIntact(`vite-${name}`);
  });

  test(`webpack output with eval source maps is traced: ${name}`, async () => {
    for (const devtool of ["eval", "eval-source-map"]) {
      const output = { path: resolve("."), filename: "webpack.js" };
      const rules = [{ test: /\.wasm$/, type: "asset/inline" }];
      await promisify(webpack)({ mode: "development", devtool, entry: `./app/${name}.js`, output, module: { rules } });
      assertTracedIntact("webpack.js");
    }
  });
}

const initializers = {
  "mpg123-decoder": "await new exported.MPEGDecoder().ready",
  meshoptimizer: "await exported.MeshoptDecoder.ready",
};
for (const [name, initializer] of Object.entries(initializers)) {
  test(`${name} is reported as unreadable, and the snippet captures its module`, () => {
    const { status, lines } = tracePath(join(repositoryRoot, "tests/leaks/node_modules", name));
    assert.equal(status, 2);
    assert.ok(lines.some((line) => line.unread?.includes("custom encoding")));

    rmSync("captured", { recursive: true, force: true });
    writeFile("program.mjs", `import * as exported from "${import.meta.resolve(name)}"; ${initializer};`);
    runCommand("node", "--import", snippetPath, "program.mjs");
    const files = readdirSync("captured").map((file) => readFileSync(join("captured", file)));
    const modules = files.filter((bytes) => bytes.length > 5000 && WebAssembly.validate(bytes));
    const exports = modules.flatMap((bytes) => WebAssembly.Module.exports(new WebAssembly.Module(bytes)));
    assert.ok(exports.filter((entry) => entry.kind === "function").length > 5);
    assert.ok(files.some((bytes) => bytes.length % 65536 === 0));
  });
}

test("the snippet saves a page's module and memory as one download", async () => {
  writeFile("site/obfuscated", markedModule.map((byte) => byte ^ 90));
  writeFile("site/index.html", `<script type="module">
    const bytes = new Uint8Array(await (await fetch("obfuscated")).arrayBuffer()).map((byte) => byte ^ 90);
    const response = new Response(bytes, { headers: { "content-type": "application/wasm" } });
    window.instantiated = await WebAssembly.instantiateStreaming(response);</script>`);
  await runInBrowser("site", async (page, url) => {
    await page.addInitScript({ path: snippetPath });
    await page.goto(url);
    await page.waitForFunction("window.instantiated");
    const [download] = await Promise.all([page.waitForEvent("download"), page.evaluate("wasmtintSave()")]);
    await download.saveAs("captured.tar");
  });
  assert.equal(runCommand("tar", "tf", "captured.tar"), "module-1.wasm\nmemory-1.bin\n");
  assert.deepEqual(tracePath("captured.tar").recipients, ["acme"]);
});
