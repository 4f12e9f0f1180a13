// Reads and edits the sections of a core module, independently of wasmtint's own parser.

const HEADER_BYTES = 8;
const CUSTOM_SECTION_ID = 0;
const CODE_SECTION_ID = 10;

class Reader {
  offset = 0;

  constructor(bytes) {
    this.bytes = bytes;
  }

  readLeb128() {
    for (let value = 0, scale = 1; ; scale *= 128) {
      value += (this.bytes[this.offset] & 127) * scale;
      if (this.bytes[this.offset++] < 128) return value;
    }
  }

  readSizePrefixed() {
    const size = this.readLeb128();
    return this.bytes.subarray(this.offset, (this.offset += size));
  }
}

function* readSections(module) {
  const reader = new Reader(module.subarray(HEADER_BYTES));
  while (reader.offset < reader.bytes.length) {
    const start = reader.offset;
    const [id, content] = [reader.readLeb128(), reader.readSizePrefixed()];
    const name = id === CUSTOM_SECTION_ID ? new Reader(content).readSizePrefixed().toString() : undefined;
    yield { id, name, content, bytes: reader.bytes.subarray(start, reader.offset) };
  }
}

function removeCustomSections(module, shouldRemove) {
  const retained = readSections(module).filter(({ name }) => name === undefined || !shouldRemove(name));
  return Buffer.concat([module.subarray(0, HEADER_BYTES), ...retained.map(({ bytes }) => bytes)]);
}

/** Removes every custom section that a loader does not need. */
export const stripCustomSections = (module) => removeCustomSections(module, (name) => !name.startsWith("dylink"));

export const stripRelocations = (module) => removeCustomSections(module, (name) => /^(linking$|reloc\.)/.test(name));

const prefixSize = (bytes) => Buffer.concat([Buffer.of(bytes.length), bytes]);

/** Appends a custom section that contains the string `text`. The section must be shorter than 128 bytes. */
export function appendCustomSection(module, name, text) {
  const content = Buffer.concat([name, text].map((string) => prefixSize(Buffer.from(string))));
  return Buffer.concat([module, Buffer.of(CUSTOM_SECTION_ID), prefixSize(content)]);
}

/** Maps the index of each defined function to its body. */
export function readFunctionBodies(module) {
  const reader = new Reader(readSections(module).find(({ id }) => id === CODE_SECTION_ID).content);
  const imports = WebAssembly.Module.imports(new WebAssembly.Module(module)).filter(({ kind }) => kind === "function");
  return new Map(Array.from({ length: reader.readLeb128() }, (_, index) => [imports.length + index, reader.readSizePrefixed()]));
}
