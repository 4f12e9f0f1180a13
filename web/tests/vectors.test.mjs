// Runs the package on the frozen test vectors of format 1, in Node and in Chromium.
import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT_DIRECTORY, WEB_DIRECTORY, createWorkspace, launchChromium, serveDirectory } from "./support.mjs";

/** The evidence of a format 1 mark may fall by this much, which is the correction for site types added since. */
const MAX_LOSS_BITS = 3;

const { directory, resolvePath, writeFile, readFile } = createWorkspace();
cpSync(join(WEB_DIRECTORY, "pkg"), resolvePath("pkg"), { recursive: true });
cpSync(join(ROOT_DIRECTORY, "tests/vectors"), directory, { recursive: true });
writeFile("index.html", "");
writeFile(
  "detect.mjs",
  `import { extract, init, verify } from "./pkg/index.js";
  export async function detectVectors(loadFile) {
    await init();
    const [key, publicKey, receipt] = await Promise.all(["key", "key.pub", "receipt.json"].map(loadFile));
    const detect = (module) => ({ verify: verify(module, { receipt, publicKey }), extract: extract(module, { key }) });
    return { marked: detect(await loadFile("marked.wasm")), optimised: detect(await loadFile("optimised.wasm")) };
  }`,
);
const expectedResults = JSON.parse(readFile("expected.json"));

function assertMatchesVectors(results) {
  for (const file of ["marked", "optimised"]) {
    for (const command of ["verify", "extract"]) {
      const [actual, expected] = [results[file][command], expectedResults[file][command]];
      assert.deepEqual([actual.verdict, actual.message], [expected.verdict, expected.message]);
      assert.ok(
        actual.evidence_bits >= expected.evidence_bits - MAX_LOSS_BITS,
        `${file}, ${command}: ${actual.evidence_bits}`,
      );
    }
  }
}

test("the frozen vectors give the expected results in Node", async () => {
  const { detectVectors } = await import(resolvePath("detect.mjs"));
  assertMatchesVectors(await detectVectors(readFile));
});

test("the frozen vectors give the expected results in Chromium", async (t) => {
  const [browser, server] = await Promise.all([launchChromium(), serveDirectory(directory)]);
  t.after(() => Promise.all([browser.close(), server.close()]));
  const page = await browser.newPage();
  await page.goto(server.url);
  const results = await page.evaluate(async () =>
    (await import("./detect.mjs")).detectVectors(async (name) => (await fetch(name)).arrayBuffer()),
  );
  assertMatchesVectors(results);
});
