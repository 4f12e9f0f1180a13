// Fetches the sample module, and the preview of its marked copy that scripts/write-preview.mjs generated.
import type { CopySummary, ReadBack } from "../pkg/index.js";
import type { PreviewCopy } from "./copy";
import { LOAD_FAILURE_MESSAGE } from "./errors";
import type { LoadedFile } from "./files";
import type { FunctionDetail, MarkSettings, Overview } from "./worker/marking";

const SAMPLE_URL = new URL("../../cli/assets/sample-linked.wasm", import.meta.url);
const MARKED_SAMPLE_URL = new URL("../../target/web/preview/sample-marked.wasm", import.meta.url);
const PREVIEW_URL = new URL("../../target/web/preview/preview.json", import.meta.url);

interface PreviewData {
  settings: MarkSettings;
  summary: CopySummary;
  readBack: ReadBack;
  /** The same overview at several widths. */
  overviews: Overview[];
  functionDetail: FunctionDetail;
}

let cachedSample: LoadedFile | undefined;

async function fetchBytes(url: URL): Promise<Uint8Array> {
  try {
    const response = await fetch(url);
    if (response.ok) return new Uint8Array(await response.arrayBuffer());
  } catch {
    // The browser's own message suggests no remedy.
  }
  throw new Error(LOAD_FAILURE_MESSAGE);
}

export async function loadSample(): Promise<LoadedFile> {
  return (cachedSample ??= { name: "sample.wasm", bytes: await fetchBytes(SAMPLE_URL) });
}

/** Returns the preview if it was marked with `settings`. A browser may restore other settings on a reload. */
export async function loadPreview(settings: MarkSettings): Promise<PreviewCopy | undefined> {
  const [sample, module, json] = await Promise.all([
    loadSample(),
    fetchBytes(MARKED_SAMPLE_URL),
    fetchBytes(PREVIEW_URL),
  ]);
  const data: PreviewData = JSON.parse(new TextDecoder().decode(json));
  if (Object.entries(settings).some(([name, value]) => data.settings[name as keyof MarkSettings] !== value)) return;
  return {
    isPreview: true,
    isSample: true,
    original: sample.bytes,
    marked: { ...data.summary, module },
    readBack: data.readBack,
    drawOverview: async (width) =>
      data.overviews.reduce((best, next) =>
        Math.abs(next.width - width) < Math.abs(best.width - width) ? next : best,
      ),
    drawFunction: async () => data.functionDetail,
    cancelDrawing() {},
  };
}
