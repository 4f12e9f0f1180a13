// Applies a transformation to a marked module, and measures the remaining mark.
import { type Finding, type Transformation, extract, verify } from "../../pkg/index.js";
import * as tools from "../../pkg/tools.js";
import { createFatalError } from "../errors";
import type { MarkJob } from "./marking";
import { awaitDownload } from "./rpc";

export type Attack = Transformation | "none" | "wasm-opt";

export interface AttackResult {
  module: Uint8Array;
  finding: Finding;
  /** Whether the secret key alone still recovers the message. */
  isExtracted: boolean;
}

let cachedQpCopy: { jobId: number; module: Uint8Array } | undefined;

/** The equivalent of `wasm-opt -O3`, with the features that `wasmtint stress` enables. */
async function optimizeModule(bytes: Uint8Array): Promise<Uint8Array> {
  if (tools.isComponent(bytes)) throw new Error("wasm-opt supports only core modules, and the input is a component");
  const { default: binaryen } = await awaitDownload(import("binaryen"));
  const features = tools
    .getWasmOptFeatures()
    .flatMap((feature) => feature.api_names as (keyof typeof binaryen.Features)[])
    .reduce((mask, name) => mask | binaryen.Features[name], 0);
  let module: InstanceType<typeof binaryen.Module> | undefined;
  try {
    // Binaryen's types declare this overload under a name that its script does not define.
    module = (binaryen.readBinary as typeof binaryen.readBinaryWithFeatures)(bytes, features);
    module.setFeatures(module.getFeatures() | features);
    if (!module.validate()) throw new Error("validation failed");
    binaryen.setOptimizeLevel(3);
    binaryen.setShrinkLevel(0);
    // The command enables Stack IR implicitly at this level, and the API does not.
    binaryen.setGenerateStackIR(true);
    binaryen.setOptimizeStackIR(true);
    module.optimize();
    return module.emitBinary();
  } catch (error) {
    // On an unsupported feature, Binaryen throws a value that is no Error, or aborts.
    throw createFatalError("Binaryen cannot process this module", error);
  } finally {
    module?.dispose();
  }
}

async function applyAttack(attack: Attack, module: Uint8Array): Promise<Uint8Array> {
  if (attack === "none") return module;
  return attack === "wasm-opt" ? optimizeModule(module) : tools.transform(module, attack);
}

export async function attackMark(
  attack: Attack,
  markedModule: Uint8Array,
  { key, message }: MarkJob["options"],
): Promise<AttackResult> {
  const module = await applyAttack(attack, markedModule);
  const finding = verify(module, { key, message });
  const isExtracted = finding.verdict === "found" && extract(module, { key }).message === finding.message;
  return { module, finding, isExtracted };
}

/** Returns the fraction of a QP mark's bits that are extracted correctly after `attack`. */
export async function attackQpMark(attack: Attack, job: MarkJob): Promise<number> {
  const original = tools.assemble(job.module);
  if (cachedQpCopy?.jobId !== job.id) cachedQpCopy = { jobId: job.id, module: tools.embedQp(original) };
  return tools.scoreQp(await applyAttack(attack, cachedQpCopy.module), original).share_right;
}
