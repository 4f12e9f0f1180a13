import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { crc32, deflateSync } from "node:zlib";
import { requireFromCorpus, getErrorMessage, repeat } from "./support.mjs";

export async function load(path) {
  const codec = await import(requireFromCorpus.resolve("@jsquash/png/codec/pkg/squoosh_png.js"));
  await codec.default(readFileSync(path));
  return codec;
}

const SIGNATURE = Buffer.from("89504e470d0a1a0a", "hex");
const PALETTE = 3;
/** Color type, bit depth and channel count of the formats that the package's own encoder never writes. */
const FORMATS = [[0, 1, 1], [0, 8, 1], [2, 8, 3], [PALETTE, 4, 1], [PALETTE, 8, 1], [4, 8, 2], [6, 8, 4]];

const encodeUint32 = (value) => Buffer.from(Uint32Array.of(value).buffer).reverse();

function encodeChunk(type, data) {
  const body = Buffer.concat([Buffer.from(type), Buffer.from(data)]);
  return Buffer.concat([encodeUint32(data.length), body, encodeUint32(crc32(body))]);
}

/** A file whose rows use all five filters. */
function generatePng(random, [colorType, depth, channels]) {
  const [width, height] = [random.drawBetween(30, 120), random.drawBetween(30, 120)];
  const generateRow = () => [random.drawBelow(5), ...repeat(Math.ceil((width * depth * channels) / 8), () => random.drawBelow(6))];
  return Buffer.concat([
    SIGNATURE,
    encodeChunk("IHDR", [...encodeUint32(width), ...encodeUint32(height), depth, colorType, 0, 0, 0]),
    ...(colorType === PALETTE ? [encodeChunk("PLTE", repeat(3 << depth, () => random.drawBelow(256)))] : []),
    encodeChunk("IDAT", deflateSync(Buffer.from(repeat(height, generateRow).flat()), { level: random.choose([0, 1, 9]) })),
    encodeChunk("IEND", []),
  ]);
}

export async function* runWorkload({ encode, decode, decode_rgba16: decodeDeep }, random) {
  const patterns = {
    noise: () => random.drawBelow(256),
    gradient: (x, y) => x + 2 * y + random.drawBelow(3),
    tiles: (x, y) => ((x >> 5) ^ (y >> 3)) * 37,
  };
  for (const [label, pattern] of Object.entries(patterns)) {
    const [width, height] = [2 * random.drawBetween(40, 120), random.drawBetween(80, 240)];
    const pixels = Uint8Array.from({ length: width * height * 4 }, (_, index) => pattern(index % (width * 4), index / (width * 4)));
    const file = encode(pixels, width, height, 8);
    yield [`encode ${label}`, file];
    assert.deepEqual(new Uint8Array(decode(file).data), pixels);
    yield [`16-bit ${label}`, decodeDeep(encode(pixels, width / 2, height, 16)).data.slice()];
    yield [`truncated ${label}`, await getErrorMessage(() => decode(file.subarray(0, random.drawBelow(file.length / 2))))];
  }
  for (const format of FORMATS) yield [`decode ${format}`, decode(generatePng(random, format)).data];
}
