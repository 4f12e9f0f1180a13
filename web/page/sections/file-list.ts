// The list of the Verify section's input files, with the role of each.
import type { FileRole } from "../../pkg/index.js";
import { createElement, getElement } from "../dom";
import type { LoadedFile } from "../files";
import { escapeInvisible } from "../format";

const ROLE_LABELS: Record<FileRole, string> = {
  suspect: "Suspect",
  original: "Original",
  "secret-key": "Secret key",
  "public-key": "Public key",
  receipt: "Receipt",
  ledger: "Ledger",
  case: "Case",
  seal: "Seal",
  "leaf-list": "Seal's leaf list",
  token: "Timestamp token",
  roots: "Root certificate",
};

export interface InputFile extends LoadedFile {
  role: FileRole;
  /** Whether the role was set explicitly, and must not be inferred again. */
  hasExplicitRole?: boolean;
  isExample?: boolean;
}

const isProgram = ({ role }: InputFile): boolean => role === "suspect" || role === "original";

/** Removes the files that `addedFiles` replace: those with the same name and role, and examples with the same purpose. */
export function removeReplacedFiles(files: InputFile[], addedFiles: InputFile[]): InputFile[] {
  const isReplacedBy = (existing: InputFile, added: InputFile): boolean => {
    if (!existing.isExample) return added.name === existing.name && added.role === existing.role;
    return isProgram(added) ? added.role === existing.role : added.role === "case" || !isProgram(existing);
  };
  return files.filter((file) => addedFiles.includes(file) || !addedFiles.some((added) => isReplacedBy(file, added)));
}

export function renderFileList(files: InputFile[], onRemove: (file: InputFile) => void): void {
  const items = files.map((file) => {
    const name = escapeInvisible(file.name);
    const removeButton = createElement("button", { type: "button", ariaLabel: `Remove ${name}` }, "\u00d7");
    removeButton.onclick = () => {
      onRemove(file);
      getElement("verify-input").focus();
    };
    const role = isProgram(file) ? createRoleSelect(file, name) : createElement("span", {}, ROLE_LABELS[file.role]);
    return createElement("li", {}, createElement("bdi", {}, name), role, removeButton);
  });
  getElement("verify-files").replaceChildren(...items);
}

/** Without a receipt, only the user can distinguish an original from a suspect. */
function createRoleSelect(file: InputFile, displayName: string): HTMLElement {
  const options = (["suspect", "original"] as const).map(
    (role) => new Option(ROLE_LABELS[role], role, role === file.role, role === file.role),
  );
  const select = createElement("select", { ariaLabel: `Role of ${displayName}` }, ...options);
  select.onchange = () => Object.assign(file, { role: select.value, hasExplicitRole: true });
  return select;
}
