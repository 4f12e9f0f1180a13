// Prints the package's running time as a ratio to the native command on one thread, measured in the same run.
import { cpSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import {
  WEB_DIRECTORY,
  createTestKey,
  createWorkspace,
  getCorpusPath,
  launchChromium,
  serveDirectory,
} from "./support.mjs";

const ROUND_COUNT = 2;
/** The total size of the copies over which the time per copy is averaged. */
const TOTAL_COPY_BYTES = 30e6;
const SINGLE_THREAD = { RAYON_NUM_THREADS: "1" };

const moduleNames = process.argv.length > 2 ? process.argv.slice(2) : ["sqlite", "resvg", "canvaskit"];
const { directory, resolvePath, writeFile, readFile, runCommand } = createWorkspace();
const [key, message] = [createTestKey(1), "acme-042"];
const removeFiles = (...names) => names.forEach((name) => rmSync(resolvePath(name), { force: true, recursive: true }));
writeFile("key", key);
writeFile("index.html", "");
cpSync(join(WEB_DIRECTORY, "pkg"), resolvePath("pkg"), { recursive: true });
writeFile(
  "timing.mjs",
  `import * as wasmtint from "./pkg/index.js";
  export async function timePackage(command, module) {
    await wasmtint.init();
    const startTime = performance.now();
    const result = wasmtint[command](module, ${JSON.stringify({ key, message })});
    if (!(result.evidence_bits >= 32)) throw new Error(command + " returned only " + result.evidence_bits + " bits");
    return performance.now() - startTime;
  }`,
);
const { timePackage } = await import(resolvePath("timing.mjs"));
const { Stamper } = await import(resolvePath("pkg/index.js"));
const [browser, server] = await Promise.all([launchChromium(), serveDirectory(directory)]);

function timeNative(command, fileName) {
  const outputFlags = command === "embed" ? ["-o", "marked.wasm", "--receipt", "receipt.json"] : [];
  if (command === "embed") removeFiles("marked.wasm", "receipt.json");
  const startTime = performance.now();
  runCommand(process.env.WASMTINT, [command, fileName, "-k", "key", "-m", message, ...outputFlags], SINGLE_THREAD);
  return performance.now() - startTime;
}

/** Times the third and the first call on a new page. The first call runs before V8 has optimized the code. */
async function timeChromium(command, fileName) {
  const page = await browser.newPage();
  await page.goto(server.url);
  const [firstCall, , thirdCall] = await page.evaluate(
    async ([command, fileName]) => {
      const { timePackage } = await import("./timing.mjs");
      const module = await (await fetch(fileName)).arrayBuffer();
      return [
        await timePackage(command, module),
        await timePackage(command, module),
        await timePackage(command, module),
      ];
    },
    [command, fileName],
  );
  await page.close();
  return [thirdCall, firstCall];
}

/** Returns the CPU time of each copy after the first, in milliseconds, for the native command and for a `Stamper`. */
function timeMarginalCopy(moduleName, copyCount) {
  const timeStampCommand = (recipientCount) => {
    removeFiles("out", "ledger");
    writeFile("list", Array.from({ length: recipientCount }, (_, index) => `id-${index}\n`).join(""));
    const command = `"$WASMTINT" stamp ${moduleName}.wasm -k key --recipients list --out-dir out --ledger ledger >&2; times`;
    const [, minutes, seconds] = /\n(\d+)m([\d.]+)s/.exec(runCommand("sh", ["-c", command], SINGLE_THREAD));
    return 1000 * (60 * minutes + Number(seconds));
  };
  const stamper = new Stamper(readFile(`${moduleName}.wasm`), { key });
  const timeStamper = () => {
    const startUsage = process.cpuUsage();
    for (let index = 0; index < copyCount; index++) stamper.issue(`id-${index}`);
    return process.cpuUsage(startUsage).user / 1000;
  };
  const totals = [timeStampCommand(copyCount + 1) - timeStampCommand(1), Math.min(timeStamper(), timeStamper())];
  stamper.free();
  return totals.map((total) => total / copyCount);
}

console.log("| Module | Command | Native, ms | Node | Chromium | Chromium, first call |\n|---|---|--:|--:|--:|--:|");
for (const moduleName of moduleNames) {
  writeFile(`${moduleName}.wasm`, readFileSync(getCorpusPath(moduleName)));
  for (const [command, fileName] of Object.entries({ embed: `${moduleName}.wasm`, verify: "marked.wasm" })) {
    const rounds = [];
    for (let round = 0; round < ROUND_COUNT; round++) {
      rounds.push([
        timeNative(command, fileName),
        await timePackage(command, readFile(fileName)),
        ...(await timeChromium(command, fileName)),
      ]);
    }
    const [nativeTime, ...packageTimes] = rounds[0].map((_, column) =>
      Math.min(...rounds.map((times) => times[column])),
    );
    const ratios = packageTimes.map((time) => (time / nativeTime).toFixed(1));
    console.log(`| ${[moduleName, command, nativeTime.toFixed(0), ...ratios].join(" | ")} |`);
  }
}
await Promise.all([browser.close(), server.close()]);

console.log("\n| Module | Each further copy: native, ms | Node |\n|---|--:|--:|");
for (const moduleName of moduleNames) {
  const copyCount = Math.ceil(TOTAL_COPY_BYTES / readFile(`${moduleName}.wasm`).length);
  const [nativeTime, packageTime] = timeMarginalCopy(moduleName, copyCount);
  console.log(`| ${moduleName} | ${nativeTime.toFixed(1)} | ${(packageTime / nativeTime).toFixed(2)} |`);
}
