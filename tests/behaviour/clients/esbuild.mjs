import { readFileSync } from "node:fs";
import { requireFromCorpus, getErrorMessage, repeat } from "./support.mjs";

export async function load(path) {
  // Only the package's browser client takes a module, and it looks for its globals in `self`.
  globalThis.self ??= globalThis;
  const esbuild = requireFromCorpus("esbuild-wasm/lib/browser.js");
  await esbuild.initialize({ wasmModule: new WebAssembly.Module(readFileSync(path)), worker: false });
  return esbuild;
}

const FILE_COUNT = 5;

function generateSource(random, index) {
  const [name, field] = [`Shape${index}`, `${random.drawWord()}Count`];
  return `${index + 1 < FILE_COUNT ? `import { total as inner } from "./${index + 1}.tsx";` : "const inner = () => 0;"}
    enum Kind { Flat = ${random.drawBelow(9)}, Round = Flat << 2, Named = "${random.drawWord()}" }
    interface Options<T> { ${field}?: T; kind: Kind }
    class ${name}<T extends number> {
      static #made = 0;
      constructor(private readonly options: Options<T>) { ${name}.#made ||= ${random.drawBelow(500)} ** 2; }
      async *sides({ from = 0, ...rest } = {}) {
        for await (const side of [from, rest]) yield \`\${side} of \${this.options?.${field} ?? ${random.drawBelow(50)} * 4}\`;
      }
    }
    export const unused = /${random.drawWord()}+/gu;
    export function total(...sizes: number[]) {
      switch (sizes.length) { case Kind.Round: return <b title="${random.drawWord()}" {...sizes}>{inner()}</b>; }
      try { return new ${name}({ kind: Kind.Named }); } catch { if (!(1 > 2)) return void 0; }
    }`;
}

function generateStyles(random) {
  const generateRule = () => `.${random.drawWord()} { color: ${random.drawColor()}; margin: 0px ${random.drawBelow(9)}px 0px;
    &:hover > a { width: calc(${random.drawBelow(90)}px * 2 + 10%); background: hsl(${random.drawBelow(360)} 50% 50% / 40%) } }`;
  return `@media (min-width: 40em) { ${repeat(10, generateRule).join("\n")} }`;
}

export async function* runWorkload({ build, transform }, random) {
  const files = repeat(FILE_COUNT, (index) => generateSource(random, index));
  const inMemory = {
    name: "in-memory",
    setup({ onResolve, onLoad }) {
      onResolve({ filter: /./ }, ({ path }) => ({ path: /\d+/.exec(path)[0], namespace: "memory" }));
      onLoad({ filter: /./ }, ({ path }) => ({ contents: files[path], loader: "tsx" }));
    },
  };
  const common = { logLevel: "silent", minify: true, sourcemap: "inline" };
  const bundle = await build({ ...common, entryPoints: ["0"], bundle: true, format: "esm", write: false, plugins: [inMemory] });
  yield ["bundle", bundle.outputFiles[0].text];
  yield ["lower", (await transform(files[0], { loader: "tsx", target: "es2016", format: "cjs" })).code];
  yield ["styles", (await transform(generateStyles(random), { ...common, loader: "css", target: "chrome90" })).code];
  yield ["syntax error", await getErrorMessage(() => transform("let a = (1, ;", common))];
}
