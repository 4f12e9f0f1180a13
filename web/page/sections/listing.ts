// Renders the instructions and the swaps of the function in the See section.
import type { Listing } from "../../pkg/index.js";
import { createElement, getElement } from "../dom";

export function renderListing({ lines, swaps }: Listing): void {
  getElement("see-lines").replaceChildren(...lines.map(createInstructionItem));
  getElement("see-swaps").replaceChildren(
    ...(swaps.length > 0 ? swaps.map(createSwapFigure) : ["None in this function."]),
  );
}

function createInstructionItem(
  { text, web, moved_to, follows_gap }: Listing["lines"][number],
  index: number,
): HTMLElement {
  const item = createElement("li", { className: follows_gap && index > 0 ? "gap" : "" }, text);
  if (moved_to !== null) item.append(createElement("b", {}, `\u2192 ${moved_to}`));
  if (web !== null) {
    item.dataset.web = String(web);
    item.append(createElement("small", {}, `w${web}`));
  }
  return item;
}

function createSwapFigure({ title, first, second, operator }: Listing["swaps"][number]): HTMLElement {
  const createBlock = (className: string, lines: string[]): HTMLElement =>
    createElement("pre", { className }, lines.join("\n"));
  const before = createElement("div", {}, createBlock("first", first), createBlock("second", second));
  const after = createElement("div", {}, createBlock("second", second), createBlock("first", first));
  if (operator) {
    before.append(createBlock("", [operator[0]]));
    after.append(createBlock("", [operator[1]]));
  }
  const arrow = createElement("span", { ariaLabel: "becomes", role: "img" }, "\u2192");
  return createElement("figure", {}, createElement("figcaption", {}, title), before, arrow, after);
}
