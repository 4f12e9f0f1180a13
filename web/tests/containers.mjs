// Wraps a module in the archives, encodings and damaged files in which a leak can occur.
import { brotliCompressSync, constants, crc32, deflateRawSync, deflateSync, gzipSync } from "node:zlib";
import { buildCustomSection } from "./modules.mjs";

const concatBytes = (...chunks) => Buffer.concat(chunks.map((chunk) => Buffer.from(chunk)));
const encodeU32 = (...values) => Buffer.from(Uint32Array.from(values).buffer);
const encodeU16 = (...values) => Buffer.from(Uint16Array.from(values).buffer);
const formatOctal = (value, width) => value.toString(8).padStart(width, "0");

function buildTar(members) {
  const entries = Object.entries(members).map(([name, contents]) => {
    const header = Buffer.alloc(512);
    const fieldsByOffset = {
      0: name,
      100: "0000644",
      124: formatOctal(contents.length, 11),
      148: "        0",
      257: "ustar\x0000",
    };
    for (const [offset, field] of Object.entries(fieldsByOffset)) header.write(field, Number(offset));
    const checksum = header.reduce((sum, byte) => sum + byte, 0);
    header.write(`${formatOctal(checksum, 6)}\0`, 148);
    return concatBytes(header, contents, Buffer.alloc(-contents.length & 511));
  });
  return concatBytes(...entries, Buffer.alloc(1024));
}

function buildZip(name, contents) {
  const compressed = deflateRawSync(contents);
  const commonFields = concatBytes(
    encodeU16(20, 0, 8, 0, 33),
    encodeU32(crc32(contents), compressed.length, contents.length),
    encodeU16(name.length, 0),
  );
  const entry = concatBytes("PK\x03\x04", commonFields, name, compressed);
  const directory = concatBytes("PK\x01\x02", encodeU16(20), commonFields, encodeU16(0, 0, 0), encodeU32(0, 0), name);
  const end = concatBytes("PK\x05\x06", encodeU16(0, 0, 1, 1), encodeU32(directory.length, entry.length), encodeU16(0));
  return concatBytes(entry, directory, end);
}

function buildAsar(name, contents) {
  const index = JSON.stringify({ files: { [name]: { size: contents.length, offset: "0" } } });
  const paddedLength = index.length + (-index.length & 3);
  const header = encodeU32(4, paddedLength + 8, paddedLength + 4, index.length);
  return concatBytes(header, index.padEnd(paddedLength, "\0"), contents);
}

function escapeStringLiteral(bytes) {
  const escape = (character) => `\\x${Buffer.from(character, "latin1").toString("hex")}`;
  return bytes.toString("latin1").replace(/[^ !#-[\]-~]/g, escape);
}

/** Returns the contents of each file that contains `module`, keyed by file name. */
export function buildContainers(module) {
  const base64 = module.toString("base64");
  const featureProbe = concatBytes(module.subarray(0, 8), buildCustomSection("probe")).toString("base64");
  const unpaddedBase64 = [1, 2, 3]
    .map((nameLength) => concatBytes(module, buildCustomSection("x".repeat(nameLength))))
    .find((bytes) => bytes.length % 3 === 0)
    .toString("base64");
  const [head, tail] = [module.subarray(0, 200), module.subarray(200)].map(escapeStringLiteral);
  const sdk = gzipSync(
    buildTar({ "sdk/detect.js": `WebAssembly.validate(decode("${featureProbe}"))`, "sdk/core.wasm": module }),
  );
  return {
    "sdk.tgz": sdk,
    "plugin.vsix": buildZip("dist/core.wasm", module),
    "leak.zip": buildZip("sdk.tgz", sdk),
    "desktop.asar": buildAsar("core.wasm", module),
    "program.exe": concatBytes("MZ", Buffer.alloc(3000), module, Buffer.alloc(3000, 0xcc)),
    "array.js": `export default Uint8Array.of(${module.join(", ")});`,
    "digits.js": `load(unhex('${module.toString("hex")}'));`,
    "deflated.js": `load(unzlib('${deflateSync(module).toString("base64")}'));`,
    "wrapper.js": `(global => global.load("${base64}"))(self);`,
    "two-lines.js": `load("${head}\\\n${tail}");`,
    "evaluated.js": `eval(${JSON.stringify(`load("${head}${tail}");`)});`,
    "deploy.env": `MODULE=${unpaddedBase64}\nREGION=north\n`,
    "escaped.json": JSON.stringify({ base64 }).replaceAll("+", "\\u002B"),
    "block.wasm.gz": concatBytes(gzipSync(module), Buffer.alloc(700)),
    "served.wasm.br": brotliCompressSync(module, { params: { [constants.BROTLI_PARAM_QUALITY]: 2 } }),
    "with-newline.wasm": concatBytes(module, "\n"),
    "truncated.wasm": module.subarray(0, -300),
    "long-name.wasm": concatBytes(module, buildCustomSection("n".repeat(100_001))),
  };
}
