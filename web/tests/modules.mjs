// Builds small WebAssembly binaries for the tests.

function encodeLeb128(value) {
  return value < 128 ? [value] : [(value & 127) | 128, ...encodeLeb128(value >>> 7)];
}

function prefixWithSize(...chunks) {
  const bytes = Buffer.concat(chunks.map((chunk) => Buffer.from(chunk)));
  return Buffer.concat([Buffer.from(encodeLeb128(bytes.length)), bytes]);
}

/** Builds a module with one function of two i32 locals. Each fragment of its body is `[bytes, repeatCount]`. */
export function buildModule(...fragments) {
  const code = fragments.map(([bytes, repeatCount]) => Buffer.alloc(bytes.length * repeatCount, Buffer.from(bytes)));
  const header = Buffer.from("0061736d01000000" + "010401600000" + "03020100" + "0a", "hex");
  return Buffer.concat([header, prefixWithSize([1], prefixWithSize([1, 2, 0x7f], ...code, [0x0b]))]);
}

export function buildCustomSection(name, ...contents) {
  return Buffer.concat([Buffer.from([0]), prefixWithSize(prefixWithSize(name), ...contents)]);
}

/** Appends a name section that gives the first `functionCount` functions of `module` the same `name`. */
export function appendFunctionNames(module, name, functionCount) {
  const entries = Array.from({ length: functionCount }, (_, index) => [encodeLeb128(index), prefixWithSize(name)]);
  const functionNames = prefixWithSize(encodeLeb128(functionCount), ...entries.flat());
  return Buffer.concat([module, buildCustomSection("name", [1], functionNames)]);
}

/** Builds a component that contains only `modules`. */
export function buildComponent(...modules) {
  const sections = modules.flatMap((module) => [Buffer.from([1]), prefixWithSize(module)]);
  return Buffer.concat([Buffer.from("0061736d0d000100", "hex"), ...sections]);
}
