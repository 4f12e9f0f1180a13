// The See section: the evidence map, one function before and after marking, and the memory layout.
// The pictures are inserted as markup. The core library escapes all text in them.
import type { FunctionView } from "../../pkg/index.js";
import type { CopyListener, DisplayedCopy } from "../copy";
import { createElement, getElement } from "../dom";
import { escapeInvisible, formatCount, formatQuantity } from "../format";
import { type Task, TaskStatus } from "../status";
import { initWebHighlighting } from "./highlight";
import { renderListing } from "./listing";

/** A narrower map has no room for its legend, so it is drawn at this width and scaled down. */
const MIN_MAP_WIDTH = 320;

export function initSeeSection(): CopyListener {
  const resultPanel = getElement("see-result");
  const evidenceMap = getElement("see-map");
  const functionSelect = getElement<HTMLSelectElement>("see-function");
  const functionPanel = getElement("see-view");
  const [previousButton, nextButton] = [getElement("see-previous"), getElement("see-next")];
  let currentCopy: DisplayedCopy | undefined;
  let currentView: FunctionView | undefined;
  const cancelDrawing = (): void => currentCopy?.cancelDrawing();
  const overviewStatus = new TaskStatus("see-status", cancelDrawing);
  const functionStatus = new TaskStatus("see-function-status", cancelDrawing);

  async function drawOverview(task: Task, copy: DisplayedCopy): Promise<void> {
    const width = Math.max(getElement("see-status").clientWidth, MIN_MAP_WIDTH);
    const overview = await task.waitFor(copy.drawOverview(width));
    evidenceMap.innerHTML = overview.evidenceMap;
    getElement("see-memory-picture").innerHTML = overview.memory?.picture ?? "";
    getElement("see-memory-caption").textContent = overview.memory?.caption ?? "";
    getElement("see-memory").hidden = !overview.memory;
    const options = overview.functions.map(
      ({ position, label, sites }) =>
        new Option(`${escapeInvisible(label)}: ${formatQuantity(sites, "site")}`, String(position)),
    );
    functionSelect.replaceChildren(...options);
    functionSelect.disabled = evidenceMap.inert = copy.isPreview;
    resultPanel.hidden = false;
    if (overview.initialFunctionIndex !== undefined) selectFunction(overview.initialFunctionIndex);
  }

  async function drawFunction(
    task: Task,
    copy: DisplayedCopy,
    functionIndex: number,
    subgraphIndex?: number,
  ): Promise<void> {
    const { view, listing } = await task.waitFor(copy.drawFunction(functionIndex, subgraphIndex));
    currentView = view;
    if (functionSelect.value !== String(functionIndex)) {
      functionSelect.add(new Option(escapeInvisible(view.label), String(functionIndex), true, true));
    }
    // Unlike `disabled`, this attribute keeps the keyboard focus on the button.
    previousButton.ariaDisabled = String(copy.isPreview || view.part === 0);
    nextButton.ariaDisabled = String(copy.isPreview || view.part + 1 === view.parts);
    functionPanel.className = "";
    functionPanel.hidden = false;
    renderFunctionView(view);
    renderListing(listing);
  }

  function selectFunction(functionIndex: number, subgraphIndex?: number): void {
    const copy = currentCopy;
    if (!copy) return;
    // The previous function's pictures must not appear under the new function's name.
    currentView = undefined;
    functionPanel.classList.add("stale");
    getElement("see-subgraph").textContent = "";
    functionSelect.value = String(functionIndex);
    for (const bar of evidenceMap.querySelectorAll<SVGElement>("[data-function]")) {
      bar.classList.toggle("current", bar.dataset.function === String(functionIndex));
    }
    const retry = (): void => selectFunction(functionIndex, subgraphIndex);
    void functionStatus
      .runTask("Drawing the function", (task) => drawFunction(task, copy, functionIndex, subgraphIndex), { retry })
      .then(() => (functionPanel.hidden ||= !currentView && !functionStatus.isBusy));
  }

  function stepSubgraph(button: HTMLElement, delta: number): void {
    if (currentView && button.ariaDisabled !== "true") selectFunction(currentView.position, currentView.part + delta);
  }

  function setCopy(copy: DisplayedCopy | undefined): void {
    // The preview stays in place until its replacement is drawn, so that the layout does not shift.
    if (!copy || !currentCopy?.isPreview) resultPanel.hidden = functionPanel.hidden = true;
    currentCopy = copy;
    overviewStatus.clear();
    functionStatus.clear();
    getElement("see-waiting").hidden = Boolean(copy);
    const retry = (): void => setCopy(copy);
    if (copy) void overviewStatus.runTask("Drawing the map", (task) => drawOverview(task, copy), { retry });
  }

  functionSelect.onchange = () => selectFunction(Number(functionSelect.value));
  previousButton.onclick = () => stepSubgraph(previousButton, -1);
  nextButton.onclick = () => stepSubgraph(nextButton, 1);
  evidenceMap.onclick = ({ target }) => {
    const functionIndex = (target as Element).closest<SVGElement>("[data-function]")?.dataset.function;
    if (functionIndex !== undefined) selectFunction(Number(functionIndex));
  };
  initWebHighlighting(functionPanel, getElement("see-lines"));
  return setCopy;
}

function renderFunctionView({ part, parts, summary, steps }: FunctionView): void {
  getElement("see-subgraph").textContent = `Subgraph ${formatCount(part + 1)} of ${formatCount(parts)}`;
  getElement("see-summary").textContent = summary;
  const figures = steps.map(({ title, caption, graph, ranges }, stepIndex) => {
    const figure = createElement("figure", { innerHTML: graph + ranges });
    figure.prepend(createElement("figcaption", {}, createElement("b", {}, `${stepIndex + 1}. ${title}`), caption));
    return figure;
  });
  getElement("see-steps").replaceChildren(...figures);
  // Only the last graph is in the tab order, since all three contain the same webs.
  for (const web of figures.at(-1)?.querySelectorAll<SVGElement>("svg:first-of-type [data-web]") ?? []) {
    web.tabIndex = 0;
  }
}
