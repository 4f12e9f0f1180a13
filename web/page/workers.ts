// Remote procedure calls to the page's workers, with cancellation.
import { type Remote, wrap } from "comlink";
import { FATAL_ERROR_NAME, LOAD_FAILURE_MESSAGE } from "./errors";
import type { EngineOperations } from "./worker/engine";
import type { PlayerOperations } from "./worker/player";

/** The error of a canceled call. */
export class CanceledError extends Error {}

/** Runs operations in a worker, which is started by the first call and restarted after a cancellation. */
export class WorkerClient<Operations> {
  readonly #spawnWorker: () => Worker;
  readonly #pendingRejects = new Set<(error: Error) => void>();
  #connection: { worker: Worker; remote: Remote<Operations> } | undefined;

  constructor(spawnWorker: () => Worker) {
    this.#spawnWorker = spawnWorker;
  }

  async call<Result>(operation: (remote: Remote<Operations>) => Promise<Result>): Promise<Result> {
    const { remote } = (this.#connection ??= this.#connect());
    const { promise: termination, reject } = Promise.withResolvers<never>();
    this.#pendingRejects.add(reject);
    try {
      return await Promise.race([operation(remote), termination]);
    } catch (error) {
      if (error instanceof Error && error.name === FATAL_ERROR_NAME) this.#terminate(error);
      throw error;
    } finally {
      this.#pendingRejects.delete(reject);
    }
  }

  /** Cancels the pending calls, if there are any. */
  cancel(): void {
    if (this.#pendingRejects.size > 0) this.#terminate(new CanceledError());
  }

  #terminate(error: Error): void {
    this.#connection?.worker.terminate();
    this.#connection = undefined;
    this.#pendingRejects.forEach((reject) => reject(error));
    this.#pendingRejects.clear();
  }

  #connect(): { worker: Worker; remote: Remote<Operations> } {
    const worker = this.#spawnWorker();
    worker.onerror = () => this.#terminate(new Error(LOAD_FAILURE_MESSAGE));
    return { worker, remote: wrap<Operations>(worker) };
  }
}

/** Creates a client of a worker that runs the npm package. */
export function createEngineClient(): WorkerClient<EngineOperations> {
  return new WorkerClient(() => new Worker(new URL("./worker/engine.ts", import.meta.url), { type: "module" }));
}

/** Creates a client of a worker that executes the sample module. */
export function createPlayerClient(): WorkerClient<PlayerOperations> {
  return new WorkerClient(() => new Worker(new URL("./worker/player.ts", import.meta.url), { type: "module" }));
}
