// Marks the sample with the code of the page's worker, and writes the preview that the page shows while it loads.
import { createPrivateKey } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { drawFunction, drawOverview, markModule } from "../page/worker/marking.ts";
import { init } from "../pkg/index.js";

/** The widths of the overview's pictures for a phone, a tablet and a desktop, in CSS pixels. */
const OVERVIEW_WIDTHS = [320, 700, 1072];
/** The defaults of the form in index.html. */
const SETTINGS = { message: "acme-042", payload: true, moveData: true, debug: "keep" };

// The key is fixed, so that the build is reproducible. The page never offers this key or its copy for download.
const key = createPrivateKey({ format: "raw-private", asymmetricKeyType: "ed25519", key: Buffer.alloc(32) });

await init();
const job = {
  id: 0,
  fileName: "sample.wasm",
  module: readFileSync(new URL("../../cli/assets/sample-linked.wasm", import.meta.url)),
  options: { ...SETTINGS, key: key.export({ type: "pkcs8", format: "pem" }) },
};
const { marked, readBack } = markModule(job);
const { module, receipt: _receipt, line: _line, ...summary } = marked;
const overviews = OVERVIEW_WIDTHS.map((width) => drawOverview(job, width));
const functionDetail = drawFunction(job, overviews[0].initialFunctionIndex);

const outputDirectory = new URL("../../target/web/preview/", import.meta.url);
mkdirSync(outputDirectory, { recursive: true });
writeFileSync(new URL("sample-marked.wasm", outputDirectory), module);
writeFileSync(
  new URL("preview.json", outputDirectory),
  JSON.stringify({ settings: SETTINGS, summary, readBack, overviews, functionDetail }),
);
