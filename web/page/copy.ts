// The marked copy that the Mark section publishes to the other sections.
import type { CopySummary, ReadBack } from "../pkg/index.js";
import type { FunctionDetail, MarkJob, MarkResult, Overview } from "./worker/marking";

interface CopyBase {
  isSample: boolean;
  original: Uint8Array;
  marked: CopySummary & { module: Uint8Array };
  readBack: ReadBack;
  drawOverview(width: number): Promise<Overview>;
  drawFunction(functionIndex: number, subgraphIndex?: number): Promise<FunctionDetail>;
  /** Cancels the pending calls of the two methods above. */
  cancelDrawing(): void;
}

/** The sample as it was marked at build time, with a key that is not secret. Only one function can be drawn. */
export interface PreviewCopy extends CopyBase {
  isPreview: true;
}

/** A copy that was marked in this tab. */
export interface IssuedCopy extends Omit<CopyBase, keyof MarkResult>, MarkResult {
  isPreview: false;
  job: MarkJob;
  /** The secret key, if the page generated it. */
  generatedKey: string | undefined;
}

export type DisplayedCopy = PreviewCopy | IssuedCopy;

/** Called with each new copy, and with `undefined` when the current copy is discarded. */
export type CopyListener<Copy = DisplayedCopy> = (copy: Copy | undefined) => void;
