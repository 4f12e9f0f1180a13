// File input by dialog and by drag and drop.
import { createElement } from "./dom";
import { escapeInvisible } from "./format";

/** A larger file is rejected before it exhausts the browser's memory. */
const MAX_FILE_BYTES = 2 ** 30;

export interface LoadedFile {
  name: string;
  bytes: Uint8Array;
}

export async function readFile(file: File): Promise<LoadedFile> {
  if (file.size > MAX_FILE_BYTES) {
    throw new Error(`${file.name} is larger than this page's limit of 1 GiB. Use the command line`);
  }
  const contents = await file.arrayBuffer().catch(() => {
    throw new Error(`cannot read ${file.name}: it is a directory, or was modified after you chose it. Choose it again`);
  });
  return { name: file.name, bytes: new Uint8Array(contents) };
}

/** Calls `onFiles` with the files that are chosen in `input` or dropped on `dropZone`. */
export function acceptFiles(dropZone: HTMLElement, input: HTMLInputElement, onFiles: (files: File[]) => void): void {
  input.oninput = (event) => event.stopPropagation();
  input.onchange = () => {
    const files = [...(input.files ?? [])];
    // Choosing the same file again must fire another change event.
    input.value = "";
    if (files.length > 0) onFiles(files);
  };
  dropZone.ondragover = () => dropZone.classList.add("drag-over");
  dropZone.ondragleave = () => dropZone.classList.remove("drag-over");
  dropZone.ondrop = ({ dataTransfer }) => {
    dropZone.classList.remove("drag-over");
    if (dataTransfer?.files.length) onFiles([...dataTransfer.files]);
  };
}

/** `<file-slot label placeholder>`: an input for one optional file. It fires `input` when the user changes the file. */
export class FileSlot extends HTMLElement {
  file: File | undefined;
  readonly #fileName = createElement("bdi");
  readonly #removeButton = createElement("button", { type: "button" }, "\u00d7");

  connectedCallback(): void {
    const label = this.getAttribute("label") ?? "";
    const input = createElement("input", { type: "file" });
    const dropZone = createElement("span", { className: "drop" }, this.#fileName, createElement("span", {}, "Choose"));
    this.#removeButton.ariaLabel = `Remove the file for: ${label}`;
    this.replaceChildren(createElement("label", {}, label, input, dropZone), this.#removeButton);
    this.#render();
    acceptFiles(this, input, ([file]) => this.#setFile(file));
    this.#removeButton.onclick = () => {
      this.#setFile(undefined);
      input.focus();
    };
  }

  #render(): void {
    this.#fileName.textContent = this.file ? escapeInvisible(this.file.name) : this.getAttribute("placeholder");
    this.#removeButton.hidden = !this.file;
    this.classList.toggle("filled", Boolean(this.file));
  }

  #setFile(file: File | undefined): void {
    this.file = file;
    this.#render();
    this.dispatchEvent(new Event("input", { bubbles: true }));
  }
}
