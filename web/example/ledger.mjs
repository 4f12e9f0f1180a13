// Durable appends to a ledger file, with group commit. Call the package's `init` first.
//
// The file is opened by path for each batch, because an editor or git may replace it. A change by another program is
// detected from the file's metadata, and the receipts of this process that the change dropped are appended again.
import { open, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { getLedgerTerminator } from "wasmtint";

/** The number of times that a batch is written before a file that keeps being replaced is an error. */
const MAX_ATTEMPTS = 5;

/** @param {import("node:fs").BigIntStats} stats */
const getFileVersion = ({ dev, ino, size, mtimeNs }) => `${dev}:${ino}:${size}:${mtimeNs}`;

export class LedgerWriter {
  #path;
  /** One committed line for each recipient of this process, which is enough to trace that recipient's copy.
   * @type {Map<string, string>} */
  #committedLines = new Map();
  /** @type {{ recipient: string, line: string }[]} */
  #pendingEntries = [];
  /** The version of the file after the last commit, if that commit succeeded.
   * @type {string | undefined} */
  #fileVersion;
  /** The commit that will write `#pendingEntries`.
   * @type {Promise<void> | undefined} */
  #nextCommit;
  #lastCommit = Promise.resolve();

  /** @param {string} path */
  constructor(path) {
    this.#path = path;
  }

  /** Resolves when `line` is on disk.
   * @param {string} recipient
   * @param {string} line */
  append(recipient, line) {
    this.#pendingEntries.push({ recipient, line });
    return this.flush();
  }

  /** Resolves when the file exists, ends with a complete line, and records every recipient of this process. */
  flush() {
    const commit = () => {
      this.#nextCommit = undefined;
      return this.#commit(this.#pendingEntries.splice(0));
    };
    return (this.#nextCommit ??= this.#lastCommit = this.#lastCommit.then(commit, commit));
  }

  /** @param {{ recipient: string, line: string }[]} entries */
  async #commit(entries) {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      if (!(await this.#tryWrite(entries.map(({ line }) => line)))) continue;
      for (const { recipient, line } of entries) this.#committedLines.getOrInsert(recipient, line);
      return;
    }
    throw new Error(`the ledger ${this.#path} was modified by another program during ${MAX_ATTEMPTS} writes in a row`);
  }

  /** Appends `lines`. Returns false if another program modified or replaced the file meanwhile.
   * @param {string[]} lines */
  async #tryWrite(lines) {
    const previousVersion = this.#fileVersion;
    // A failed write may leave a partial line, so the next attempt must read the file.
    this.#fileVersion = undefined;
    await using file = await open(this.#path, "a+", 0o600);
    const before = await file.stat({ bigint: true });
    const isModified = getFileVersion(before) !== previousVersion;
    let text = lines.join("");
    if (isModified) {
      const contents = await file.readFile();
      const presentLines = new Set(contents.toString().split(/\r?\n/));
      const missingLines = [...this.#committedLines.values(), ...lines].filter(
        (line) => !presentLines.has(line.trimEnd()),
      );
      text = getLedgerTerminator(contents) + missingLines.join("");
      if (before.mode & 0o077n) await file.chmod(0o600).catch(console.error);
    }
    await file.appendFile(text);
    await file.datasync();
    // The directory entry of a new file must be durable too. Windows cannot sync a directory.
    if (isModified && process.platform !== "win32") {
      await using directory = await open(dirname(this.#path));
      await directory.sync();
    }
    const after = await stat(this.#path, { bigint: true, throwIfNoEntry: false });
    if (after?.ino !== before.ino || after.size !== before.size + BigInt(Buffer.byteLength(text))) return false;
    this.#fileVersion = getFileVersion(after);
    return true;
  }
}
