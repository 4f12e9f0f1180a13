// A download server that gives each customer a marked copy: node server.mjs MODULE KEY LEDGER [PORT]
// It listens on the loopback interface, behind a proxy that authenticates the customer and sets the X-Customer header.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { availableParallelism } from "node:os";
import { basename } from "node:path";
import { Worker } from "node:worker_threads";
import { init } from "wasmtint";
import { LedgerWriter } from "./ledger.mjs";

/** With this many copies in the workers' queues, a request gets the status 503. */
const MAX_PENDING_COPIES = 256;

const [modulePath, keyPath, ledgerPath, port = "8080"] = process.argv.slice(2);
if (!modulePath || !keyPath || !ledgerPath) throw new Error("usage: node server.mjs MODULE KEY LEDGER [PORT]");

const [module, key] = await Promise.all([readFile(modulePath), readFile(keyPath), init()]);
const ledger = new LedgerWriter(ledgerPath);
await ledger.flush();
// The ledger may have been replaced since the last download.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => ledger.flush().then(() => process.exit()));

const workerData = { module, options: { key, release: basename(modulePath), ledger: await readFile(ledgerPath) } };

/** @typedef {{ module: Uint8Array, receipt: string } | { error: string }} WorkerReply */

/** A worker replies in the order of its requests. An uncaught error in a worker ends the process. */
async function startWorker() {
  const worker = new Worker(new URL("worker.mjs", import.meta.url), { workerData });
  await once(worker, "message");
  /** @type {((reply: WorkerReply) => void)[]} */
  const callbacks = [];
  worker.on("message", (reply) => callbacks.shift()?.(reply));
  return { worker, callbacks };
}
const pool = await Promise.all(Array.from({ length: availableParallelism() }, startWorker));

const server = createServer(async (request, response) => {
  /** @type {(status: number, text: string) => unknown} */
  const sendError = (status, text) => response.writeHead(status, { "content-type": "text/plain" }).end(`${text}\n`);
  const header = request.headers["x-customer"];
  const { worker, callbacks } = pool.reduce((best, next) =>
    next.callbacks.length < best.callbacks.length ? next : best,
  );
  if (request.method !== "GET" || request.url !== "/") return sendError(404, "Only GET / is served.");
  if (typeof header !== "string") return sendError(401, "The header X-Customer is missing.");
  if (callbacks.length * pool.length >= MAX_PENDING_COPIES) return sendError(503, "Too many downloads. Try again.");

  // Node decodes headers as Latin-1.
  const customer = Buffer.from(header, "latin1").toString();
  worker.postMessage(customer);
  /** @type {WorkerReply} */
  const reply = await new Promise((resolve) => callbacks.push(resolve));
  if ("error" in reply) return sendError(400, reply.error);
  try {
    await ledger.append(customer, reply.receipt);
  } catch (error) {
    console.error(error);
    return sendError(500, "The copy could not be recorded.");
  }
  // A shared cache would serve one customer's copy to the next.
  response.writeHead(200, { "content-type": "application/wasm", "cache-control": "private, no-store" });
  return response.end(reply.module);
});
await once(server.listen(Number(port), "127.0.0.1"), "listening");
console.log(`http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}/`);
