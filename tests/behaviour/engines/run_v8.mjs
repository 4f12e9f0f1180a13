// Runs the scripts of a JSON file in V8, and prints the outcome of each step. See tests/tests/behaviour/script.rs.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

const bits = new BigUint64Array(1);
const views = {
  i32: new Int32Array(bits.buffer),
  i64: new BigInt64Array(bits.buffer),
  f32: new Float32Array(bits.buffer),
  f64: new Float64Array(bits.buffer),
};

function parseValue(text) {
  const [type, content] = text.split(":");
  bits[0] = BigInt(`0x${content}`);
  return views[type][0];
}

function formatValue(type, value) {
  bits[0] = 0n;
  views[type][0] = value;
  return `${type}:${bits[0].toString(16)}`;
}

class Session {
  imports = {};
  instances = new Map();

  instantiate({ instance, file }) {
    this.instances.set(instance, new WebAssembly.Instance(new WebAssembly.Module(readFileSync(file)), this.imports).exports);
    return [];
  }

  register({ instance, name }) {
    this.imports[name] = this.instances.get(instance);
    return [];
  }

  invoke({ instance, name, arguments: values, results }) {
    const returned = [this.instances.get(instance)[name](...values.map(parseValue))].flat();
    return results.map((type, index) => formatValue(type, returned[index]));
  }

  read({ instance, name }) {
    const item = this.instances.get(instance)[name];
    if (item instanceof WebAssembly.Global) return [String(item.value)];
    return [`memory:${createHash("sha1").update(new Uint8Array(item.buffer)).digest("hex")}`];
  }

  executeStep(step) {
    try {
      return { Ok: this[step.action](step) };
    } catch (error) {
      if (error instanceof TypeError) throw error;
      return { Err: error instanceof WebAssembly.Exception ? "thrown Wasm exception" : error.message };
    }
  }
}

for (const steps of JSON.parse(readFileSync(process.argv[2], "utf8"))) {
  const session = new Session();
  console.log(JSON.stringify(steps.map((step) => session.executeStep(step))));
}
