// The worker's side of the remote procedure calls: lazy initialization and error translation.
import { expose } from "comlink";
import { WasmtintError } from "../../pkg/errors.js";
import { LOAD_FAILURE_MESSAGE, createFatalError, formatPageError } from "../errors";

/** Awaits the download of a script or module, and replaces the browser-specific error if it fails. */
export function awaitDownload<Value>(download: Promise<Value>): Promise<Value> {
  // The error is fatal because a worker caches a failed import, so only a new worker can retry it.
  return download.catch((error) => Promise.reject(createFatalError(LOAD_FAILURE_MESSAGE, error)));
}

function translateError(error: unknown): Error {
  if (error instanceof WasmtintError) return new Error(formatPageError(error));
  const isTrap = error instanceof WebAssembly.RuntimeError || error instanceof RangeError;
  if (error instanceof Error && !isTrap) return error;
  return createFatalError("the engine aborted. The file may exceed the browser's memory limit. Use the command line");
}

/** Exposes `operations` to the page. Each call first awaits `initialize`. */
export function exposeOperations(
  operations: Record<string, (...parameters: never[]) => unknown>,
  initialize: () => Promise<void>,
): void {
  const wrappedOperations = Object.entries(operations).map(([name, operation]) => [
    name,
    (...parameters: never[]) =>
      awaitDownload(initialize())
        .then(() => operation(...parameters))
        .catch((error) => Promise.reject(translateError(error))),
  ]);
  expose(Object.fromEntries(wrappedOperations));
}
