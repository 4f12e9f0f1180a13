import { readFileSync } from "node:fs";

export const load = async (path) => (await WebAssembly.instantiate(readFileSync(path))).instance.exports;

export async function* runWorkload({ memory, render, scene_count: sceneCount }, random) {
  for (let scene = 0; scene < sceneCount(); scene++) {
    const [width, height] = [random.drawBetween(100, 200), random.drawBetween(100, 200)];
    const pixels = render(scene, width, height, random.drawBelow(1000));
    yield [`scene ${scene}`, new Uint8Array(memory.buffer, pixels, width * height * 4).slice()];
  }
}
