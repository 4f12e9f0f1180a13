// The package as a user gets it: packed with npm, and installed in an empty directory.
import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { build, createServer } from "vite";
import { WEB_DIRECTORY, createWorkspace, getCorpusPath, launchChromium, serveDirectory } from "./support.mjs";

const { directory, resolvePath, writeFile, runCommand } = createWorkspace();
const tarballName = runCommand("npm", ["pack", "--silent", join(WEB_DIRECTORY, "pkg")]).trim();
writeFile("package.json", '{ "type": "module" }');
runCommand("npm", ["install", "--offline", "--no-audit", "--no-fund", `./${tarballName}`]);

copyFileSync(getCorpusPath("png"), resolvePath("app.wasm"));
const ROUND_TRIP_SOURCE = `
import { embed, extract, generateKey, init, verify } from "wasmtint";
import * as tools from "wasmtint/tools";

export async function runRoundTrip(original) {
  await Promise.all([init(), tools.init()]);
  const { secretKey, publicKey } = generateKey();
  const { module, receipt } = embed(original, { key: secretKey, message: "acme" });
  const stripped = tools.transform(module, "strip");
  return verify(stripped, { receipt, publicKey }).verdict + " " + extract(module, { key: secretKey }).message;
}`;
writeFile("round-trip.js", ROUND_TRIP_SOURCE);
writeFile("index.html", '<script type="module" src="main.js"></script>');
writeFile(
  "main.js",
  `import { runRoundTrip } from "./round-trip.js";
  const response = await fetch(new URL("./app.wasm", import.meta.url));
  document.body.innerHTML = "<output>" + (await runRoundTrip(await response.arrayBuffer()).catch(String));`,
);

const browser = await launchChromium();
after(() => browser.close());

async function getPageOutput(url) {
  const page = await browser.newPage();
  await page.goto(url);
  return page.textContent("output", { timeout: 120_000 });
}

test("the installed package works in Node", () => {
  writeFile(
    "node.js",
    `import { readFileSync } from "node:fs";
    import { runRoundTrip } from "./round-trip.js";
    console.log(await runRoundTrip(readFileSync("app.wasm")));`,
  );
  assert.equal(runCommand("node", ["node.js"]), "found acme\n");
});

test("the type declarations accept valid calls and reject an invalid one", () => {
  const invalidCall = "\n// @ts-expect-error\nverify(new Uint8Array(), { receipt: '' });";
  writeFile("typed.ts", ROUND_TRIP_SOURCE.replace("(original)", "(original: Uint8Array)") + invalidCall);
  runCommand(join(WEB_DIRECTORY, "node_modules/.bin/tsc"), [
    "--strict",
    "--noEmit",
    "--module",
    "nodenext",
    "typed.ts",
  ]);
});

test("the installed package works in a Vite build", async (t) => {
  await build({ root: directory, configFile: false, logLevel: "error" });
  const server = await serveDirectory(resolvePath("dist"));
  t.after(server.close);
  assert.equal(await getPageOutput(server.url), "found acme");
});

test("the installed package works under Vite's development server", async (t) => {
  const server = await createServer({
    root: directory,
    configFile: false,
    logLevel: "error",
    server: { host: "127.0.0.1", port: 0 },
  });
  t.after(() => server.close());
  await server.listen();
  assert.equal(await getPageOutput(server.resolvedUrls.local[0]), "found acme");
});
