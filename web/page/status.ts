// The progress indicator and the error message of a cancelable task.
import { createElement, getElement, scrollIntoViewIfNeeded } from "./dom";
import { formatSentence } from "./format";
import { CanceledError } from "./workers";

/** A shorter task shows no progress bar, which would only flicker. */
const PROGRESS_DELAY_MILLISECONDS = 150;

export interface Task {
  setLabel(label: string): void;
  /** Removes the progress indicator for the rest of the task. */
  hideProgress(): void;
  /** Awaits `promise`, and throws a `CanceledError` if the task was canceled or superseded meanwhile. */
  waitFor<Value>(promise: Promise<Value>): Promise<Value>;
}

interface TaskOptions {
  /** The element to scroll into view while the task runs and when it ends. */
  scrollTarget?: HTMLElement;
  /** The handler of a "Try again" button, which is shown after a failure. */
  retry?: () => void;
}

/** Runs one task at a time, and shows its progress or its error. */
export class TaskStatus {
  readonly #container: HTMLElement;
  readonly #cancelCalls: () => void;
  #currentTask: Task | undefined;

  /** `cancelCalls` cancels the worker calls that the task awaits. */
  constructor(containerId: string, cancelCalls: () => void) {
    this.#container = getElement(containerId);
    this.#container.role = "status";
    this.#cancelCalls = cancelCalls;
  }

  get isBusy(): boolean {
    return this.#currentTask !== undefined;
  }

  /** Abandons the current task, and removes its progress or error. */
  clear(): void {
    this.#currentTask = undefined;
    this.#container.replaceChildren();
    this.#container.ariaBusy = "false";
  }

  async runTask(label: string, body: (task: Task) => Promise<void>, options: TaskOptions = {}): Promise<void> {
    const { scrollTarget, retry } = options;
    const labelText = createElement("span");
    const elapsedText = createElement("span", { ariaHidden: "true" });
    const progressBar = createElement("progress");
    const stopButton = createElement("button", { type: "button" }, "Stop");
    stopButton.onclick = () => {
      stopButton.disabled = true;
      this.#cancelCalls();
    };
    const indicator = createElement("div", { className: "busy", hidden: true });
    indicator.append(createElement("span", {}, labelText, elapsedText), progressBar, stopButton);
    const task: Task = {
      setLabel: (label) => void (labelText.textContent = progressBar.ariaLabel = `${label}\u2026`),
      hideProgress: () => indicator.remove(),
      waitFor: async (promise) => {
        const value = await promise;
        if (this.#currentTask !== task || stopButton.disabled) throw new CanceledError();
        return value;
      },
    };
    this.#currentTask = task;
    this.#container.replaceChildren(indicator);
    this.#container.ariaBusy = "true";
    task.setLabel(label);
    const startTime = performance.now();
    const timer = setInterval(() => {
      const seconds = Math.floor((performance.now() - startTime) / 1000);
      elapsedText.textContent = seconds > 0 ? ` ${seconds} s` : "";
      if (!indicator.hidden) return;
      indicator.hidden = false;
      if (scrollTarget && this.#currentTask === task) scrollIntoViewIfNeeded(scrollTarget);
    }, PROGRESS_DELAY_MILLISECONDS);

    const failureElements: HTMLElement[] = [];
    try {
      await body(task);
    } catch (error) {
      failureElements.push(
        error instanceof CanceledError
          ? createElement("p", { className: "hint" }, "Stopped.")
          : createElement("p", { className: "error", role: "alert" }, formatSentence(error)),
      );
      if (retry) failureElements.push(createElement("button", { type: "button", onclick: retry }, "Try again"));
    }
    clearInterval(timer);
    if (this.#currentTask !== task) return;
    this.clear();
    this.#container.append(...failureElements);
    if (scrollTarget) scrollIntoViewIfNeeded(scrollTarget);
  }
}
