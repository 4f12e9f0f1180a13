const EXPORT_PREFIX = "wasmtint:";
/** The number of values that describe one basic block. The last is its execution count. */
const VALUES_PER_BLOCK = 4;

/**
 * Reads and resets the block counters of an instance of the output of `wasmtint profile instrument`.
 * Save the returned JSON in a separate file for `wasmtint profile estimate`. This function needs no `init`.
 */
export function takeRun({ exports }: Pick<WebAssembly.Instance, "exports">): string {
  const exportNames = Object.keys(exports).filter((name) => name.startsWith(EXPORT_PREFIX));
  if (exportNames[0] === undefined) {
    throw new Error(
      `instance has no "${EXPORT_PREFIX}" export. Instantiate the output of \`wasmtint profile instrument\``,
    );
  }
  const [, version, module_sha256] = exportNames[0].split(":");
  const blocks: number[][] = [];
  for (const exportName of exportNames) {
    const values = (exports[exportName] as () => number[])();
    for (let offset = 0; offset < values.length; offset += VALUES_PER_BLOCK) {
      if (values[offset + VALUES_PER_BLOCK - 1]) blocks.push(values.slice(offset, offset + VALUES_PER_BLOCK));
    }
  }
  return JSON.stringify({ version: Number(version), module_sha256, blocks });
}
