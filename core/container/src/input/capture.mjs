// Saves every WebAssembly module that a program compiles, and every memory, as input for wasmtint.
// This executes the program, so use a disposable machine.
//
// Node:  node --import ./capture.mjs program.js
//   The files are written to the directory in WASMTINT_CAPTURE, or to ./captured.
// Browser: pause the page at its first script, paste this into the console, and resume.
//   wasmtintSave() then downloads captured.tar. It accepts additional memories as arguments.
(() => {
  /** @type {Set<WebAssembly.Memory>} */
  const memories = new Set();
  const recordModule = globalThis.process?.versions?.node ? createNodeRecorder() : createBrowserRecorder();

  /** Writes modules immediately, and memories when the process exits. */
  function createNodeRecorder() {
    const [fs, path, crypto] = ["fs", "path", "crypto"].map((name) => process.getBuiltinModule(name));
    const outputDirectory = path.resolve(process.env.WASMTINT_CAPTURE || "captured");
    /** @type {(prefix: string, extension: string, bytes: Uint8Array) => void} */
    const saveFile = (prefix, extension, bytes) => {
      // Content-addressed names let worker threads and child processes share the directory.
      const hash = crypto.createHash("sha256").update(bytes).digest("hex").slice(0, 12);
      const filePath = path.join(outputDirectory, `${prefix}-${hash}.${extension}`);
      if (fs.existsSync(filePath)) return;
      fs.mkdirSync(outputDirectory, { recursive: true });
      fs.writeFileSync(filePath, bytes);
      fs.writeSync(2, `captured ${path.relative(".", filePath)}, ${bytes.length} bytes\n`);
    };
    const saveMemories = () => memories.forEach((memory) => saveFile("memory", "bin", new Uint8Array(memory.buffer)));
    process.on("exit", saveMemories);
    for (const signal of ["SIGINT", "SIGTERM"]) {
      process.once(signal, () => {
        saveMemories();
        if (process.listenerCount(signal) === 0) process.kill(process.pid, signal);
      });
    }
    return (/** @type {Uint8Array} */ bytes) => saveFile("module", "wasm", bytes);
  }

  /** Buffers everything for a single download, because browsers block consecutive downloads. */
  function createBrowserRecorder() {
    /** @type {Uint8Array[]} */
    const modules = [];
    globalThis.wasmtintSave = (/** @type {WebAssembly.Memory[]} */ ...additionalMemories) => {
      additionalMemories.flat().forEach(recordMemory);
      const members = [
        ...modules.map((bytes, index) => encodeTarMember(`module-${index + 1}.wasm`, bytes)),
        ...[...memories].map(({ buffer }, index) => encodeTarMember(`memory-${index + 1}.bin`, new Uint8Array(buffer).slice())),
      ];
      const href = URL.createObjectURL(new Blob([...members.flat(), new Uint8Array(1024)], { type: "application/x-tar" }));
      if (!globalThis.document) return `Open ${href} in a new tab to download it`;
      Object.assign(document.createElement("a"), { href, download: "captured.tar" }).click();
      return `Saved modules: ${modules.length}, memories: ${memories.size}`;
    };
    return (/** @type {Uint8Array} */ bytes) => modules.push(bytes.slice());
  }

  /** @type {(name: string, bytes: Uint8Array) => Uint8Array[]} */
  function encodeTarMember(name, bytes) {
    const header = new Uint8Array(512);
    const writeField = (offset, text) => header.set(new TextEncoder().encode(text), offset);
    const formatOctal = (value, width) => `${value.toString(8).padStart(width, "0")}\0`;
    const [mode, ownerIds, size, mtime] = [formatOctal(0o644, 7), formatOctal(0, 7).repeat(2), formatOctal(bytes.length, 11), formatOctal(0, 11)];
    writeField(0, name);
    // The checksum is computed with spaces in its own field. The type flag "0" follows that field.
    writeField(100, mode + ownerIds + size + mtime + "        0");
    writeField(257, "ustar\x0000");
    writeField(148, formatOctal(header.reduce((sum, byte) => sum + byte, 0), 6));
    return [header, bytes, new Uint8Array(-bytes.length & 511)];
  }

  /** @param {unknown} value */
  function recordMemory(value) {
    if (value instanceof WebAssembly.Memory) memories.add(value);
  }

  /** @param {unknown} source A buffer, or an already compiled module, which is ignored. */
  function recordSource(source) {
    if (ArrayBuffer.isView(source)) recordModule(new Uint8Array(source.buffer, source.byteOffset, source.byteLength));
    else if (source?.byteLength) recordModule(new Uint8Array(source));
  }

  /** @param {any} result A memory, an instance, or an object with an `instance` property. */
  function recordResultMemories(result) {
    [result, ...Object.values((result.instance ?? result).exports ?? {})].forEach(recordMemory);
    return result;
  }

  for (const className of ["Module", "Instance", "Memory"]) {
    WebAssembly[className] = new Proxy(WebAssembly[className], {
      construct(target, argumentList, newTarget) {
        recordSource(argumentList[0]);
        return recordResultMemories(Reflect.construct(target, argumentList, newTarget));
      },
    });
  }
  for (const functionName of ["compile", "instantiate"]) {
    const [callOriginal, callOriginalStreaming] = [WebAssembly[functionName], WebAssembly[`${functionName}Streaming`]];
    WebAssembly[functionName] = (source, ...otherArguments) => {
      recordSource(source);
      return callOriginal(source, ...otherArguments).then(recordResultMemories);
    };
    WebAssembly[`${functionName}Streaming`] = async (source, ...otherArguments) => {
      const response = await source;
      if (response?.ok) recordSource(await response.clone().arrayBuffer());
      return callOriginalStreaming(response, ...otherArguments).then(recordResultMemories);
    };
  }
})();
