import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { requireFromCorpus, repeat } from "./support.mjs";

export const load = (path) => requireFromCorpus("@foxglove/wasm-lz4/dist/wasm-lz4.js")({ wasmBinary: readFileSync(path) });

/** The magic number, and a descriptor for independent blocks of 64 KB with no checksums. */
const HEADER = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
const MIN_MATCH = 4;

const encodeUint32 = (value) => [...new Uint8Array(Uint32Array.of(value).buffer)];
/** The bytes that follow a token if `length` does not fit in its four bits. */
const encodeExtendedLength = (length) => (length < 15 ? [] : [...repeat(Math.floor((length - 15) / 255), () => 255), (length - 15) % 255]);

/** Returns a frame of one block with `matchCount` matches of up to `maxMatchLength` bytes, and its decompressed bytes. */
function generateFrame(random, matchCount, maxMatchLength) {
  const [block, plain] = [[], []];
  for (let remaining = matchCount; remaining >= 0; remaining--) {
    const literals = repeat(random.drawBetween(remaining > 0 ? 1 : 12, 40), () => random.drawBelow(256));
    const length = remaining > 0 ? random.drawBelow(maxMatchLength) : 0;
    block.push((Math.min(literals.length, 15) << 4) | Math.min(length, 15), ...encodeExtendedLength(literals.length), ...literals);
    plain.push(...literals);
    if (remaining === 0) break;
    const distance = random.drawBetween(1, random.choose([Math.min(8, plain.length), plain.length]));
    block.push(distance & 255, distance >> 8, ...encodeExtendedLength(length));
    repeat(length + MIN_MATCH, () => plain.push(plain[plain.length - distance]));
  }
  return [Uint8Array.from([...HEADER, ...encodeUint32(block.length), ...block, ...encodeUint32(0)]), Uint8Array.from(plain)];
}

function decompress(lz4, compressed, capacity) {
  const { _malloc: allocate, _createDecompressionContext: newContext, _decompressFrame: decompressFrame } = lz4;
  const [input, output] = [allocate(compressed.length), allocate(capacity)];
  lz4.HEAPU8.set(compressed, input);
  const size = decompressFrame(newContext(), output, capacity, input, compressed.length);
  return size < 0 ? "rejected" : lz4.HEAPU8.slice(output, output + size);
}

export async function* runWorkload(lz4, random) {
  for (const [matchCount, maxMatchLength] of [[0, 1], [5, 10], [900, 14], [100, 400]]) {
    const [compressed, plain] = generateFrame(random, matchCount, maxMatchLength);
    const decompressed = decompress(lz4, compressed, plain.length);
    assert.deepEqual(decompressed, plain);
    yield [`${matchCount} matches`, decompressed];
  }
}
