// An independent detector, written from docs/data-format.md. It must match the library on the frozen vector.
import assert from "node:assert/strict";
import { createCipheriv, createHash, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { createTestKey } from "../../src/test-key.mjs";

const readFile = (path) => readFileSync(new URL(path, import.meta.url));
const MIXTURE_WEIGHTS = [...readFile("../../../docs/data-format.md").toString().matchAll(/^\| [1-4] \|((?: \d+ \|){9})$/gm)].map(
  ([, cells]) => cells.match(/\d+/g).map(Number),
);

const addTag = (tag, ...parts) => Buffer.concat([Buffer.from(`wasmtint/1/${tag}\0`), ...parts]);
const hashTagged = (tag, secret) => createHash("sha256").update(addTag(tag, secret)).digest();
const generateStream = (tag, secret) =>
  createCipheriv("chacha20", hashTagged(tag, secret), Buffer.alloc(16)).update(Buffer.alloc(2048));
const mean = (numbers) => numbers.reduce((sum, number) => sum + number) / numbers.length;
const getSlot = (siteId) => Number(siteId >> 54n);

function findSegments(bytes, layoutKey) {
  const gearTable = generateStream("data-steps", layoutKey);
  const [segments, recentSites] = [[], []];
  let [openSites, score, maxScore, bestLength, hash, previousByte] = [[], 0, 0, 0, 0n, 0];
  const closeSegment = () => {
    if (maxScore >= 484) segments.push(new Set(openSites.slice(0, bestLength)));
    [openSites, score, maxScore] = [[], 0, 0];
  };
  for (const byte of bytes) {
    if (byte === previousByte) continue;
    hash = BigInt.asUintN(64, 4n * hash + gearTable.readBigUInt64LE(8 * (byte ^ previousByte)));
    previousByte = byte;
    score--;
    const siteId = BigInt.asUintN(64, hash * 0x9e3779b97f4a7c15n);
    if (hash >> 58n !== 0n || recentSites[getSlot(siteId) % 64] === siteId) continue;
    recentSites[getSlot(siteId) % 64] = siteId;
    if (score <= 0 || score < maxScore - 264 || openSites.length === 4096) closeSegment();
    openSites.push(siteId);
    score += 35;
    if (score > maxScore) [maxScore, bestLength] = [score, openSites.length];
  }
  closeSegment();
  return segments;
}

function computeEValue(siteIds, targets) {
  const slots = new Map();
  for (const siteId of siteIds) {
    const prefixLength = Math.clz32(Number((siteId >> 46n) & 255n) ^ targets[getSlot(siteId)]) - 24;
    slots.set(getSlot(siteId), [...(slots.get(getSlot(siteId)) ?? []), prefixLength]);
  }
  const computeRatio = (weights, prefixLength) =>
    weights.slice(0, prefixLength + 1).reduce((sum, weight, index) => sum + (weight * 2 ** index) / 32, 0);
  const computeComponent = (weights) =>
    [...slots.values()]
      .map((lengths) => mean(lengths.map((length) => computeRatio(weights, length))))
      .reduce((product, ratio) => product * ratio, 1);
  return mean(MIXTURE_WEIGHTS.map(computeComponent));
}

test("docs/data-format.md specifies the detector completely", () => {
  const layoutKey = hashTagged("layout-key", Buffer.alloc(32, 1));
  const segments = findSegments(readFile("vector.bin"), layoutKey);
  assert.ok(segments.length > 1 && segments.length <= 16);
  const expected = JSON.parse(readFile("vector.json"));
  for (const message of ["a", "b", "c"]) {
    const signature = sign(null, addTag("mark", layoutKey, Buffer.from(message)), createTestKey(1));
    const targets = generateStream("data-symbols", signature);
    const union = new Set(segments.flatMap((segment) => [...segment]));
    const segmentMean = mean(segments.map((segment) => computeEValue(segment, targets)));
    const eValue = mean([computeEValue(union, targets), segmentMean]);
    assert.equal(Math.log2(eValue).toFixed(3), expected[message].toFixed(3));
  }
});
