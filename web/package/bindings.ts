// Loads the WebAssembly module and calls its wasm-bindgen bindings.
import { WasmtintError } from "./errors.js";
import type { Remedy } from "./results.js";
import type { Source } from "./types.js";
import * as bindings from "./wasm/engine.js";

interface NodeProcess {
  getBuiltinModule(name: "node:fs/promises"): { readFile(path: URL): Promise<Uint8Array> };
}

let loading: Promise<void> | undefined;
let isLoaded = false;

/** Loads the package. Await it before any other call. A failed load can be retried. */
export function init(source: Source = new URL("./wasm/engine_bg.wasm", import.meta.url)): Promise<void> {
  return (loading ??= instantiateEngine(source).catch((error: unknown) => {
    loading = undefined;
    throw error;
  }));
}

async function instantiateEngine(source: Source): Promise<void> {
  // Node cannot fetch a file: URL, and bundlers for the browser reject an import of node:fs.
  const node = (globalThis as { process?: NodeProcess }).process;
  if (source instanceof URL && source.protocol === "file:" && node) {
    source = await node.getBuiltinModule("node:fs/promises").readFile(source);
  }
  await bindings.default({ module_or_path: source as bindings.InitInput });
  isLoaded = true;
}

/** @internal The generated declarations need `Symbol.dispose`, which a consumer's `lib` may lack. */
export function getBindings(): typeof bindings {
  if (!isLoaded) throw new Error("wasmtint is not loaded yet. Call `await init()` first");
  return bindings;
}

/** Calls a binding, and converts the JSON string that it throws to a `WasmtintError`. */
export function callWasm<Result>(call: () => Result): Result {
  try {
    return call();
  } catch (thrown) {
    throw typeof thrown === "string" ? new WasmtintError(...(JSON.parse(thrown) as [string, Remedy[]])) : thrown;
  }
}

/** Calls a binding that returns JSON, and parses the result. */
export function callWasmJson<Result>(call: () => string): Result {
  return JSON.parse(callWasm(call));
}

/** Passes `handle` to `callback`, and then frees its WebAssembly memory. */
export function withHandle<Handle extends { free(): void }, Result>(
  handle: Handle,
  callback: (handle: Handle) => Result,
): Result {
  try {
    return callback(handle);
  } finally {
    handle.free();
  }
}
