export { init, init as default } from "./bindings.js";
export { audit, compare, examine, extract, recognise, trace, verify } from "./detection.js";
export { WasmtintError } from "./errors.js";
export { Marking, Stamper, embed, generateKey, getLedgerTerminator, publicKeyOf } from "./marking.js";
export { takeRun } from "./profile.js";
export type * from "./results.js";
export type * from "./types.js";
