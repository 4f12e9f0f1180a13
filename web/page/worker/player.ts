// The entry point of the worker that executes the original and the marked sample.
import { expose } from "comlink";

// corpus/README.md describes these exports.
interface SampleExports {
  memory: WebAssembly.Memory;
  scene_count(): number;
  scene_name(scene: number): number;
  render(scene: number, width: number, height: number, frame: number): number;
}

type Pixels = Uint8ClampedArray<ArrayBuffer>;

let instances: { original: SampleExports; marked: SampleExports };

async function instantiateSample(module: Uint8Array): Promise<SampleExports> {
  return (await WebAssembly.instantiate(module as BufferSource)).instance.exports as unknown as SampleExports;
}

/** Instantiates both modules, and returns the names of the scenes. */
async function loadModules(originalModule: Uint8Array, markedModule: Uint8Array): Promise<string[]> {
  instances = { original: await instantiateSample(originalModule), marked: await instantiateSample(markedModule) };
  const { original } = instances;
  return Array.from({ length: original.scene_count() }, (_, sceneIndex) => {
    const bytes = new Uint8Array(original.memory.buffer, original.scene_name(sceneIndex));
    return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
  });
}

function renderFrames(
  sceneIndex: number,
  width: number,
  height: number,
  frameIndex: number,
): { original: Pixels; marked: Pixels; areEqual: boolean } {
  const renderFrame = (sample: SampleExports): Pixels => {
    const address = sample.render(sceneIndex, width, height, frameIndex);
    return new Uint8ClampedArray(sample.memory.buffer, address, 4 * width * height).slice();
  };
  const [original, marked] = [renderFrame(instances.original), renderFrame(instances.marked)];
  return { original, marked, areEqual: original.every((value, offset) => value === marked[offset]) };
}

const operations = { loadModules, renderFrames };
export type PlayerOperations = typeof operations;

expose(operations);
