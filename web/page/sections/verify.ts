// The Verify section: examines suspects with a key, a receipt or a ledger, and audits cases.
import type { CopyListener, IssuedCopy } from "../copy";
import { BlobLinks, createElement, getElement } from "../dom";
import { type LoadedFile, acceptFiles, readFile } from "../files";
import { escapeInvisible, formatSentence } from "../format";
import { type Task, TaskStatus } from "../status";
import type { Attack } from "../worker/attacks";
import type { ResultView } from "../worker/examine";
import { createEngineClient } from "../workers";
import { type InputFile, removeReplacedFiles, renderFileList } from "./file-list";

interface VerifySection {
  setCopy: CopyListener<IssuedCopy>;
  addAttackedExample(attack: Attack, module: Uint8Array): void;
}

export function initVerifySection(): VerifySection {
  const form = getElement<HTMLFormElement>("verify-form");
  const messageField = getElement("verify-message-field");
  const messageInput = getElement<HTMLInputElement>("verify-message");
  const resultPanel = getElement("verify-result");
  const exampleButtons = getElement("verify-examples");
  const engine = createEngineClient();
  const links = new BlobLinks();
  const status = new TaskStatus("verify-status", () => engine.cancel());
  let currentCopy: IssuedCopy | undefined;
  let inputFiles: InputFile[] = [];
  /** Dropped files that are not listed yet. They are retained when a second drop cancels the task that reads them. */
  let pendingFiles: File[] = [];

  function setInputFiles(files: InputFile[]): void {
    inputFiles = files;
    renderFileList(files, (removed) => {
      clearResult();
      setInputFiles(files.filter((file) => file !== removed));
    });
    const hasRole = (role: InputFile["role"]): boolean => files.some((file) => file.role === role);
    messageField.hidden = !hasRole("secret-key") || hasRole("receipt") || hasRole("ledger") || hasRole("case");
  }

  async function loadPendingFiles(task: Task): Promise<void> {
    if (pendingFiles.length === 0) return;
    const discardPendingFiles = (error: unknown): never => {
      pendingFiles = [];
      throw error;
    };
    const loadedFiles = await task.waitFor(Promise.all(pendingFiles.map(readFile)).catch(discardPendingFiles));
    const addedFiles = loadedFiles.map((file): InputFile => ({ ...file, role: "suspect" }));
    const files = [...inputFiles, ...addedFiles];
    const roles = await task.waitFor(engine.call((remote) => remote.inferRoles(files.map(({ bytes }) => bytes))));
    for (const [index, file] of files.entries()) {
      if (!file.hasExplicitRole) file.role = roles[index] ?? file.role;
    }
    pendingFiles = [];
    setInputFiles(removeReplacedFiles(files, addedFiles));
  }

  async function examineFiles(task: Task): Promise<void> {
    await loadPendingFiles(task);
    const message = messageField.hidden ? "" : messageInput.value;
    const results = await task.waitFor(engine.call((remote) => remote.examineFiles(inputFiles, message)));
    resultPanel.replaceChildren(...results.flatMap((result) => createResultElements(result, links)));
  }

  function clearResult(): void {
    engine.cancel();
    status.clear();
    links.revokeAll();
    resultPanel.replaceChildren();
  }

  function addExampleButton(id: string, label: string, copy: IssuedCopy, suspect: LoadedFile): void {
    const onclick = (): void => {
      const encoder = new TextEncoder();
      const files: InputFile[] = [
        { role: "suspect", ...suspect },
        { role: "receipt", name: copy.fileNames.receipt, bytes: encoder.encode(copy.marked.receipt) },
        { role: "public-key", name: copy.fileNames.publicKey, bytes: encoder.encode(copy.publicKey) },
      ];
      pendingFiles = [];
      setInputFiles(files.map((file) => ({ ...file, hasExplicitRole: true, isExample: true })));
      form.requestSubmit();
    };
    document.getElementById(id)?.remove();
    exampleButtons.append(createElement("button", { id, type: "button", onclick }, label));
  }

  acceptFiles(getElement("verify-zone"), getElement("verify-input"), (files) => {
    clearResult();
    pendingFiles.push(...files);
    void status.runTask("Reading the files", loadPendingFiles, { retry: () => form.requestSubmit() });
  });
  form.oninput = clearResult;
  form.onsubmit = (event) => {
    event.preventDefault();
    clearResult();
    void status.runTask("Searching for the mark", examineFiles, { scrollTarget: getElement("verify-outcome") });
  };

  return {
    setCopy(copy) {
      currentCopy = copy;
      exampleButtons.replaceChildren();
      if (!copy) return;
      exampleButtons.append(createElement("span", { className: "hint" }, "No files at hand? Try"));
      const marked = { name: copy.fileNames.module, bytes: copy.marked.module };
      const original = { name: copy.job.fileName, bytes: copy.original };
      addExampleButton("example-marked", "the marked copy", copy, marked);
      addExampleButton("example-unmarked", "the unmarked original", copy, original);
    },
    addAttackedExample(attack, module) {
      if (!currentCopy || attack === "none") return;
      const suspect = { name: `${attack}.${currentCopy.fileNames.module}`, bytes: module };
      addExampleButton("example-attacked", `the copy after ${attack}`, currentCopy, suspect);
    },
  };
}

function createResultElements(result: ResultView, links: BlobLinks): HTMLElement[] {
  const { outcome, headline, rows, notes, dateWarning, checks = [], report, receipts = [] } = result;
  const verdict = createElement("div", { className: `verdict ${outcome}` });
  verdict.append(createElement("h3", {}, escapeInvisible(headline)));
  if (dateWarning) verdict.append(createElement("p", {}, dateWarning));
  const factItems = rows.flatMap(({ label, text }) => [
    createElement("dt", {}, label),
    createElement("dd", { dir: "auto" }, escapeInvisible(text)),
  ]);
  const checkItems = checks.flatMap(({ question, answer }) => [
    createElement("dt", {}, escapeInvisible(question)),
    createElement("dd", { className: answer }, formatSentence(answer.replace("-", " "))),
  ]);
  const linkRow = createElement("div", { className: "row" });
  if (report) {
    const openLink = links.createLink("Open the report", report.html, "text/html");
    openLink.classList.add("primary");
    linkRow.append(openLink, links.createLink("Download the report", report.html, "text/html", report.fileName));
  }
  for (const [fileName, json] of receipts) {
    linkRow.append(links.createLink(`Download ${fileName}`, json, "application/json", fileName));
  }
  return [
    verdict,
    createElement("dl", { className: "facts" }, ...factItems),
    createElement("ul", { className: "notes" }, ...notes.map((note) => createElement("li", {}, formatSentence(note)))),
    createElement("dl", { className: "facts checks" }, ...checkItems),
    linkRow,
  ];
}
