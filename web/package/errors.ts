import type { Action, Remedy } from "./results.js";

type ActionValue<Tag> = Extract<Action, { kind: Tag }> extends { value: infer Value } ? Value : undefined;

/** For each action that a front end has a control for, a function that formats the action as an instruction. */
export type ActionFormatters = { [Tag in Exclude<Action["kind"], "all">]?: (value: ActionValue<Tag>) => string };

/** Formats each remedy as a sentence. Omits a remedy if `formatters` lacks one of its actions. */
export function formatRemedies(remedies: Remedy[], formatters: ActionFormatters): string[] {
  const formatAction = (action: Action): (string | undefined)[] =>
    action.kind === "all"
      ? action.value.flatMap(formatAction)
      : [formatters[action.kind]?.(("value" in action ? action.value : undefined) as never)];
  return remedies
    .map(({ aim, action }) => ({ aim, instructions: formatAction(action) }))
    .filter(({ instructions }) => instructions.every(Boolean))
    .map(({ aim, instructions }) => `To ${aim}, ${instructions.join(" and ")}`);
}

const OPTION_FORMATTERS: ActionFormatters = {
  "no-payload": () => "set payload: false",
  "min-evidence": (bits) => `set minEvidence: ${bits}`,
  "max-growth": (percent) => `set maxGrowth: ${percent}`,
  debug: (mode) => `set debug: "${mode}"`,
  "debug-file": () => "pass it as debugFile",
  "without-carrier": (carrier) => `remove "${carrier}" from carriers`,
  "move-data": () => "set moveData: true",
  "keep-data": () => "omit moveData",
  original: () => "pass it as original",
  "public-key": () => "add it to publicKey",
  "tsa-root": () => "pass it as tsaRoot",
  keygen: () => "call generateKey()",
  stamp: () => "issue copies with a Stamper",
  trace: () => "call trace()",
};

/** An error of the core library. Its message is the `reason`, followed by the `remedies` as options of this package. */
export class WasmtintError extends Error {
  readonly reason: string;
  readonly remedies: Remedy[];

  constructor(reason: string, remedies: Remedy[]) {
    super([reason, ...formatRemedies(remedies, OPTION_FORMATTERS)].join(". "));
    this.reason = reason;
    this.remedies = remedies;
  }
}
