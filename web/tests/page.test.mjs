// The page's Mark, See and Attack sections.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as tools from "../pkg/tools.js";
import { appendFunctionNames, buildComponent } from "./modules.mjs";
import { openPage, workspace } from "./page-driver.mjs";
import { SAMPLE_PATH, WEB_DIRECTORY, createTestKey, getCorpusPath } from "./support.mjs";

const { resolvePath, writeFile, readFile, runCommand, runCliJson } = workspace;
writeFile("key", createTestKey(1));

const parseNumberAfter = (pattern, text) => Number(new RegExp(`${pattern}([\\d,]+)`).exec(text)[1].replaceAll(",", ""));
const parseBits = (text) => parseNumberAfter("(?=[\\d,]+ bits)", text);

test("the downloads always correspond to the form", async (t) => {
  const { page, waitUntilIdle, downloadLink, getText } = await openPage(t);
  await page.fill("#mark-message", "Zo\u00eb/7");
  assert.equal(await page.getByRole("link", { name: "Marked module" }).count(), 0);
  await page.press("#mark-message", "Enter");
  await waitUntilIdle();
  assert.equal(await getText("#mark-read bdi"), "Zo\u00eb/7");
  assert.equal(await downloadLink("Marked module"), "sample.Zo\u00eb_7.wasm");
  await page.uncheck("#mark-payload");
  await waitUntilIdle();
  assert.match(await getText("#mark-read"), /not stored/);
});

test("a generated key is downloaded with the first copy, and an unsaved key blocks closing the tab", async (t) => {
  const { page, chooseFiles, downloadLink } = await openPage(t);
  const isUnloadBlocked = () => page.evaluate(() => !dispatchEvent(new Event("beforeunload", { cancelable: true })));
  await chooseFiles("mark-module", getCorpusPath("png"));
  assert.ok((await page.isVisible("#mark-unsaved")) && !(await isUnloadBlocked()));
  const keyDownload = page.waitForEvent("download", (download) => download.suggestedFilename().endsWith(".key"));
  const module = await downloadLink("Marked module");
  assert.equal(runCliJson("extract", module, "-k", await (await keyDownload).path()).message, "acme-042");
  assert.ok(await isUnloadBlocked());
  await downloadLink("Secret key");
  assert.ok((await page.isHidden("#mark-unsaved")) && !(await isUnloadBlocked()));
});

test("See shows the three steps, the swaps and the instructions of a focused web", async (t) => {
  const { page, getText } = await openPage(t);
  assert.match(await getText("#see"), /A site is[^]*An agreeing site[^]*a disagreeing one/);
  const findInSteps = (selector) =>
    page
      .locator("#see-steps figure")
      .evaluateAll((steps, selector) => steps.map((step) => Boolean(step.querySelector(selector))), selector);
  assert.deepEqual(await findInSteps(".constraint, .unmet"), [false, true, true]);
  assert.deepEqual(await findInSteps(".moved"), [false, false, true]);
  const [before, after] = await page.locator("#see-swaps figure:first-child div").all();
  const getOperands = (side) => side.locator(".first, .second").allInnerTexts();
  assert.deepEqual((await getOperands(after)).reverse(), await getOperands(before));
  assert.ok(await page.isVisible("#see-memory svg"));

  const webId = await page.locator("#see-lines li:has(b)").first().getAttribute("data-web");
  const web = page.locator(`#see-steps figure:last-child [data-web="${webId}"]`).first();
  await web.focus();
  const lines = await page.locator("#see-lines .highlighted").allInnerTexts();
  assert.ok(
    lines.length > 1 && lines.every((line) => line.startsWith("local.") && line.endsWith(`w${webId}`)),
    lines.join(),
  );
  const { filter, outlineStyle } = await web.evaluate((element) => ({ ...getComputedStyle(element) }));
  assert.ok(filter.includes("drop-shadow") && outlineStyle === "none", "only a recolored web has a ring");
});

test("after Stop, See shows no stale picture", async (t) => {
  const { page, waitUntilIdle, clickButton, getText, startAndStop } = await openPage(t);
  const initialIndex = await page.inputValue("#see-function");
  await startAndStop(
    "see-function-status",
    (selector) => document.querySelector(selector).dispatchEvent(new Event("click", { bubbles: true })),
    `#see-map [data-function]:not([data-function="${initialIndex}"])`,
  );
  assert.notEqual(await page.inputValue("#see-function"), initialIndex);
  assert.ok(await page.isHidden("#see-view"));
  await clickButton("Try again");
  assert.ok(await page.isVisible("#see-steps"));

  // Clicks the overview's Stop button as soon as it is inserted.
  await page.evaluate(() => {
    const status = document.querySelector("#see-status");
    const observer = new MutationObserver(
      () => status.querySelector("button")?.click() ?? (status.firstChild && observer.disconnect()),
    );
    observer.observe(status, { childList: true });
  });
  await page.uncheck("#mark-data");
  await waitUntilIdle();
  assert.match(await getText("#see-status"), /Stopped/);
  assert.ok(await page.isHidden("#see-map"));
});

test("attacks are queued, and only the data mark survives a second marking", async (t) => {
  const { page, waitUntilIdle, getText, startAndStop } = await openPage(t);
  const startTwoAttacks = () => {
    for (const attack of ["marked-again", "strip"]) document.querySelector(`#${attack} button`).click();
    return ["marked-again", "strip"].map((attack) => document.querySelector(`#${attack} td`).textContent);
  };
  await startAndStop("attack-status", startTwoAttacks);
  assert.match(await getText("#attack-rows"), /Strip[^]*Stopped[^]*Marked again[^]*Stopped/);
  assert.deepEqual(await page.evaluate(startTwoAttacks), ["Running\u2026", "Waiting\u2026"]);
  await waitUntilIdle();
  const [issued, stripped, remarked] = await Promise.all(["#none", "#strip", "#marked-again"].map(getText));
  assert.match(stripped, /found and extracted/);
  assert.match(remarked, /bits\s+found\s+code/);
  assert.match(await getText("#attack"), /Found means[^]*Found and extracted means/);
  assert.ok(parseNumberAfter("code ", issued) > 200 && parseNumberAfter("code ", remarked) < 32, remarked);
  assert.equal(parseNumberAfter("data ", remarked), parseNumberAfter("data ", issued));
});

test("a real module passes through all four sections", async (t) => {
  const { page, chooseFiles, clickButton, downloadLink, getText } = await openPage(t);
  await chooseFiles("mark-key", resolvePath("key"));
  await chooseFiles("mark-module", getCorpusPath("png"));
  runCliJson("embed", getCorpusPath("png"), "-k", "key", "-m", "acme-042", "-o", "native.wasm");
  assert.ok(readFile(await downloadLink("Marked module")).equals(readFile("native.wasm")));
  assert.ok(await page.isHidden("#see-memory"));

  await clickButton("Run all attacks");
  for (const row of await page.locator("#attack-rows tr:not(#marked-again)").allInnerTexts()) {
    assert.match(row, /\d bits\s+found[^]*\d%/);
  }
  assert.match(await getText("#marked-again"), /not found/);
  assert.ok(parseBits(await getText("#wasm-opt")) < parseBits(await getText("#none")));

  await clickButton("Run: wasm-opt -O3");
  await clickButton("the copy after wasm-opt");
  assert.match(await getText("#verify-result"), /^Found[^]*acme-042[^]*signature is valid/);
  const report = readFile(await downloadLink("Download the report")).toString();
  await tools.init();
  const flags = tools.getWasmOptFeatures().map(({ flag }) => flag);
  const wasmOpt = join(WEB_DIRECTORY, "node_modules/binaryen/bin/wasm-opt");
  runCommand("node", [wasmOpt, "-O3", ...flags, "native.wasm", "-o", "O3.wasm"]);
  assert.ok(report.includes(hash("sha256", readFile("O3.wasm"))), "the output equals that of the wasm-opt command");
  await clickButton("the unmarked original");
  assert.match(await getText("#verify-result"), /^Not found/);
});

test("in a component, functions with the same index have different pictures, and wasm-opt is skipped", async (t) => {
  const { page, waitUntilIdle, chooseFiles, clickButton, getText } = await openPage(t);
  const readWithNames = (path, name) => appendFunctionNames(readFileSync(path), name, 1000);
  const component = buildComponent(readWithNames(SAMPLE_PATH, "one"), readWithNames(getCorpusPath("png"), "two"));
  await chooseFiles("mark-module", writeFile("component.wasm", component));
  const options = await page.$$eval("#see-function option", (options) =>
    options.map(({ value, text }) => ({ value, text })),
  );
  const optionsByIndex = Map.groupBy(options, ({ text }) => /function (\d+)/.exec(text)[1]);
  const pictures = new Set();
  for (const { value } of optionsByIndex.values().find((group) => group.length > 1)) {
    await page.selectOption("#see-function", value);
    await waitUntilIdle();
    pictures.add(await page.innerHTML("#see-steps"));
  }
  assert.equal(pictures.size, 2);
  await clickButton("Run: wasm-opt -O3");
  assert.match(await getText("#wasm-opt"), /Skipped.*component/);
});

test("errors name the page's controls, and the page recovers", async (t) => {
  const { page, waitUntilIdle, chooseFiles, clickButton, getText } = await openPage(t);
  await chooseFiles("mark-module", getCorpusPath("png"));
  await page.fill("#mark-message", "x".repeat(200));
  await clickButton("Mark the module");
  assert.match(await getText("#mark-status"), /uncheck \u201cStore the message\u201d/);
  assert.doesNotMatch(await getText("#mark-status"), /--|payload:/);
  await page.check("#mark-data");
  await waitUntilIdle();
  assert.match(await getText("#mark-status"), /--emit-relocs[^]*uncheck \u201cMark the data too\u201d/);

  await page.fill("#mark-message", "acme");
  const invalidModules = [
    [writeFile("truncated.wasm", readFileSync(SAMPLE_PATH).subarray(0, 5000)), /truncated/],
    [writeFile("empty", ""), /WebAssembly/],
    [resolvePath("key"), /WebAssembly/],
    [writeFile("empty.wat", "(module)"), /larger module/],
  ];
  for (const [path, expectedError] of invalidModules) {
    await chooseFiles("mark-module", path);
    assert.match(await getText("#mark-status .error"), expectedError);
    assert.ok(await page.isHidden("#mark-result"));
    assert.ok(await page.isDisabled("#attack-all"));
  }
  await clickButton("Remove the file for: Module");
  assert.equal(await getText("#mark-read bdi"), "acme");
});

test("HTML in a message, a function name or a file name is escaped", async (t) => {
  const { page, chooseFiles, clickButton, getText } = await openPage(t);
  const html = "<img src=x>";
  await page.fill("#mark-message", html);
  const module = appendFunctionNames(readFileSync(getCorpusPath("sqlite")), `</title>${html}`, 5000);
  await chooseFiles("mark-module", writeFile(`${html}.wasm`, module));
  assert.ok((await getText("#see-function")).includes(html));
  assert.ok((await page.textContent("#see-map")).includes(html));
  await clickButton("the marked copy");
  assert.ok((await getText("#verify-result h3")).includes(html) && (await getText("#verify-result dd")).includes(html));
  assert.equal(await page.locator("main img").count(), 0);

  const [report] = await Promise.all([page.context().waitForEvent("page"), page.getByText("Open the report").click()]);
  assert.ok((await report.innerText("body")).includes(html));
  assert.equal(await report.locator("img").count(), 0);
});

test("the page stays responsive while canvaskit is marked, and the task can be stopped", async (t) => {
  const { page, waitUntilIdle, getText } = await openPage(t);
  await page.setInputFiles("#mark-module input", getCorpusPath("canvaskit"));
  // A blocked main thread could neither show the Stop button nor handle the click before the task ends.
  await page.evaluate(async () => {
    while (!document.querySelector("#mark-status .busy:not([hidden])")) await new Promise(requestAnimationFrame);
    document.querySelector("#mark-status button").click();
  });
  await page.getByText("Stopped.").waitFor();
  await page.press("#mark-message", "Enter");
  await waitUntilIdle();
  const size = readFileSync(getCorpusPath("canvaskit")).length.toLocaleString("en");
  assert.ok((await getText("#mark-metrics")).includes(`still ${size} bytes`));
  assert.ok((await page.locator("#see-steps figure:last-child svg:first-of-type [data-web]").count()) <= 24);
});
