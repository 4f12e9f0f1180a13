// Runs a seeded workload on a corpus module through its own JavaScript client, and prints a digest of each result.
//   node run.mjs sqlite|lua|png|resvg|esbuild|lz4|gofmt|dart|sample MODULE.wasm [SEED [ROUNDS]]
import { createHash } from "node:crypto";
import { runClient } from "./index.mjs";

const [name, path, seed = 1, roundCount = 1] = process.argv.slice(2);
for (const [label, result] of await runClient(name, path, { seed: Number(seed), roundCount: Number(roundCount) })) {
  const bytes = ArrayBuffer.isView(result) ? result : JSON.stringify(result);
  console.log(`${createHash("sha256").update(bytes).digest("hex").slice(0, 16)} ${bytes.length} ${label}`);
}
