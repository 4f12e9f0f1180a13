// Marks a module and draws the result. Node runs this file too, to generate the preview.
import { Marking, generateKey, publicKeyOf } from "../../pkg/index.js";
import type { EmbedResult, FunctionEntry, FunctionView, Listing } from "../../pkg/index.js";
import type { MarkingOptions, MemoryView, ReadBack } from "../../pkg/index.js";

const MAX_MESSAGE_CHARACTERS_IN_FILE_NAME = 48;

/** The options of the form that are not files. */
export interface MarkSettings extends Pick<
  MarkingOptions,
  "payload" | "moveData" | "minEvidence" | "maxGrowth" | "debug"
> {
  message: string;
}

/** All inputs of one copy. Every call includes them, so that a restarted worker can recompute the copy. */
export interface MarkJob {
  id: number;
  fileName: string;
  module: Uint8Array;
  options: MarkSettings & Pick<MarkingOptions, "key" | "debugFile">;
}

export interface MarkResult {
  marked: EmbedResult;
  readBack: ReadBack;
  publicKey: string;
  /** The names of the downloads. They include the message or the key's fingerprint, to avoid collisions. */
  fileNames: Record<"module" | "receipt" | "secretKey" | "publicKey", string>;
}

export interface Overview {
  width: number;
  evidenceMap: string;
  memory: MemoryView | null;
  functions: FunctionEntry[];
  initialFunctionIndex?: number;
}

export interface FunctionDetail {
  view: FunctionView;
  listing: Listing;
}

let cache: { jobId: number; marking: Marking } | undefined;

function getMarking({ id, module, options }: MarkJob): Marking {
  if (cache?.jobId !== id) {
    cache?.marking.free();
    // The constructor may throw, and the freed handle must not stay in the cache.
    cache = undefined;
    cache = { jobId: id, marking: new Marking(module, options) };
  }
  return cache.marking;
}

export function generateSecretKey(): string {
  return generateKey().secretKey;
}

export function markModule(job: MarkJob): MarkResult {
  const marking = getMarking(job);
  const marked = marking.result();
  const readBack = marking.readBack(job.options.key);
  const safeCharacters = [...marked.message.replace(/[^\p{L}\p{N}@-]+/gu, "_")];
  const messageSlug = safeCharacters.slice(0, MAX_MESSAGE_CHARACTERS_IN_FILE_NAME).join("");
  const stem = `${job.fileName.replace(/\.(wasm|wat)$/i, "")}.${messageSlug}`;
  const secretKey = `owner-${readBack.key.replace(/.*:|\W/g, "").slice(0, 8)}.key`;
  const fileNames = {
    module: `${stem}.wasm`,
    receipt: `${stem}.receipt.json`,
    secretKey,
    publicKey: `${secretKey}.pub`,
  };
  return { marked, readBack, publicKey: publicKeyOf(job.options.key), fileNames };
}

export function drawOverview(job: MarkJob, width: number): Overview {
  const marking = getMarking(job);
  return {
    width,
    evidenceMap: marking.map(width),
    memory: marking.memory(width),
    functions: marking.functions(),
    initialFunctionIndex: marking.liveliest(),
  };
}

export function drawFunction(job: MarkJob, functionIndex: number, subgraphIndex?: number): FunctionDetail {
  const marking = getMarking(job);
  const view = marking.view(functionIndex, subgraphIndex);
  return { view, listing: marking.listing(functionIndex, view.part) };
}
