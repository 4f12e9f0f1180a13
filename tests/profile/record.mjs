// Saves runs of an instrumented module, and prints a digest of their results. Without DIRECTORY, the module
// need not be instrumented.
//   node record.mjs sqlite|lua MODULE.wasm SEED RUNS [DIRECTORY]
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { Random } from "../behaviour/clients/support.mjs";
import { documented } from "./documented-code.mjs";
import { workloads } from "./workloads.mjs";

const [name, path, seed, runCount, directory] = process.argv.slice(2);
const client = await workloads[name].load(resolve(path));
const random = new Random(Number(seed));
const digest = createHash("sha256");
// The first run includes initialization, and is discarded.
for (let run = 0; run <= Number(runCount); run++) {
  digest.update(JSON.stringify(await workloads[name].run(client, random)));
  const counts = directory && documented.takeRun(documented.instance);
  if (directory && run > 0) writeFileSync(join(directory, `${run}.json`), counts);
}
console.log(digest.digest("hex"));
