// The types of arguments, and of results that only this package returns. web/build generates results.d.ts from Rust.
import type { Audit, Carrier, Check, Compared, CopySummary, DebugMode, Finding, Match } from "./results.js";
import type { FileRole, Summary, Trace } from "./results.js";

/** The contents of a binary file. */
export type Bytes = Uint8Array | ArrayBuffer;

/** The contents of a key file, a receipt or a ledger. */
export type TextFile = string | Bytes;

/** The source of the package's .wasm file, if it is not located next to its script. */
export type Source = URL | string | Response | Bytes | WebAssembly.Module;

/** Both keys as PEM text, in the format of `wasmtint keygen`. */
export interface KeyPair {
  secretKey: string;
  publicKey: string;
}

export interface MarkingOptions {
  /** The secret key. */
  key: TextFile;
  /** The release label in a copy mark's receipt. The default is a prefix of the module's hash. */
  release?: string;
  /** The current ledger. A module that contains one of its marks is rejected, and a recorded copy keeps its receipt. */
  ledger?: TextFile;
  /** Also marks the order of the data objects. The module must be linked with `--emit-relocs`. */
  moveData?: boolean;
  carriers?: Carrier[];
  /** The minimum evidence of the mark, in bits. */
  minEvidence?: number;
  /** With `false`, a message mark is stronger, and can be verified but not extracted. */
  payload?: boolean;
  /** The maximum growth of the compressed size, in percent. */
  maxGrowth?: number;
  /** Which debug information must remain valid. */
  debug?: DebugMode;
  /** The file that contains the module's DWARF, if it is external. */
  debugFile?: Bytes;
}

/** `message` selects a message mark, and `to` a copy mark. Each is any text of up to 255 bytes. */
export type EmbedOptions = MarkingOptions & { time?: Date } & (
    { message: string; to?: never } | { to: string; message?: never }
  );

export type StamperOptions = MarkingOptions & { kind?: "copy" | "message" };

export interface EmbedResult extends CopySummary {
  module: Uint8Array<ArrayBuffer>;
  /** The receipt as JSON text. It is confidential. */
  receipt: string;
  /** The line to append to the ledger, after `getLedgerTerminator`. It is empty if the `ledger` option contains it. */
  line: string;
  /** A file name for the copy that is valid on every operating system. */
  file: string;
}

export interface ReadBack {
  message: string | null;
  /** The bound on the false-positive probability at the copy's evidence, as text. */
  odds: string;
  /** The key's fingerprint. */
  key: string;
  /** The detection threshold, in bits. */
  found_bits: number;
}

export interface NamedFile {
  role: FileRole;
  name: string;
  bytes: TextFile;
}

/** The options and parameters whose value is a file. */
export type FileOption =
  | "suspect"
  | "original"
  | "key"
  | "publicKey"
  | "receipt"
  | "ledger"
  | "case"
  | "seal"
  | "leafList"
  | "token"
  | "tsaRoot";

/** Whether to generate a report. An object also sets the file names and the metadata that the report shows. */
export type ReportOption =
  boolean | Partial<Record<FileOption | "owner" | "examiner" | "reference" | "foundAt", string> & { time: Date }>;

export interface ReadingOptions {
  /** The unmarked release. Alignment with it recovers evidence from an optimized or merged suspect. */
  original?: Bytes;
  report?: ReportOption;
}

export type VerifyOptions = ReadingOptions &
  ({ key: TextFile; message: string } | { receipt: TextFile | object; publicKey: TextFile | TextFile[] });

export interface AuditOptions {
  publicKey: TextFile | TextFile[];
  /** The root certificate of the time-stamping authority. Without it, no timestamp is trusted. */
  tsaRoot?: TextFile;
  report?: ReportOption;
}

export interface TraceOptions extends ReadingOptions, AuditOptions {
  ledger: TextFile;
  seal?: TextFile;
  /** The seal's `.leaves` file, with which the ledger's lines may be in any order. */
  leafList?: TextFile;
  /** The seal's RFC 3161 timestamp token. */
  token?: Bytes;
}

/** A trace, with all its matches in descending order of evidence, and a sentence for each group of skipped lines. */
export type Traced = Trace & { matches: Match[]; skipped: string[] };

export type WithReport<Result> = Result & {
  /** The report as one HTML page, if it was requested. */
  report?: string;
  /** The report's file name, its summary and checks, and the file name and text of each receipt that it relies on. */
  with_report?: {
    name: string;
    summary: Summary | null;
    checks: Check[];
    date_warning: string | null;
    receipts: [fileName: string, json: string][];
  };
};

export type ExamineResult = WithReport<Finding | Traced | Compared | Audit>;
