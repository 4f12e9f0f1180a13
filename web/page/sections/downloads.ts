// The download links of a marked copy, and the safeguards against losing a generated key.
import type { CopyListener } from "../copy";
import { BlobLinks, createElement, getElement } from "../dom";

const LABELS = { module: "Marked module", receipt: "Receipt", secretKey: "Secret key", publicKey: "Public key" };
const PEM_TYPE = "application/x-pem-file";

export function initDownloads(): CopyListener {
  const container = getElement("mark-downloads");
  const unsavedKeyWarning = getElement("mark-unsaved");
  const links = new BlobLinks();
  let isKeyInUse = false;
  let isKeySaved = false;

  addEventListener("beforeunload", (event) => isKeyInUse && !isKeySaved && event.preventDefault());

  return (copy) => {
    links.revokeAll();
    if (!copy) return;
    // Every visitor gets the same preview, so its files must not be mistaken for private ones.
    if (copy.isPreview) {
      const properties = { type: "button" as const, disabled: true, title: "The engine is loading" };
      container.replaceChildren(...Object.values(LABELS).map((label) => createElement("button", properties, label)));
      return;
    }
    const { marked, fileNames, publicKey, generatedKey, isSample } = copy;
    const createLink = (file: keyof typeof LABELS, contents: BlobPart, type: string): HTMLAnchorElement =>
      links.createLink(LABELS[file], contents, type, fileNames[file]);
    const moduleLink = createLink("module", marked.module, "application/wasm");
    const keyLink = generatedKey === undefined ? undefined : createLink("secretKey", generatedKey, PEM_TYPE);
    container.replaceChildren(
      moduleLink,
      createLink("receipt", marked.receipt, "application/json"),
      ...(keyLink ? [keyLink] : []),
      createLink("publicKey", publicKey, PEM_TYPE),
    );
    unsavedKeyWarning.hidden = !keyLink || isKeySaved || isSample;
    if (!keyLink) return;
    keyLink.onclick = ({ isTrusted }) => {
      // A browser may block a download that a script starts, so only the user's own click counts.
      isKeySaved ||= isTrusted;
      unsavedKeyWarning.hidden = isKeySaved || isSample;
    };
    if (isSample) return;
    moduleLink.onclick = () => {
      if (!isKeyInUse && !isKeySaved) setTimeout(() => keyLink.click());
      isKeyInUse = true;
    };
  };
}
