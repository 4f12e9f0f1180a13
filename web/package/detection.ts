// Examines suspects and audits cases. Every function tags its files with roles and delegates to `examine`.
import { rejectUnknownOptions, requireBytes, requireString, requireTextFile } from "./arguments.js";
import { callWasm, callWasmJson, getBindings, withHandle } from "./bindings.js";
import type { Audit, Compared, Finding, ReportMetadata, FileRole } from "./results.js";
import type { AuditOptions, Bytes, ReadingOptions, ExamineResult, FileOption, NamedFile } from "./types.js";
import type { ReportOption, TextFile, TraceOptions, Traced, VerifyOptions, WithReport } from "./types.js";
import type { FileSet } from "./wasm/engine.js";

/** For each option that is a file: its role, and its default name in results and reports. */
const FILE_OPTIONS: Record<FileOption, { role: FileRole; defaultName: string; isBinary?: true }> = {
  suspect: { role: "suspect", defaultName: "suspect.wasm", isBinary: true },
  original: { role: "original", defaultName: "original.wasm", isBinary: true },
  key: { role: "secret-key", defaultName: "owner.key" },
  publicKey: { role: "public-key", defaultName: "owner.key.pub" },
  receipt: { role: "receipt", defaultName: "receipt.json" },
  ledger: { role: "ledger", defaultName: "ledger.jsonl" },
  case: { role: "case", defaultName: "case.zip", isBinary: true },
  seal: { role: "seal", defaultName: "ledger.seal" },
  leafList: { role: "leaf-list", defaultName: "ledger.seal.leaves" },
  token: { role: "token", defaultName: "ledger.seal.tsr" },
  tsaRoot: { role: "roots", defaultName: "tsa-root.pem" },
};

function callWithFiles<Result>(files: NamedFile[], call: (fileSet: FileSet) => string): Result {
  return withHandle(getBindings().FileSet.new(), (fileSet) => {
    for (const { role, name, bytes } of files) {
      callWasm(() => fileSet.add_file(role, requireString(name, "name"), requireTextFile(bytes, name)));
    }
    return callWasmJson(() => call(fileSet));
  });
}

/** Infers the role of each file from its contents. An original is identified by its hash in a receipt among `files`. */
export function recognise(files: TextFile[]): FileRole[] {
  return callWithFiles(
    files.map((bytes, index) => ({ role: "suspect", name: `files[${index}]`, bytes })),
    (fileSet) => fileSet.infer_roles(),
  );
}

/** Runs the task that the roles of `files` imply, on the first case or suspect among them. */
export function examine(files: NamedFile[], options: { message?: string; report?: ReportOption } = {}): ExamineResult {
  const { message, report } = options;
  const { owner = null, examiner = null, reference = null, foundAt = null, time = new Date() } = Object(report);
  const metadata: ReportMetadata = { owner, examiner, reference, found_at: foundAt, examined_at: time.toISOString() };
  const expectedMessage = message === undefined ? undefined : requireString(message, "message");
  const metadataJson = report ? JSON.stringify(metadata) : undefined;
  return callWithFiles(files, (fileSet) => fileSet.examine(expectedMessage, metadataJson));
}

/** Examines the files in `options`, which must include the `required` ones and may include the `optional` ones. */
function examineOptions<Result>(
  options: object,
  required: FileOption[],
  optional: FileOption[],
  message?: string,
): Result {
  const { report, ...fileOptions } = options as Record<string, TextFile | TextFile[]> & { report?: ReportOption };
  const allowed: string[] = [...required, ...optional];
  rejectUnknownOptions(Object.keys(fileOptions).filter((option) => !allowed.includes(option)));
  const files = [...required, ...optional.filter((option) => fileOptions[option] != null)].flatMap((option) => {
    const { role, defaultName, isBinary } = FILE_OPTIONS[option];
    const name = Object(report)[option] ?? defaultName;
    const requireContents = isBinary ? requireBytes : requireTextFile;
    return [fileOptions[option]].flat().map((file) => ({ role, name, bytes: requireContents(file as Bytes, option) }));
  });
  return examine(files, { message, report }) as Result;
}

/** Tests `suspect` for one mark. The suspect may be in any format that the command line reads. */
export function verify(suspect: Bytes, options: VerifyOptions): WithReport<Finding> {
  if (options && "receipt" in options) {
    if (options.publicKey == null) {
      throw new TypeError("publicKey is missing. Anyone can issue a receipt, so pass the expected issuer's key");
    }
    const receipt = options.receipt?.constructor === Object ? JSON.stringify(options.receipt) : options.receipt;
    return examineOptions({ ...options, suspect, receipt }, ["suspect", "receipt", "publicKey"], ["original"]);
  }
  if (options?.key == null || options.message == null) {
    throw new TypeError("options specifies no mark. Pass { key, message } or { receipt, publicKey }");
  }
  const { message, ...fileOptions } = options;
  return examineOptions({ ...fileOptions, suspect }, ["suspect", "key"], ["original"], message);
}

/** Tests `suspect` for any message mark of a secret key, and decodes the message. */
export function extract(suspect: Bytes, options: ReadingOptions & { key: TextFile }): WithReport<Finding> {
  return examineOptions({ ...options, suspect }, ["suspect", "key"], ["original"]);
}

/** Identifies the recipients in a ledger whose marks `suspect` contains. */
export function trace(suspect: Bytes, options: TraceOptions): WithReport<Traced> {
  const optional: FileOption[] = ["original", "seal", "leafList", "token", "tsaRoot"];
  return examineOptions({ ...options, suspect }, ["suspect", "ledger", "publicKey"], optional);
}

/** Measures how much of the code of `original` occurs in `suspect`. It needs no key. */
export function compare(original: Bytes, suspect: Bytes, options?: { report?: ReportOption }): WithReport<Compared> {
  return examineOptions({ ...options, original, suspect }, ["original", "suspect"], []);
}

/** Recomputes every claim of a case. Throws if a claim does not hold. */
export function audit(caseArchive: Bytes, options: AuditOptions): WithReport<Audit> {
  return examineOptions({ ...options, case: caseArchive }, ["case", "publicKey"], ["tsaRoot"]);
}
