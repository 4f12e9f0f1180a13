// Examines the files of the Verify section, and converts each result to a view model.
import { WasmtintError, examine } from "../../pkg/index.js";
import type { Check, ExamineResult, NamedFile, Outcome, Summary } from "../../pkg/index.js";
import { formatPageError, formatPageRemedies } from "../errors";

/** The displayed result for one suspect or case. */
export interface ResultView extends Pick<Summary, "headline" | "rows" | "notes"> {
  outcome: Outcome | "compared";
  dateWarning?: string | null;
  checks?: Check[];
  report?: { fileName: string; html: string };
  /** The receipts that the command in the report needs, and that the user did not supply as separate files. */
  receipts?: [fileName: string, json: string][];
}

/** Examines each suspect and case among `files`, together with all the other files. */
export function examineFiles(files: NamedFile[], message: string): ResultView[] {
  const targets = files.filter(({ role }) => role === "suspect" || role === "case");
  const sharedFiles = files.filter((file) => !targets.includes(file));
  const examineTarget = (...target: NamedFile[]): ResultView =>
    buildResultView(examine([...target, ...sharedFiles], { message: message || undefined, report: true }));
  if (targets.length < 2) return [examineTarget(...targets)];
  const results = targets.map((target) => {
    try {
      return examineTarget(target);
    } catch (error) {
      if (error instanceof WasmtintError) return error;
      throw error;
    }
  });
  // If every target fails with the same error, the cause is one of the shared files.
  const [first] = results;
  if (first instanceof Error && results.every((other) => other instanceof Error && other.message === first.message)) {
    throw first;
  }
  return results.map((result, index) => {
    if (!(result instanceof WasmtintError)) return result;
    const headline = `No verdict on ${targets[index]?.name}`;
    return { outcome: "incomplete", headline, rows: [], notes: [formatPageError(result)] };
  });
}

function buildResultView(result: ExamineResult): ResultView {
  const details = result.with_report as NonNullable<ExamineResult["with_report"]>;
  const report = { fileName: details.name, html: result.report ?? "" };
  const common = { checks: details.checks, dateWarning: details.date_warning, report };
  if ("facts" in result) {
    return {
      ...common,
      outcome: result.verdict,
      headline: result.headline,
      rows: result.facts.flat().map(({ label, name, text }) => ({ label, text: `${name ?? ""}${text}` })),
      notes: [...result.notes, ...formatPageRemedies(result.remedies)],
    };
  }
  const { headline, rows, notes, remedies } = details.summary as Summary;
  return {
    ...common,
    outcome: "outcome" in result ? result.outcome : "compared",
    headline,
    rows,
    notes: [...notes, ...formatPageRemedies(remedies)],
    receipts: "matches" in result ? details.receipts : [],
  };
}
