// The Mark section: marks a module, extracts the message again, and shows the mark's evidence and cost.
import type { DebugMode } from "../../pkg/index.js";
import type { CopyListener, DisplayedCopy } from "../copy";
import { createElement, getElement } from "../dom";
import { type FileSlot, readFile } from "../files";
import { escapeInvisible, formatCount, formatQuantity } from "../format";
import { loadPreview, loadSample } from "../sample";
import { type Task, TaskStatus } from "../status";
import type { MarkJob, MarkSettings } from "../worker/marking";
import { createEngineClient } from "../workers";

const getInput = (suffix: string): HTMLInputElement => getElement(`mark-${suffix}`);
const getFileSlot = (suffix: string): FileSlot => getElement(`mark-${suffix}`);

export function initMarkSection(onCopyChange: CopyListener): void {
  const form = getElement<HTMLFormElement>("mark-form");
  const engine = createEngineClient();
  const status = new TaskStatus("mark-status", () => engine.cancel());
  let generatedKey: string | undefined;
  let nextJobId = 0;

  function publishCopy(copy: DisplayedCopy | undefined): void {
    if (copy) renderResult(copy);
    getElement("mark-result").hidden = !copy;
    onCopyChange(copy);
  }

  async function markModule(task: Task): Promise<void> {
    const files = ["module", "key", "debug-file"].map((suffix) => getFileSlot(suffix).file);
    const [moduleFile, keyFile, debugFile] = await task.waitFor(
      Promise.all(files.map((file) => file && readFile(file))),
    );
    const getGeneratedKey = async (): Promise<string> =>
      (generatedKey ??= await engine.call((remote) => remote.generateSecretKey()));
    const [module, key] = await task.waitFor(
      Promise.all([moduleFile ?? loadSample(), keyFile?.bytes ?? getGeneratedKey()]),
    );
    const options = { ...readSettings(), key, debugFile: debugFile?.bytes };
    const job: MarkJob = { id: nextJobId++, fileName: module.name, module: module.bytes, options };
    publishCopy({
      ...(await task.waitFor(engine.call((remote) => remote.markModule(job)))),
      isPreview: false,
      isSample: !moduleFile,
      original: module.bytes,
      job,
      generatedKey: keyFile ? undefined : generatedKey,
      drawOverview: (width) => engine.call((remote) => remote.drawOverview(job, width)),
      drawFunction: (...indices) => engine.call((remote) => remote.drawFunction(job, ...indices)),
      cancelDrawing: () => engine.cancel(),
    });
  }

  /** The engine is requested after the preview, so that the two downloads do not compete for bandwidth. */
  async function showPreviewThenMark(task: Task): Promise<void> {
    const preview = await task.waitFor(loadPreview(readSettings()));
    if (preview) {
      task.hideProgress();
      publishCopy(preview);
    }
    await markModule(task);
  }

  function discardCopy(): void {
    engine.cancel();
    status.clear();
    publishCopy(undefined);
  }

  function startTask(body: (task: Task) => Promise<void>, scrollTarget?: HTMLElement): void {
    discardCopy();
    void status.runTask("Marking, checking and reading back", body, {
      scrollTarget,
      retry: () => form.requestSubmit(),
    });
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    startTask(markModule, getElement("mark-outcome"));
  };
  // Moving data is opt-in for the user's own module.
  getFileSlot("module").oninput = () => (getInput("data").checked = !getFileSlot("module").file);
  // The downloads must always correspond to the values in the form.
  form.oninput = ({ target }) => {
    if ((target as Element).matches(".field input")) discardCopy();
    else if (target === getFileSlot("module")) form.requestSubmit();
    else startTask(markModule);
  };
  startTask(showPreviewThenMark);
}

function readSettings(): MarkSettings {
  const readNumber = ({ value, valueAsNumber }: HTMLInputElement): number | undefined =>
    value ? valueAsNumber : undefined;
  return {
    message: getInput("message").value,
    payload: getInput("payload").checked,
    moveData: getInput("data").checked,
    minEvidence: readNumber(getInput("evidence")),
    maxGrowth: readNumber(getInput("growth")),
    debug: getInput("debug").value as DebugMode,
  };
}

function renderResult({ marked, readBack, original }: DisplayedCopy): void {
  getElement("mark-read").replaceChildren(
    readBack.message === null
      ? "The message is not stored. The key alone cannot read it, but the key and the message together verify:"
      : "Read back from the marked copy, with the key alone:",
    createElement("bdi", {}, escapeInvisible(readBack.message ?? marked.message)),
  );
  const addedBytes = marked.bytes - original.length;
  const size = formatQuantity(marked.bytes, "byte");
  const sizeNote = addedBytes === 0 ? `still ${size} in all` : `${size} to ship`;
  const functionsNote = `of ${formatCount(marked.functions)}, each proved equivalent`;
  getElement("mark-metrics").replaceChildren(
    createMetric("Evidence", formatQuantity(marked.evidence_bits, "bit"), `by chance: ${readBack.odds}`),
    createMetric("Added", formatQuantity(Math.max(addedBytes, 0), "byte"), sizeNote),
    createMetric("Compressed", `+${formatQuantity(marked.estimated_growth_bytes, "byte")}`, "estimated, under Brotli"),
    createMetric("Functions changed", formatCount(marked.changed_functions), functionsNote),
  );
  getElement("mark-notes").replaceChildren(
    ...marked.notes.map((note) => createElement("li", {}, escapeInvisible(note))),
  );
}

function createMetric(label: string, value: string, note: string): HTMLElement {
  const description = createElement("dd", {}, createElement("strong", {}, value), createElement("small", {}, note));
  return createElement("div", {}, createElement("dt", {}, label), description);
}
