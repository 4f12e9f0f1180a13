// Shared fixtures for the tests with real tools: a temporary working directory with a key, and helpers that trace,
// bundle and serve files in it.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { build, preview } from "vite";

export const repositoryRoot = fileURLToPath(new URL("../..", import.meta.url));
export const runCommand = (command, ...args) => execFileSync(command, args, { encoding: "utf8", stdio: "pipe" });
export const runWasmtint = (commandLine) => runCommand(process.env.WASMTINT, ...commandLine.split(" "));

const workingDirectory = mkdtempSync(join(tmpdir(), "wasmtint-"));
process.chdir(workingDirectory);
process.on("exit", () => rmSync(workingDirectory, { recursive: true }));
runWasmtint("keygen -o key");

export function writeFile(path, contents) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, contents);
}

/** Creates the tarball that npm would publish for `packageDirectory`, and returns its file name. */
export const createNpmTarball = (packageDirectory) => runCommand("npm", "pack", "--silent", "--ignore-scripts", packageDirectory).trim();

/** Returns the exit status of `wasmtint trace`, its JSON lines, and the distinct recipients that they name. */
export function tracePath(path) {
  const args = ["trace", path, "--ledger", "ledger", "-K", "key.pub", "--json"];
  const { status, stdout } = spawnSync(process.env.WASMTINT, args, { encoding: "utf8" });
  const lines = stdout.split("\n").filter(Boolean).map((line) => JSON.parse(line));
  const recipients = new Set(lines.flatMap((line) => line.matches ?? []).map((match) => match.message));
  return { status, lines, recipients: [...recipients] };
}

export const buildWithVite = (root, options) => build({ root, configFile: false, logLevel: "error", build: options });

/** Serves `root` on an ephemeral loopback port, and returns the result of `callback(page, url)` in Chromium. */
export async function runInBrowser(root, callback) {
  const listenOptions = { host: "127.0.0.1", port: 0 };
  const server = await preview({ root, configFile: false, logLevel: "error", build: { outDir: "." }, preview: listenOptions });
  const executablePath = process.env.CHROMIUM ?? runCommand("sh", "-c", "command -v chromium").trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-background-networking"] });
  try {
    return await callback(await browser.newPage(), server.resolvedUrls.local[0]);
  } finally {
    await browser.close();
    await server.close();
  }
}
