// Usage: instantiate.mjs IS_SHARED MODULE...
// For each module from generator.rs, prints its addresses as one line of JSON, and writes its memory to MODULE.memory.
import { readFileSync, writeFileSync } from "node:fs";

const [isShared, ...paths] = process.argv.slice(2);
const shared = isShared === "true";
const unusedImports = new Proxy({}, { get: () => () => 0 });

for (const path of paths) {
  const importedMemory = new WebAssembly.Memory({ initial: 64, maximum: 256, shared });
  // A shared memory must start as zeros, because it contains the flag that guards its initialization.
  if (!shared) new Uint8Array(importedMemory.buffer).fill(0xa5);
  const imports = { env: { memory: importedMemory }, wasi_snapshot_preview1: unusedImports };
  const { exports } = new WebAssembly.Instance(new WebAssembly.Module(readFileSync(path)), imports);
  const addresses = [];
  for (let address; (address = exports.get_address(addresses.length)); ) addresses.push(address);
  writeFileSync(`${path}.memory`, new Uint8Array((exports.memory ?? importedMemory).buffer));
  console.log(JSON.stringify({ addresses, bufferAddress: exports.get_buffer() }));
}
