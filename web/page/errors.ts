// Error messages in terms of the page's controls. The quoted names are the labels in index.html.
import { type ActionFormatters, formatRemedies } from "../pkg/errors.js";
import type { Remedy, WasmtintError } from "../pkg/index.js";

/** The `name` of an error after which a worker must be restarted. */
export const FATAL_ERROR_NAME = "FatalError";
export const LOAD_FAILURE_MESSAGE = "a file of this page failed to load. Check your connection, and try again";

const CONTROL_FORMATTERS: ActionFormatters = {
  "no-payload": () => "uncheck \u201cStore the message\u201d",
  "min-evidence": (bits) => `set \u201cMinimum evidence\u201d under \u201cMore options\u201d to ${bits}`,
  "max-growth": (percent) => `set \u201cMaximum growth\u201d under \u201cMore options\u201d to ${percent}`,
  debug: (mode) => `set \u201cDebug information\u201d under \u201cMore options\u201d to \u201c${mode}\u201d`,
  "debug-file": () => "choose it as \u201cDebug file\u201d under \u201cMore options\u201d",
  "move-data": () => "check \u201cMark the data too\u201d",
  "keep-data": () => "uncheck \u201cMark the data too\u201d",
  original: () => "add the original, and set its role to \u201cOriginal\u201d",
  "public-key": () => "add that public key to the files",
  "tsa-root": () => "add the authority's root certificate to the files",
  trace: () => "add the ledger or the receipt to the files",
};

/** Formats each remedy that the page has a control for as a sentence. */
export function formatPageRemedies(remedies: Remedy[]): string[] {
  return formatRemedies(remedies, CONTROL_FORMATTERS);
}

export function formatPageError({ reason, remedies }: WasmtintError): string {
  return [reason, ...formatPageRemedies(remedies)].join(". ");
}

export function createFatalError(message: string, cause?: unknown): Error {
  return Object.assign(new Error(message, { cause }), { name: FATAL_ERROR_NAME });
}
