// The first screen, which the page shows from a prebuilt preview while the engine loads.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { brotliCompressSync } from "node:zlib";
import { openPage, openTab, pageUrl, workspace } from "./page-driver.mjs";
import { WEB_DIRECTORY } from "./support.mjs";

const MAX_FIRST_LOAD_BYTES = 600_000;
const ENGINE_PATTERN = /\/engine_bg[^/]*\.wasm$/;

const { readFile, runCliJson } = workspace;

/** Lists the visible elements that have an ID. */
const listVisibleIds = (page) =>
  page.$$eval("main [id]:not(svg *)", (elements) =>
    elements.filter((element) => element.checkVisibility()).map(({ id }) => id),
  );

test("the first screen is complete without the engine, in 600 KB under Brotli", async (t) => {
  const { page, requestedUrls, waitUntilIdle, getText } = await openTab(t);
  const [engineRequest, engineRelease] = [Promise.withResolvers(), Promise.withResolvers()];
  await page.route(ENGINE_PATTERN, async (route) => {
    engineRequest.resolve(route.request().url());
    await engineRelease.promise;
    await route.continue();
  });
  await page.goto(pageUrl);

  await page.getByText("every pixel is the same").waitFor();
  assert.equal(await getText("#mark-read bdi"), "acme-042");
  assert.match(await getText("#mark-metrics"), /Evidence\s+[\d,]+ bits[^]*Added\s+0 bytes/);
  const captureFrame = () => page.$eval("#sample-marked", (canvas) => canvas.toDataURL());
  const firstFrame = await captureFrame();
  await page.click("#sample-play");
  await page.getByText(/\d\d frames compared: every pixel is the same/).waitFor();
  await page.click("#sample-play");
  assert.notEqual(await captureFrame(), firstFrame);
  for (const selector of ["#see-map svg", "#see-steps [data-web]", "#see-lines li", "#see-memory svg"]) {
    assert.ok(await page.locator(selector).first().isVisible(), selector);
  }
  assert.equal(await page.locator("a[download]").count(), 0, "the files of the shared preview are not offered");

  // Every file counts except the one whose response is being withheld.
  const engineUrl = await engineRequest.promise;
  const sizes = [...requestedUrls]
    .filter((url) => url !== engineUrl)
    .map((url) => readFileSync(join(WEB_DIRECTORY, "dist", url.slice(pageUrl.length) || "index.html")))
    .map((contents) => brotliCompressSync(contents).length);
  const totalBytes = sizes.reduce((sum, size) => sum + size);
  t.diagnostic(`first load: ${totalBytes} bytes under Brotli, in ${sizes.length} files`);
  assert.ok(requestedUrls.has(engineUrl), "the requests of workers are recorded");
  assert.ok(totalBytes <= MAX_FIRST_LOAD_BYTES, `${totalBytes} bytes`);

  const previewIds = await listVisibleIds(page);
  engineRelease.resolve();
  await page.waitForSelector("#mark-downloads a");
  await waitUntilIdle();
  const addedIds = new Set(await listVisibleIds(page)).difference(new Set(previewIds));
  assert.deepEqual([...addedIds], ["verify-examples", "example-marked", "example-unmarked"]);
});

test("the engine replaces the preview by a copy with a new key for each visitor", async (t) => {
  const secretKeys = new Set();
  for (const { downloadLink } of [await openPage(t), await openPage(t)]) {
    const [module, receipt] = [await downloadLink("Marked module"), await downloadLink("Receipt")];
    const [secretKey, publicKey] = [await downloadLink("Secret key"), await downloadLink("Public key")];
    const finding = runCliJson("verify", module, "--receipt", receipt, "-K", publicKey);
    assert.ok(finding.message === "acme-042" && finding.carriers.data.evidence_bits > 32);
    assert.equal(runCliJson("extract", module, "-k", secretKey).message, "acme-042");
    secretKeys.add(readFile(secretKey).toString());
  }
  assert.equal(secretKeys.size, 2);
});

test("if the engine fails to load, the preview stays and the load can be retried", async (t) => {
  const { page, errors, getText, clickButton, downloadLink } = await openTab(t);
  await page.route(ENGINE_PATTERN, (route) => route.abort());
  await page.goto(pageUrl);
  assert.match(await getText("#mark-status .error"), /failed to load/);
  assert.ok(await page.isVisible("#mark-metrics"));
  await page.unrouteAll();
  errors.splice(0, errors.length, ...errors.filter((error) => !error.includes("ERR_FAILED")));
  await clickButton("Try again");
  assert.equal(await downloadLink("Marked module"), "sample.acme-042.wasm");
});
