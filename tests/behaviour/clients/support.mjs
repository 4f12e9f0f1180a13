// Shared by the clients: a seeded random generator, and access to the corpus packages.
import { createRequire } from "node:module";

export const requireFromCorpus = createRequire(new URL("../../../corpus/package.json", import.meta.url));

/** The URL of a file that its package does not export. */
export const getPackageFileUrl = (path) => new URL(`../../../corpus/node_modules/${path}`, import.meta.url);

const SYLLABLES = ["ka", "ri", "mo", "sel", "tu", "an", "vor", "ex", "li", "dun", "pe", "zo"];

export class Random {
  constructor(seed) {
    this.state = Math.imul(seed + 1, 0x9e3779b9) >>> 0;
  }

  drawBelow(limit) {
    this.state = (Math.imul(this.state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.state / 2 ** 32) * limit);
  }

  drawBetween(low, high) {
    return low + this.drawBelow(high - low + 1);
  }

  choose(items) {
    return items[this.drawBelow(items.length)];
  }

  drawWord() {
    return repeat(this.drawBetween(2, 4), () => this.choose(SYLLABLES)).join("");
  }

  drawColor() {
    return `#${this.drawBelow(1 << 24).toString(16).padStart(6, "0")}`;
  }
}

export function repeat(count, createItem) {
  return Array.from({ length: count }, (_, index) => createItem(index));
}

/** The message of the error that `action` throws. A trap is rethrown. */
export async function getErrorMessage(action) {
  try {
    await action();
  } catch (error) {
    if (error instanceof WebAssembly.RuntimeError) throw error;
    return error.message;
  }
  throw new Error(`expected an error from ${action}`);
}
