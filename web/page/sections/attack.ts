// The Attack section: the evidence that remains of the mark, and of a classic QP mark, after each transformation.
import type { Finding } from "../../pkg/index.js";
import type { CopyListener, IssuedCopy } from "../copy";
import { createElement, getElement, scrollIntoViewIfNeeded } from "../dom";
import { formatCount, formatQuantity, formatSentence } from "../format";
import { type Task, TaskStatus } from "../status";
import type { Attack } from "../worker/attacks";
import { CanceledError, createEngineClient } from "../workers";

const ATTACK_LABELS: Record<Attack, [title: string, description: string]> = {
  none: ["None", "The copy as it was issued"],
  strip: ["Strip", "Removes every custom section"],
  walrus: ["Rewrite with walrus", "As wasm-bindgen does"],
  "renumber-locals": ["Renumber the locals", "A random permutation of the indices"],
  "shuffle-functions": ["Shuffle the functions", "A random permutation of the order"],
  "drop-functions": ["Drop half the functions", "Simulates a partial copy"],
  "wasm-mutate": ["wasm-mutate", "1,000 random rewrites"],
  "wasm-opt": ["wasm-opt -O3", "Binaryen's optimizer, which reallocates locals"],
  "marked-again": ["Marked again with another key", "wasmtint overwrites every site in the code"],
};

interface AttackRow {
  attack: Attack;
  title: string;
  evidenceCell: HTMLElement;
  qpCell: HTMLElement;
}

type Evidence = Pick<Finding, "evidence_bits" | "carriers"> & Partial<Pick<Finding, "verdict">>;

/** `onAttacked` receives the output of each attack. */
export function initAttackSection(onAttacked: (attack: Attack, module: Uint8Array) => void): CopyListener<IssuedCopy> {
  const engine = createEngineClient();
  const status = new TaskStatus("attack-status", () => engine.cancel());
  let currentCopy: IssuedCopy | undefined;
  /** The running row, followed by the waiting rows. */
  let currentQueue = new Set<AttackRow>();

  const rows: AttackRow[] = Object.entries(ATTACK_LABELS).map(([attack, [title, description]]) => {
    const row = { attack: attack as Attack, title, evidenceCell: createElement("td"), qpCell: createElement("td") };
    const onclick = (): void => enqueueRows([row]);
    const runButton = createElement("button", { type: "button", ariaLabel: `Run: ${title}`, onclick }, "Run");
    const heading = createElement("th", { scope: "row" }, title, createElement("small", {}, description));
    getElement("attack-rows").append(
      createElement("tr", { id: attack }, heading, row.evidenceCell, row.qpCell, createElement("td", {}, runButton)),
    );
    return row;
  });

  function enqueueRows(selectedRows: AttackRow[]): void {
    const copy = currentCopy;
    if (!copy) return;
    const wasIdle = currentQueue.size === 0;
    for (const row of selectedRows.filter((row) => !currentQueue.has(row))) {
      currentQueue.add(row);
      for (const cell of [row.evidenceCell, row.qpCell]) setCellText(cell, "Waiting\u2026");
    }
    if (selectedRows[0]) scrollIntoViewIfNeeded(selectedRows[0].evidenceCell.parentElement as HTMLElement);
    if (wasIdle) void status.runTask("Starting", (task) => drainQueue(task, copy, currentQueue));
  }

  async function drainQueue(task: Task, copy: IssuedCopy, queue: Set<AttackRow>): Promise<void> {
    const { job, marked } = copy;
    try {
      // A Set iterator also visits the rows that are added during the loop.
      for (const row of queue) {
        task.setLabel(row.title);
        await fillCell(row.evidenceCell, async () => {
          const { module, finding, isExtracted } = await task.waitFor(
            engine.call((remote) => remote.attackMark(row.attack, marked.module, job.options)),
          );
          onAttacked(row.attack, module);
          return createEvidenceGauge(copy, finding, isExtracted);
        });
        await fillCell(row.qpCell, async () =>
          createQpGauge(await task.waitFor(engine.call((remote) => remote.attackQpMark(row.attack, job)))),
        );
        queue.delete(row);
      }
    } finally {
      const cells = queue === currentQueue ? [...queue].flatMap((row) => [row.evidenceCell, row.qpCell]) : [];
      for (const cell of cells.filter((cell) => !cell.querySelector(".gauge"))) setCellText(cell, "Stopped.");
      queue.clear();
    }
  }

  function setCopy(copy: IssuedCopy | undefined): void {
    currentCopy = copy;
    currentQueue = new Set();
    engine.cancel();
    status.clear();
    for (const button of getElement("attack").querySelectorAll("button")) button.disabled = !copy;
    for (const { attack, evidenceCell, qpCell } of rows) {
      const evidence = attack === "none" ? copy?.marked : undefined;
      evidenceCell.replaceChildren(copy ? createEvidenceGauge(copy, evidence, copy.readBack.message !== null) : "");
      qpCell.replaceChildren(createQpGauge());
    }
  }

  getElement("attack-all").onclick = () => enqueueRows(rows);
  setCopy(undefined);
  return setCopy;
}

function setCellText(cell: HTMLElement, text: string): void {
  cell.replaceChildren(createElement("small", {}, text));
}

/** Shows the result of `measure` in `cell`. A failure is reported in the cell, and does not abort the queue. */
async function fillCell(cell: HTMLElement, measure: () => Promise<HTMLElement>): Promise<void> {
  setCellText(cell, "Running\u2026");
  cell.append(createElement("progress", { ariaLabel: "Running" }));
  try {
    cell.replaceChildren(await measure());
  } catch (error) {
    if (error instanceof CanceledError) throw error;
    setCellText(cell, `Skipped. ${formatSentence(error)}`);
  }
}

/** Without `evidence`, the gauge is empty. */
function createEvidenceGauge(
  { marked, readBack }: IssuedCopy,
  evidence?: Evidence,
  isExtracted?: boolean,
): HTMLElement {
  const thresholdBits = readBack.found_bits;
  const toFraction = (bits: number): number => Math.sqrt(bits / Math.max(marked.evidence_bits, 4 * thresholdBits));
  if (!evidence) return createGauge("", 0, toFraction(thresholdBits), createElement("span"));
  const isFound = evidence.verdict !== "not-found";
  const outcome = createElement("small", {}, !isFound ? "not found" : isExtracted ? "found and extracted" : "found");
  const label = createElement("span", {}, formatQuantity(evidence.evidence_bits, "bit"), outcome);
  if (marked.carriers.data?.evidence_bits) {
    const { data, ...codeCarriers } = evidence.carriers;
    const codeBits = Object.values(codeCarriers).reduce((sum, carrier) => sum + carrier.evidence_bits, 0);
    label.append(
      createElement("small", {}, `code ${formatCount(codeBits)}, data ${formatCount(data?.evidence_bits ?? 0)}`),
    );
  }
  return createGauge(isFound ? "" : "not-found", toFraction(evidence.evidence_bits), toFraction(thresholdBits), label);
}

/** Without `correctFraction`, the gauge is empty. */
function createQpGauge(correctFraction?: number): HTMLElement {
  if (correctFraction === undefined) return createGauge("qp", 0, 0.5);
  return createGauge("qp", correctFraction, 0.5, createElement("span", {}, `${Math.round(100 * correctFraction)}%`));
}

/** `value` and `threshold` are fractions of the gauge's width. */
function createGauge(className: string, value: number, threshold: number, label?: HTMLElement): HTMLElement {
  const track = createElement("div", { className: "track" });
  track.style.setProperty("--value", `${100 * Math.min(value, 1)}%`);
  track.style.setProperty("--threshold", `${100 * threshold}%`);
  return createElement("div", { className: `gauge ${className}` }, track, label ?? "");
}
