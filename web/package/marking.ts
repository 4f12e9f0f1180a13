// Generates keys and issues marked copies.
import { rejectUnknownOptions, requireBytes, requireString, requireTextFile } from "./arguments.js";
import { callWasm, callWasmJson, getBindings, withHandle } from "./bindings.js";
import type { FunctionEntry, FunctionView, Listing, MemoryView } from "./results.js";
import type { Bytes, EmbedOptions, EmbedResult, KeyPair, ReadBack, StamperOptions, TextFile } from "./types.js";
import type { CopyHandle, StamperHandle } from "./wasm/engine.js";

/** Generates a key pair from the system's random number generator. */
export function generateKey(): KeyPair {
  const secretKey = getBindings().derive_secret_key(crypto.getRandomValues(new Uint8Array(32)));
  return { secretKey, publicKey: publicKeyOf(secretKey) };
}

/** Returns the public key of a secret key, as PEM text. */
export function publicKeyOf(key: TextFile): string {
  return callWasm(() => getBindings().derive_public_key(requireTextFile(key, "key")));
}

/**
 * Returns the text to append to `ledger` before any new line. It is empty unless the last line is unterminated.
 * After a crash in mid-write, a newline alone would turn the partial line into a damaged record, which `seal` rejects.
 */
export function getLedgerTerminator(ledger: TextFile): string {
  return callWasm(() => getBindings().get_ledger_terminator(requireTextFile(ledger, "ledger")));
}

function createStamperHandle(module: Bytes, options: StamperOptions): StamperHandle {
  const { key, kind = "copy", ledger, debugFile, ...settings } = { ...options };
  const { release, moveData, carriers, minEvidence, payload, maxGrowth, debug, ...unknownOptions } = settings;
  rejectUnknownOptions(Object.keys(unknownOptions));
  if (kind !== "copy" && kind !== "message") {
    throw new TypeError(`kind must be "copy" or "message", but is ${JSON.stringify(kind)}`);
  }
  // JSON would encode NaN and Infinity as null, which selects the default.
  for (const [option, value] of Object.entries({ minEvidence, maxGrowth })) {
    if (value !== undefined && !Number.isFinite(value)) {
      throw new TypeError(`${option} must be a finite number, but is ${value}`);
    }
  }
  const isCopyMark = kind === "copy";
  return callWasm(() =>
    getBindings().StamperHandle.new(
      requireBytes(module, "module"),
      requireTextFile(key, "key"),
      JSON.stringify({ isCopyMark, release, moveData, carriers, minEvidence, payload, maxGrowth, debug }),
      debugFile && requireBytes(debugFile, "debugFile"),
      ledger === undefined ? undefined : requireTextFile(ledger, "ledger"),
    ),
  );
}

function issueCopy(stamper: StamperHandle, message: string, time: Date = new Date()): CopyHandle {
  if (!(time instanceof Date) || Number.isNaN(time.getTime())) {
    throw new TypeError(`time must be a valid Date, but is ${String(time)}`);
  }
  return callWasm(() => stamper.issue(message, time.getTime() / 1000));
}

function getEmbedResult(copy: CopyHandle): EmbedResult {
  return { ...callWasmJson<EmbedResult>(() => copy.get_result()), module: copy.get_module() as EmbedResult["module"] };
}

/** Marks a module. The output is byte-identical to that of `wasmtint embed`. */
export function embed(module: Bytes, options: EmbedOptions): EmbedResult {
  return withHandle(new Marking(module, options), (marking) => marking.result());
}

/** Analyzes a module once, and issues any number of copies. It retains the analysis until `free` is called. */
export class Stamper {
  readonly #handle: StamperHandle;

  constructor(module: Bytes, options: StamperOptions) {
    this.#handle = createStamperHandle(module, options);
  }

  /** Issues the copy for `recipient`. Append its `line` to the ledger before you deliver the copy. */
  issue(recipient: string, time?: Date): EmbedResult {
    return withHandle(issueCopy(this.#handle, requireString(recipient, "recipient"), time), getEmbedResult);
  }

  free(): void {
    this.#handle.free();
  }
}

/** A marked copy and its visualizations. It retains the module's analysis until `free` is called. */
export class Marking {
  readonly #handle: CopyHandle;

  constructor(module: Bytes, options: EmbedOptions) {
    const { message, to, time, ...markingOptions } = { ...options };
    if (message !== undefined && to !== undefined) throw new TypeError("pass either message or to, not both");
    const kind = to === undefined ? "message" : "copy";
    const text = to === undefined ? requireString(message as string, "message") : requireString(to, "to");
    const stamper = createStamperHandle(module, { ...markingOptions, kind });
    this.#handle = withHandle(stamper, () => issueCopy(stamper, text, time));
  }

  /** Returns the same result as `embed`. */
  result(): EmbedResult {
    return getEmbedResult(this.#handle);
  }

  /** Extracts the message from the marked module with only the secret key. */
  readBack(key: TextFile): ReadBack {
    return callWasmJson(() => this.#handle.read_back(requireTextFile(key, "key")));
  }

  /** Draws the distribution of the evidence over the code, as SVG. */
  map(width: number = 760): string {
    return this.#handle.draw_evidence_map(width);
  }

  /** Lists the functions with the most agreeing sites. Their labels come from the module, so escape them. */
  functions(maxCount: number = 200): FunctionEntry[] {
    return callWasmJson(() => this.#handle.list_functions(maxCount));
  }

  /** Returns the `position` of a small function with many recolored webs, which makes a good example. */
  liveliest(): number | undefined {
    return this.#handle.find_example_function();
  }

  /** Draws subgraph number `part` of a function's interference graph. The default has the most recolored webs. */
  view(position: number, part?: number): FunctionView {
    return callWasmJson(() => this.#handle.draw_function(position, part));
  }

  /** Lists the instructions that access the webs of that subgraph, and the function's swaps. */
  listing(position: number, part?: number): Listing {
    return callWasmJson(() => this.#handle.list_instructions(position, part));
  }

  /** Draws the memory layout before and after marking. Returns `null` if no data was moved. */
  memory(width: number = 760): MemoryView | null {
    return callWasmJson(() => this.#handle.draw_memory(width));
  }

  free(): void {
    this.#handle.free();
  }
}
