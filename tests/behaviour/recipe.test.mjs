// Runs the Rust recipes of docs/pipeline.md, verbatim, on the sample with a wasm-bindgen export added.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { BINARYEN_DIRECTORY, createTemporaryDirectory, resolveProjectPath, WASMTINT } from "../src/project.mjs";

const EXPORT = `
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn picture(scene: usize) -> Vec<u8> {
    render(scene, 64, 64, 0);
    PIXELS.take()
}`;

function writeCrate(directory) {
  const [dependency] = /^wasm-bindgen = .*/m.exec(fs.readFileSync(resolveProjectPath("web/Cargo.toml"), "utf8"));
  const manifest = `[package]\nname = "app"\nedition = "2024"\n[lib]\ncrate-type = ["cdylib"]\n[dependencies]\n${dependency}\n`;
  fs.writeFileSync(join(directory, "Cargo.toml"), manifest);
  fs.copyFileSync(resolveProjectPath("Cargo.lock"), join(directory, "Cargo.lock"));
  fs.cpSync(resolveProjectPath("corpus/sample/src"), join(directory, "src"), { recursive: true });
  fs.appendFileSync(join(directory, "src/lib.rs"), EXPORT);
  // Caches the compiled dependencies between test runs.
  fs.mkdirSync(resolveProjectPath("target/recipe"), { recursive: true });
  fs.symlinkSync(resolveProjectPath("target/recipe"), join(directory, "target"));
}

/** Renders every scene with the package in `directory` through a fresh copy of its glue. */
async function renderScenes(directory) {
  const glue = join(directory, "glue.mjs");
  fs.copyFileSync(join(directory, "app.js"), glue);
  const { initSync, picture } = await import(pathToFileURL(glue));
  const { scene_count: sceneCount } = initSync({ module: fs.readFileSync(join(directory, "app_bg.wasm")) });
  return Array.from({ length: sceneCount() }, (_, scene) => picture(scene));
}

// A mock of `aws s3 cp` and `aws s3 sync`, with a directory as the bucket.
const LOCAL_AWS = `aws() {
  if [ "$2" = sync ]; then mkdir -p "$4"; cp -r "$4/." "$5"; else mkdir -p "$(dirname "$4")"; cp "$3" "$4"; fi
}`;

test("the recipes ship marked copies", async (context) => {
  const directory = createTemporaryDirectory();
  const tools = [dirname(WASMTINT), resolveProjectPath("web/bindgen"), BINARYEN_DIRECTORY];
  const env = { ...process.env, CARGO_TARGET_DIR: undefined, PATH: [...tools, process.env.PATH].join(delimiter) };
  const runShell = (script) => execFileSync("sh", ["-ec", script], { cwd: directory, env, encoding: "utf8", stdio: "pipe" });
  const page = fs.readFileSync(resolveProjectPath("docs/pipeline.md"), "utf8");
  const readRecipe = (heading) => new RegExp(`## ${heading}.*?\`\`\`sh\n(.*?)\`\`\``, "s").exec(page)[1];
  const traceRecipients = (path, ledger = "private/ledger.jsonl") =>
    JSON.parse(runShell(`wasmtint trace ${path} --ledger ${ledger} -K owner.key.pub --json`)).matches.map(({ message }) => message);

  writeCrate(directory);
  runShell(`wasmtint keygen -o owner.key\n${readRecipe("Rust and wasm-bindgen")}`);
  const unmarked = await renderScenes(join(directory, "private/pkg"));
  assert.equal(unmarked[0].length, 64 * 64 * 4);

  await context.test("with a mark in the code", async () => {
    assert.deepEqual(traceRecipients("pkg/app_bg.wasm"), ["customer-1"]);
    assert.throws(() => traceRecipients("private/pkg/app_bg.wasm"), { status: 1 });
    assert.deepEqual(await renderScenes(join(directory, "pkg")), unmarked);
  });

  await context.test("from the workflow, which keeps every receipt", () => {
    const [, step] = /name: Mark and store.*?run: \|\n(.*?)```/s.exec(page);
    for (const runId of [1, 2]) {
      const variables = `BUCKET=bucket CUSTOMER=c${runId} GITHUB_RUN_ID=${runId} GITHUB_RUN_ATTEMPT=1 GITHUB_REF_NAME=v1`;
      runShell(`${LOCAL_AWS}\nexport ${variables} WASMTINT_KEY="$(cat owner.key)"\nrm -f receipt.json\n${step}`);
    }
    runShell("cat bucket/receipts/* >joined");
    assert.deepEqual([1, 2].flatMap((runId) => traceRecipients(`bucket/copies/${runId}-1.wasm`, "joined")), ["c1", "c2"]);
  });

  await context.test("with a mark in the data, which survives a second marking", async () => {
    runShell(`echo customer-2 >customers.txt\n${readRecipe("Marking the data too")}`);
    runShell("wasmtint keygen -o attacker.key");
    runShell("wasmtint embed copies/1.4.0/customer-2/app_bg.wasm -k attacker.key -m x --no-payload --max-growth 100 -o erased.wasm");
    assert.deepEqual(traceRecipients("erased.wasm"), ["customer-2"]);
    assert.deepEqual(await renderScenes(join(directory, "copies/1.4.0/customer-2")), unmarked);
  });
});
