// Paths in the checkout, and temporary directories.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

export const resolveProjectPath = (path) => resolve(import.meta.dirname, "../..", path);

export const WASMTINT = resolve(process.env.WASMTINT ?? resolveProjectPath("target/release/wasmtint"));
export const BINARYEN_DIRECTORY = process.env.BINARYEN_BIN ?? resolveProjectPath("tests/node_modules/binaryen/bin");

export function getCorpusPath(name) {
  const rows = readFileSync(resolveProjectPath("corpus/modules.tsv"), "utf8").split("\n").map((line) => line.split("\t"));
  const [, packageName, file] = rows.find(([rowName]) => rowName === name);
  return resolveProjectPath(`corpus/node_modules/${packageName}/${file}`);
}

/** Creates a directory that is removed when the process exits. */
export function createTemporaryDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "wasmtint-"));
  process.on("exit", () => rmSync(directory, { recursive: true, force: true, maxRetries: 5 }));
  return directory;
}
