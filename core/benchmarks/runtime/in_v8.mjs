// Runs a client's workload once so that V8 compiles it, and again when measure.mjs has started to count.
import { once } from "node:events";
import { Random } from "../../../tests/behaviour/clients/support.mjs";

const [name, path] = process.argv.slice(2);
// Lua seeds its string hashes from the clock.
Date.now = () => 0;
const client = await import(`../../../tests/behaviour/clients/${name}.mjs`);
const instance = await client.load(path);

async function runWorkload() {
  const results = client.runWorkload(instance, new Random(1));
  while (!(await results.next()).done);
}

await runWorkload();
console.log("ready");
await once(process.stdin, "data");
await runWorkload();
