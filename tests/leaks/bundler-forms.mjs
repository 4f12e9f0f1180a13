// bundler-forms.mjs MODULE: writes the module into `bundled`, encoded as servers and bundlers encode it.
import fs from "node:fs";
import zlib from "node:zlib";

const wasm = fs.readFileSync(process.argv[2]);
const base64 = wasm.toString("base64");
const compressBrotli = (bytes) => zlib.brotliCompressSync(bytes, { params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 3 } });
const script = `(function () { var magic = "AGFzbQ", file = "data:application/octet-stream;base64,${base64}"; })();`;
const files = {
  gzip: zlib.gzipSync(wasm),
  brotli: compressBrotli(wasm),
  script,
  "script-brotli": compressBrotli(script),
  "latin1-page": Buffer.from(`<p>caf\xe9</p><script>${script}</script>`, "latin1"),
  "inner-gzip": `const code = '${zlib.gzipSync(wasm).toString("base64url")}';`,
  "inner-brotli": `const code = '${compressBrotli(wasm).toString("base64")}';`,
  "inner-script": `new Worker("data:text/javascript;base64,${Buffer.from(script).toString("base64")}")`,
  wrapped: `<script type="application/wasm">\r\n  ${base64.replace(/.{76}/g, "$&\r\n  ")}\r\n</script>`,
  joined: `const code = "${base64.replace(/.{100}/g, '$&" +\n  "')}";`,
  json: JSON.stringify({ code: base64 }).replaceAll("/", "\\/"),
  "byte-string": `binaryDecode('${wasm.toString("latin1").replace(/['\\]/g, "\\$&").replaceAll("\n", "\\n").replaceAll("\r", "\\r")}')`,
  "escaped-string": `binaryDecode(${JSON.stringify(wasm.toString("latin1"))})`,
};
fs.mkdirSync("bundled");
for (const [name, contents] of Object.entries(files)) fs.writeFileSync(`bundled/${name}`, contents);
