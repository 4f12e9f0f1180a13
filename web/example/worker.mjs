// A worker thread of server.mjs. It analyzes the module once, and issues a copy for each customer ID that it receives.
import { parentPort, workerData } from "node:worker_threads";
import { Stamper, WasmtintError, init } from "wasmtint";

await init();
const stamper = new Stamper(workerData.module, workerData.options);

parentPort?.on("message", (/** @type {string} */ customer) => {
  try {
    const { module, receipt } = stamper.issue(customer);
    parentPort?.postMessage({ module, receipt }, [module.buffer]);
  } catch (error) {
    if (!(error instanceof WasmtintError)) throw error;
    parentPort?.postMessage({ error: error.message });
  }
});
parentPort?.postMessage("ready");
