// The page's Verify section: role inference, displayed results and reports.
import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { buildContainers } from "./containers.mjs";
import { openPage, workspace } from "./page-driver.mjs";
import { WEB_DIRECTORY, createTestKey, getCorpusPath } from "./support.mjs";

const { resolvePath, writeFile, readFile, runCommand, runCliJson } = workspace;
const runCli = (commandLine) => runCommand(process.env.WASMTINT, commandLine.split(" "));
writeFile("app.wasm", readFileSync(getCorpusPath("png")));
runCli("keygen -o owner");
runCli("keygen -o stranger");
writeFile("list.txt", "anna\nboris\nclara\n");
runCli("stamp app.wasm -k owner --recipients list.txt --out-dir out --ledger ledger");
runCli("embed app.wasm -k owner -m hello -o hello.wasm --receipt hello.json");
const ledgerLines = readFile("ledger")
  .toString()
  .split(/(?<=\n)/);
const findLine = (recipient) => ledgerLines.find((line) => JSON.parse(line).message === recipient);
writeFile("leak.wasm", readFile("out/boris.wasm"));
writeFile("boris.json", JSON.stringify(JSON.parse(findLine("boris")), null, 2));
writeFile("anna.json", findLine("anna"));

test("the drop zone infers the role of each file from its contents", async (t) => {
  const { page, waitUntilIdle, chooseFiles, clickButton, getText, verifyFiles } = await openPage(t);
  const listRoles = () =>
    page.$$eval("#verify-files li > :nth-child(2)", (cells) => cells.map((cell) => cell.value ?? cell.textContent));
  await clickButton("the marked copy");
  const files = [gzipSync(readFile("app.wasm")), readFile("boris.json"), readFile("leak.wasm")].map((bytes) => [
    ...bytes,
  ]);
  const dataTransfer = await page.evaluateHandle((files) => {
    const transfer = new DataTransfer();
    files.forEach((bytes, index) => transfer.items.add(new File([Uint8Array.from(bytes)], `file-${index}`)));
    return transfer;
  }, files);
  await page.dispatchEvent("#verify-zone", "drop", { dataTransfer });
  await waitUntilIdle();
  assert.deepEqual(await listRoles(), ["original", "Receipt", "suspect"], "the example's files are replaced");
  await clickButton("Verify");
  assert.match(await getText("#verify-status .error"), /public key/);
  await chooseFiles("verify-zone", resolvePath("owner.pub"));
  await clickButton("Verify");
  assert.match(await getText("#verify-result"), /^Found[^]*boris[^]*without[^]*Shared code\s+100\.0%/);

  const error = await verifyFiles("leak.wasm", "owner.pub");
  assert.ok(/receipt/.test(error) && !/secret/.test(error), error);
  assert.match(await verifyFiles("leak.wasm", "boris.json", "stranger.pub"), /expected key/);
  assert.match(await verifyFiles("leak.wasm", "owner", "stranger"), /secret keys/);
  writeFile("truncated.json", findLine("boris").slice(0, -40));
  assert.match(await verifyFiles("leak.wasm", "truncated.json", "owner.pub"), /receipt is truncated/);
  assert.match(await verifyFiles("leak.wasm", "anna.json", "boris.json", "owner.pub"), /^Found[^]*boris[^]*2 marks/);

  assert.match(await verifyFiles("hello.wasm", "owner"), /^Found[^]*hello/);
  await page.fill("#verify-message", "goodbye");
  await clickButton("Verify");
  assert.match(await getText("#verify-result"), /^Not found[^]*"goodbye"/);
  assert.match(await verifyFiles("hello.wasm", "hello.json", "owner"), /^Found[^]*hello/, "a hidden field is ignored");
  assert.ok(await page.isHidden("#verify-message"));

  writeFile("damaged", findLine("anna") + findLine("boris").slice(0, 90) + "\n" + findLine("clara"));
  assert.match(await verifyFiles("leak.wasm", "damaged", "owner.pub"), /^No verdict[^]*line 2/);
});

test("a leak in any container identifies its recipient", async (t) => {
  const { page, verifyFiles } = await openPage(t);
  const containers = buildContainers(readFile("leak.wasm"));
  for (const [fileName, contents] of Object.entries(containers)) writeFile(fileName, contents);
  const fileNames = Object.keys(containers);
  const text = await verifyFiles(...fileNames, "ledger", "owner.pub");
  assert.deepEqual(
    await page.locator("#verify-result .found h3").allInnerTexts(),
    fileNames.map((fileName) => `Found the mark in ${fileName}`),
  );
  assert.deepEqual(
    text.match(/(?<=Recipient\s+)\w+/g),
    fileNames.map(() => "boris"),
  );
  assert.ok(text.includes("leak.zip!sdk.tgz!sdk/core.wasm"));
});

test("the command in each type of report reproduces the report's measurements", async (t) => {
  const { page, clickButton, downloadLink, getText, verifyFiles } = await openPage(t);
  const reportNames = new Set();
  /** Runs the command of the current report, and returns the report's text without whitespace. */
  async function assertReproducible(subcommand) {
    const reportName = await downloadLink("Download the report");
    reportNames.add(reportName);
    for (const label of await page.getByRole("link", { name: /^Download receipt/ }).allInnerTexts()) {
      await downloadLink(label);
    }
    const { command, reportText } = await page.evaluate((html) => {
      const report = new DOMParser().parseFromString(html, "text/html");
      return { command: report.querySelector("pre").textContent.trim(), reportText: report.body.textContent };
    }, readFile(reportName).toString());
    assert.ok(command.startsWith(`wasmtint ${subcommand} `) && !command.includes("--ledger"), command);
    const result = JSON.parse(runCommand("sh", ["-c", `wasmtint() { "$WASMTINT" "$@"; }; ${command} --json`]));
    const evidenceValues = [result.evidence_bits, result.evidence_bits_without_original].filter(Boolean);
    const expectedTexts =
      subcommand === "compare"
        ? [`${(Math.floor(1000 * result.shared) / 10).toFixed(1)}%`]
        : evidenceValues.map((bits) => ` ${Math.floor(bits).toLocaleString("en")} bits`);
    assert.notEqual(expectedTexts.length, 0);
    for (const text of [reportText, await getText("#verify-result")]) {
      for (const expected of expectedTexts)
        assert.ok(text.replace(/\s+/g, " ").includes(expected), `${command}: ${expected}`);
    }
    return reportText.replace(/\s/g, "");
  }
  const hashFile = (fileName) => hash("sha256", readFile(fileName));

  await verifyFiles("hello.wasm", "owner");
  await assertReproducible("extract");
  await page.fill("#verify-message", "hello");
  await clickButton("Verify");
  await assertReproducible("verify");
  writeFile("app.wasm.gz", gzipSync(readFile("app.wasm")));
  await verifyFiles("leak.wasm", "boris.json", "owner.pub", "app.wasm.gz");
  assert.ok((await assertReproducible("verify")).includes(hashFile("app.wasm.gz")), "the original is hashed as given");
  runCommand("node", [join(WEB_DIRECTORY, "node_modules/binaryen/bin/wasm-dis"), "leak.wasm", "-o", "it's.wat"]);
  await verifyFiles("it's.wat", "ledger", "owner.pub");
  assert.ok((await assertReproducible("verify")).includes(hashFile("it's.wat")), "the suspect is hashed as given");
  writeFile("anna.wasm", readFile("out/anna.wasm"));
  await verifyFiles("app.wasm", "anna.wasm");
  await page.getByLabel("Role of app.wasm").selectOption("original");
  await clickButton("Verify");
  await assertReproducible("compare");

  runCliJson("seal", "ledger", "-k", "owner", "-o", "seal");
  runCli("trace leak.wasm --ledger ledger -K owner.pub --seal seal --case case.zip");
  assert.match(await verifyFiles("case.zip", "owner.pub"), /boris[^]*no time ?stamp/);
  await assertReproducible("audit");
  assert.ok(reportNames.size >= 5, [...reportNames].join());
  writeFile("reordered", ledgerLines.toReversed().join(""));
  assert.match(await verifyFiles("leak.wasm", "reordered", "seal", "seal.leaves", "owner.pub"), /^Found/);
  writeFile("other.key", createTestKey(9));
  assert.match(await verifyFiles("case.zip", "other.key"), /key/);
  assert.equal(await getText("#verify-result"), "");
});
