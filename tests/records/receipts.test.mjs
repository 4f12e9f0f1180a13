// Verifies receipts as docs/records.md specifies, with no code shared with wasmtint.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash, createPublicKey, verify } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync, gzipSync } from "node:zlib";
import { createTemporaryDirectory, resolveProjectPath, WASMTINT } from "../src/project.mjs";
import { createTestKey } from "../src/test-key.mjs";

const SAMPLE = readFileSync(resolveProjectPath("cli/assets/sample.wasm"));
const KEY = createTestKey(1);

const hashBytes = (bytes) => createHash("sha256").update(bytes).digest("hex");
const decodeHex = (text) => Buffer.from(text, "hex");
const encodeU64 = (value) => decodeHex(value.toString(16).padStart(16, "0"));
const encodeHashes = (hashes) => [encodeU64(hashes.length), ...hashes.map(decodeHex)];

function assertSigned(signature, domain, fields) {
  const signedBytes = Buffer.concat([Buffer.from(`wasmtint/${domain}\0`), ...fields]);
  assert.ok(verify(null, signedBytes, createPublicKey(KEY), decodeHex(signature)), domain);
}

function embedWithReceipt(fileName, release, ...options) {
  const directory = createTemporaryDirectory();
  writeFileSync(join(directory, fileName), release);
  const args = ["embed", fileName, "-k", "env://KEY", "-o", `copy-${fileName}`, "--receipt", "receipt", ...options];
  execFileSync(WASMTINT, args, { cwd: directory, env: { ...process.env, KEY }, stdio: "pipe" });
  const [receiptFile, copy] = ["receipt", `copy-${fileName}`].map((name) => readFileSync(join(directory, name)));
  const receipt = JSON.parse(receiptFile);
  assert.deepEqual([receipt.original_sha256, receipt.marked_sha256], [hashBytes(release), hashBytes(copy)]);
  const commonFields = ["public_key", "layout_key", "signature", "original_sha256", "marked_sha256"];
  return { receipt, copy, commonFields: commonFields.map((field) => decodeHex(receipt[field])) };
}

test("a message receipt is signed as documented", () => {
  const { receipt, commonFields } = embedWithReceipt("app.wasm", SAMPLE, "-m", "customer-1");
  const message = Buffer.from("customer-1");
  assertSigned(receipt.signature, "1/mark", [decodeHex(receipt.layout_key), message]);
  assertSigned(receipt.receipt_signature, "1/receipt", [...commonFields, message]);
});

test("a copy receipt is signed as documented", () => {
  const { receipt, copy, commonFields } = embedWithReceipt("app.wasm.gz", gzipSync(SAMPLE), "--to", "a", "--release", "1.0");
  const [message, release] = [Buffer.from("a"), Buffer.from("1.0")];
  assertSigned(receipt.signature, "1/copy-mark", [decodeHex(receipt.layout_key), decodeHex(receipt.original_sha256), message]);
  assertSigned(receipt.receipt_signature, "2/receipt", [
    ...commonFields,
    encodeU64(Date.parse(receipt.issued_at) / 1000),
    ...encodeHashes(receipt.original_parts),
    ...encodeHashes(receipt.marked_parts),
    encodeU64(release.length),
    release,
    message,
  ]);
  assert.deepEqual([receipt.original_parts, receipt.marked_parts], [[hashBytes(SAMPLE)], [hashBytes(gunzipSync(copy))]]);
  assert.ok(Math.abs(Date.now() - Date.parse(receipt.issued_at)) < 600e3);
});
