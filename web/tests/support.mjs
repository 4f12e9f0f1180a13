// Paths, temporary directories, the command line, a static server and a browser for the tests.
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export const WEB_DIRECTORY = join(import.meta.dirname, "..");
export const ROOT_DIRECTORY = join(WEB_DIRECTORY, "..");
export const SAMPLE_PATH = join(ROOT_DIRECTORY, "cli/assets/sample.wasm");
export const LINKED_SAMPLE_PATH = join(ROOT_DIRECTORY, "cli/assets/sample-linked.wasm");

export function getCorpusPath(moduleName) {
  const rows = readFileSync(join(ROOT_DIRECTORY, "corpus/modules.tsv"), "utf8")
    .split("\n")
    .map((line) => line.split("\t"));
  const [, packageName, filePath] = rows.find(([name]) => name === moduleName);
  return join(ROOT_DIRECTORY, "corpus/node_modules", packageName, filePath);
}

/** Creates a temporary directory, and returns functions that access files and run commands in it. */
export function createWorkspace() {
  const directory = mkdtempSync(join(tmpdir(), "wasmtint-"));
  process.on("exit", () => rmSync(directory, { recursive: true, force: true }));
  const resolvePath = (name) => join(directory, name);
  const spawnCommand = (command, args, env) =>
    spawnSync(command, args, { cwd: directory, encoding: "utf8", env: { ...process.env, ...env } });
  /** Returns the standard output, and throws unless the exit status is 0. */
  const runCommand = (command, args, env) => {
    const { status, stdout, stderr, error } = spawnCommand(command, args, env);
    if (status !== 0) throw new Error(`${command} ${args.join(" ")} failed: ${error ?? stdout + stderr}`);
    return stdout;
  };
  return {
    directory,
    resolvePath,
    runCommand,
    readFile: (name) => readFileSync(resolvePath(name)),
    /** Returns the file's path. */
    writeFile: (name, contents) => (writeFileSync(resolvePath(name), contents), resolvePath(name)),
    spawnCli: (...args) => spawnCommand(process.env.WASMTINT, args),
    runCliJson: (...args) => JSON.parse(runCommand(process.env.WASMTINT, [...args, "--json"])),
  };
}

/** Returns the PEM text of the secret key whose seed is `seedByte` repeated. */
export function createTestKey(seedByte) {
  const der = Buffer.concat([Buffer.from("302e020100300506032b657004220420", "hex"), Buffer.alloc(32, seedByte)]);
  return `-----BEGIN PRIVATE KEY-----\n${der.toString("base64")}\n-----END PRIVATE KEY-----\n`;
}

export function findExecutable(...names) {
  return names
    .flatMap((name) => process.env.PATH.split(delimiter).map((directory) => join(directory, name)))
    .find(existsSync);
}

export function launchChromium() {
  const executablePath = process.env.CHROMIUM ?? findExecutable("chromium", "google-chrome");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Serves `directory` on a free port of the loopback interface. */
export async function serveDirectory(directory) {
  const { preview } = await import("vite");
  const server = await preview({
    configFile: false,
    root: directory,
    build: { outDir: "." },
    preview: { host: "127.0.0.1", port: 0 },
    logLevel: "error",
  });
  return { url: server.resolvedUrls.local[0], close: () => server.close() };
}
