// Writes pkg/results.d.ts: the TypeScript declarations that ts-rs derives from the Rust result types.
import { readFileSync, writeFileSync } from "node:fs";
import { generate_declarations, initSync } from "../../target/web/declarations/declarations.js";

initSync({ module: readFileSync(new URL("../../target/web/declarations/declarations_bg.wasm", import.meta.url)) });
writeFileSync(new URL("../pkg/results.d.ts", import.meta.url), generate_declarations());
