// Draws each scene of a build of the sample, and prints the global in which that build hashes its variables.
//   node watch.mjs MODULE.wasm
import { readFileSync } from "node:fs";

const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]));
const { render, scene_count: sceneCount, hash } = instance.exports;
for (let scene = 0; scene < sceneCount(); scene++) render(scene, 48, 32, 100 + scene);
console.log(hash.value);
