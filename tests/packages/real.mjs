import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { buildWithVite, createNpmTarball, repositoryRoot, runCommand, runInBrowser, runWasmtint, tracePath, writeFile } from "../leaks/support.mjs";

writeFile("list", "acme\nglobex\n");
const stampRelease = (release, outputDirectory) => runWasmtint(`stamp ${release} -k key --recipients list --out-dir ${outputDirectory} --ledger ledger`);

/** For each npm package, a program that prints results computed by its modules. */
const programs = {
  "sql.js": `
    for (const build of ["sql-wasm.js", "sql-wasm-debug.js"]) {
      const { Database } = await require("sql.js/dist/" + build)();
      const counterQuery = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000)";
      console.log(JSON.stringify(new Database().exec(counterQuery + " SELECT i % 7, sum(i * i), max(hex(i)) FROM n GROUP BY 1")));
    }`,
  "@jsquash/webp": `
    const loadCodec = async (name) => {
      const path = "./node_modules/@jsquash/webp/codec/" + name;
      return (await import(path + ".js")).default({ wasmBinary: readFileSync(new URL(path + ".wasm", import.meta.url)) });
    };
    const { defaultOptions } = await import("@jsquash/webp/meta.js");
    const pixels = Uint8Array.from({ length: 4 * 64 * 64 }, (_, index) => (index * index) >> 7);
    for (const name of ["enc/webp_enc", "enc/webp_enc_simd"]) {
      const file = (await loadCodec(name)).encode(pixels, 64, 64, defaultOptions);
      console.log(file.join(), (await loadCodec("dec/webp_dec")).decode(file).data.join());
    }`,
  "canvaskit-wasm": `
    for (const build of ["canvaskit-wasm", "canvaskit-wasm/full", "canvaskit-wasm/profiling"]) {
      const canvas = (await require(build)()).MakeCanvas(64, 64);
      const context = Object.assign(canvas.getContext("2d"), { fillStyle: "teal", shadowBlur: 5, shadowColor: "red" });
      context.arc(30, 30, 20, 0, 5);
      context.fill();
      console.log(canvas.toDataURL());
    }`,
};

function installAndRunProgram(tarball, directory, program) {
  writeFile(`${directory}/package.json`, "{}");
  runCommand("npm", "install", "--prefix", directory, "--no-audit", "--no-fund", "--ignore-scripts", "--prefer-offline", `./${tarball}`);
  const prelude = `import { readFileSync } from "node:fs"; import { createRequire } from "node:module";
    const require = createRequire(import.meta.url);`;
  writeFile(`${directory}/program.mjs`, prelude + program);
  return runCommand("node", `${directory}/program.mjs`);
}

for (const [name, program] of Object.entries(programs)) {
  test(`${name} is stamped, installed, run and traced`, () => {
    const [tarball, outputDirectory] = [createNpmTarball(join(repositoryRoot, "corpus/node_modules", name)), name.replace("/", "-")];
    stampRelease(tarball, outputDirectory);
    const output = installAndRunProgram(`${outputDirectory}/globex.tgz`, `${outputDirectory}-copy`, program);
    assert.ok(output.length > 200);
    assert.equal(output, installAndRunProgram(tarball, `${outputDirectory}-release`, program));

    const { lines, recipients } = tracePath(`${outputDirectory}/globex.tgz`);
    assert.deepEqual(recipients, ["globex"]);
    assert.deepEqual(lines.filter((line) => line.matches?.length === 0), [], "a duplicate module is unmarked");
    const installDirectory = `${outputDirectory}-copy/node_modules/${name}`;
    const modules = readdirSync(installDirectory, { recursive: true }).filter((file) => file.endsWith(".wasm"));
    assert.ok(modules.length >= 2);
    for (const file of modules) assert.deepEqual(tracePath(join(installDirectory, file)).recipients, ["globex"], file);
  });
}

test("a Vite build with an inlined module and an integrity digest is stamped, served and traced", async () => {
  writeFile("site/app.wasm", readFileSync(join(repositoryRoot, "corpus/node_modules/@jsquash/png/codec/pkg/squoosh_png_bg.wasm")));
  writeFile("site/glue.js", readFileSync(join(repositoryRoot, "corpus/node_modules/@jsquash/png/codec/pkg/squoosh_png.js")));
  writeFile("site/index.html", '<script type="module" src="./main.js"></script>');
  writeFile("site/main.js", `import initialize, { encode } from "./glue.js"; import url from "./app.wasm?url";
    initialize(url).then(() => (window.result = encode(Uint8Array.from({ length: 1024 }, (_, index) => index * index), 16, 16, 8).join()));`);
  await buildWithVite("site", { assetsInlineLimit: 1e9 });
  const script = readdirSync("site/dist/assets").find((file) => file.endsWith(".js"));
  const hash = createHash("sha384").update(readFileSync(`site/dist/assets/${script}`)).digest("base64");
  writeFile("site/dist/index.html", readFileSync("site/dist/index.html", "utf8").replace("src=", `integrity="sha384-${hash}" src=`));

  stampRelease("site/dist", "sites");
  const readResult = async (page, url) => {
    await page.goto(url);
    return (await page.waitForFunction("window.result")).jsonValue();
  };
  assert.equal(await runInBrowser("sites/globex", readResult), await runInBrowser("site/dist", readResult));
  assert.match(readFileSync("sites/globex/index.html", "utf8"), /integrity="sha384-/);
  for (const path of ["sites/globex", `sites/globex/assets/${script}`]) assert.deepEqual(tracePath(path).recipients, ["globex"]);
});
