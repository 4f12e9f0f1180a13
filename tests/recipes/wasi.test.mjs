// The one recipe that is quick to build. tests/recipes/run runs all of them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Recipe } from "./recipe.mjs";

test("a WASI command works with its data moved, and its memory shows the mark", () => {
  const recipe = new Recipe("json");
  recipe.link();
  recipe.buildUnmarked("plain");
  recipe.buildMarked(1, "copy");

  const expected = recipe.getOutput("plain", "plain.dump");
  assert.match(expected, /recursion limit exceeded/);
  assert.equal(recipe.getOutput("copy", "copy.dump"), expected);
  assert.ok(!readFileSync(recipe.resolvePath("copy/program.wasm")).includes("reloc."));
  assert.ok(recipe.measureDataBits("copy/program.wasm", 1) >= 260);
  assert.ok(recipe.measureDataBits("copy.dump", 1) >= 260);
  assert.equal(recipe.measureDataBits("plain.dump", 1), 0);
});
