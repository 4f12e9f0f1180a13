// wasmtint/tools: transformations and a baseline scheme, for evaluating a mark. It shares the main entry point's module.
import { requireBytes, requireString, requireTextFile } from "./arguments.js";
import { callWasm, callWasmJson, getBindings } from "./bindings.js";
import type { Feature, Score, Transformation } from "./results.js";
import type { Bytes, TextFile } from "./types.js";

export { init } from "./bindings.js";
export type { Feature, Score, Transformation };

/** Converts a module from the text format to the binary format. */
export function assemble(text: TextFile): Uint8Array {
  return callWasm(() => getBindings().assemble(requireTextFile(text, "text")));
}

/** Applies the transformation of `wasmtint stress` with this `name` to `module`. */
export function transform(module: Bytes, name: Transformation, seed: number = 0): Uint8Array {
  return callWasm(() => getBindings().transform(requireBytes(module, "module"), requireString(name, "name"), seed));
}

/** Fills the capacity of the classic QP scheme with pseudorandom bits. QP is a baseline and offers no protection. */
export function embedQp(module: Bytes, seed: number = 0): Uint8Array {
  return callWasm(() => getBindings().embed_qp(requireBytes(module, "module"), seed));
}

/** Compares the bits that QP extracts from `suspect` with those of `embedQp(original, seed)`. */
export function scoreQp(suspect: Bytes, original: Bytes, seed: number = 0): Score {
  return callWasmJson(() =>
    getBindings().score_qp(requireBytes(suspect, "suspect"), requireBytes(original, "original"), seed),
  );
}

/** Whether `binary` is a component, which most tools do not support. */
export function isComponent(binary: Bytes): boolean {
  return getBindings().is_component(requireBytes(binary, "binary"));
}

/** Returns the WebAssembly features with which `wasmtint stress` runs `wasm-opt`. */
export function getWasmOptFeatures(): Feature[] {
  return callWasmJson(() => getBindings().get_wasm_opt_features());
}
