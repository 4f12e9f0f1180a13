// Runs the example download server as a user would, on a free port of the loopback interface.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { init, publicKeyOf, trace } from "../pkg/index.js";
import { WEB_DIRECTORY, createTestKey, createWorkspace, getCorpusPath } from "./support.mjs";

await init();
const { directory, resolvePath, writeFile, readFile, runCliJson } = createWorkspace();
cpSync(join(WEB_DIRECTORY, "example"), directory, { recursive: true });
cpSync(join(WEB_DIRECTORY, "pkg"), resolvePath("node_modules/wasmtint"), { recursive: true });
const publicKey = publicKeyOf(createTestKey(3));
writeFile("key", createTestKey(3));
writeFile("key.pub", publicKey);

async function startServer(t, ledgerName, ...nodeFlags) {
  const args = [...nodeFlags, "server.mjs", getCorpusPath("png"), "key", ledgerName, "0"];
  const server = spawn(process.execPath, args, { cwd: directory, stdio: ["ignore", "pipe", "pipe"] });
  t.after(() => server.kill("SIGKILL"));
  const exit = once(server, "exit");
  const startupFailure = exit.then(() => assert.fail(String(server.stderr.read())));
  const url = String(await Promise.race([once(server.stdout, "data"), startupFailure])).trim();
  const requestCopy = (customer) => fetch(url, { headers: customer === undefined ? {} : { "x-customer": customer } });
  async function downloadCopy(customer) {
    const response = await requestCopy(customer);
    assert.equal(response.status, 200);
    return Buffer.from(await response.arrayBuffer());
  }
  return { requestCopy, downloadCopy, stopServer: (signal) => (server.kill(signal), exit) };
}

const readLines = (ledgerName) =>
  readFile(ledgerName)
    .toString()
    .split(/(?<=\n)/);
const listRecipients = (ledgerName) => readLines(ledgerName).map((line) => JSON.parse(line).message);
const countSealedReceipts = (ledgerName) =>
  runCliJson("seal", ledgerName, "-k", "key", "-o", `${ledgerName}.seal`).receipts;
const isPrivate = (fileName) => (statSync(resolvePath(fileName)).mode & 0o077) === 0;

/** Replaces a file by a rename, as editors and git do. */
function replaceFile(fileName, contents) {
  renameSync(writeFile("replacement", contents), resolvePath(fileName));
}

test("each customer gets a traceable copy, which is recorded before the response starts", async (t) => {
  const { requestCopy, downloadCopy } = await startServer(t, "ledger");
  const customers = Array.from({ length: 12 }, (_, index) => `customer-${index}@example.com`);
  const copies = await Promise.all(
    customers.map(async (customer) => {
      const response = await requestCopy(customer);
      assert.ok(readFile("ledger").includes(JSON.stringify(customer)));
      assert.match(response.headers.get("cache-control"), /no-store/);
      return Buffer.from(await response.arrayBuffer());
    }),
  );
  assert.ok(isPrivate("ledger"));
  assert.equal((await requestCopy()).status, 401);
  assert.equal((await requestCopy("x".repeat(256))).status, 400);
  assert.deepEqual(listRecipients("ledger").sort(), customers.toSorted());
  assert.ok((await downloadCopy(customers[5])).equals(copies[5]));
  const { matches } = runCliJson("trace", writeFile("leak.wasm", copies[5]), "--ledger", "ledger", "-K", "key.pub");
  assert.deepEqual(
    matches.map(({ message, identical }) => [message, identical]),
    [[customers[5], true]],
  );
});

test("a ledger whose last line was torn by a crash can be sealed after a restart", async (t) => {
  const firstRun = await startServer(t, "torn");
  await firstRun.downloadCopy("anna");
  await firstRun.stopServer("SIGKILL");
  appendFileSync(resolvePath("torn"), readFile("torn").subarray(0, 100));

  const secondRun = await startServer(t, "torn");
  const copy = await secondRun.downloadCopy(Buffer.from("Zo\u00eb").toString("latin1"));
  const { matches, skipped } = trace(copy, { ledger: readFile("torn"), publicKey });
  assert.deepEqual([matches[0].message, skipped], ["Zo\u00eb", []]);
  assert.equal(countSealedReceipts("torn"), 2);
});

test("no receipt is lost if the ledger is replaced, rewritten or deleted while the server runs", async (t) => {
  const { downloadCopy, stopServer } = await startServer(t, "edited");
  await downloadCopy("anna");
  const staleContents = readFile("edited");
  await downloadCopy("boris");

  replaceFile("edited", staleContents);
  await downloadCopy("clara");
  assert.deepEqual(listRecipients("edited"), ["anna", "boris", "clara"]);
  assert.ok(isPrivate("edited"));

  writeFile("edited", staleContents.toString().trimEnd());
  await downloadCopy("david");
  assert.deepEqual(listRecipients("edited"), ["anna", "boris", "clara", "david"]);

  rmSync(resolvePath("edited"));
  await downloadCopy("elena");
  replaceFile("edited", staleContents);
  await stopServer("SIGTERM");
  assert.deepEqual(listRecipients("edited"), ["anna", "boris", "clara", "david", "elena"]);
  assert.equal(countSealedReceipts("edited"), 5);
});

test("a failed write delivers no copy, and does not corrupt the next line", async (t) => {
  writeFile(
    "failing-disk.mjs",
    `import { open } from "node:fs/promises";
    await using file = await open("key");
    const prototype = Object.getPrototypeOf(file);
    const { appendFile, datasync } = prototype;
    prototype.appendFile = async function (text) {
      this.failsToSync = text.includes("sync-error");
      if (!text.includes("disk-full")) return appendFile.call(this, text);
      await appendFile.call(this, text.slice(0, 100));
      throw new Error("ENOSPC");
    };
    prototype.datasync = function () {
      return this.failsToSync ? Promise.reject(new Error("EIO")) : datasync.call(this);
    };`,
  );
  const { requestCopy, downloadCopy } = await startServer(t, "failing", "--import", "./failing-disk.mjs");
  for (const customer of ["sync-error", "disk-full"]) {
    const response = await requestCopy(customer);
    assert.deepEqual([response.status, response.headers.get("content-type")], [500, "text/plain"]);
  }
  await downloadCopy("anna");
  assert.equal(JSON.parse(readLines("failing").at(-1)).message, "anna");
  assert.equal(countSealedReceipts("failing"), 2, "the lines of sync-error and anna are complete");
});
