import { resolve } from "node:path";
import { Random } from "./support.mjs";

export const CLIENTS = ["sqlite", "lua", "png", "resvg", "esbuild", "lz4", "gofmt", "dart", "sample"];

/**
 * Runs the client `name` on the module at `path`, and returns its results as [label, value] pairs.
 * The packages keep their instance in a global, so one process can run each client only once.
 */
export async function runClient(name, path, { seed = 1, roundCount = 1 } = {}) {
  if (!CLIENTS.includes(name)) throw new Error(`unknown client "${name}"; expected one of ${CLIENTS.join(", ")}`);
  const client = await import(`./${name}.mjs`);
  const instance = await client.load(resolve(path));
  const random = new Random(seed);
  const results = [];
  for (let round = 0; round < roundCount; round++) {
    for await (const result of client.runWorkload(instance, random)) results.push(result);
  }
  return results;
}
