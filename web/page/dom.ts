/** Returns the element with this `id`, which must exist. */
export function getElement<Type extends HTMLElement = HTMLElement>(id: string): Type {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no element #${id}`);
  return element as Type;
}

/** Creates an element. A string among `children` becomes a text node, never markup. */
export function createElement<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Scrolls `element` into view, unless its start is visible. On a phone, a result is located below its button. */
export function scrollIntoViewIfNeeded(element: HTMLElement): void {
  const { top, height } = element.getBoundingClientRect();
  const isInView = top >= 0 && top + Math.min(height, innerHeight / 3) <= innerHeight;
  if (!isInView) element.scrollIntoView({ block: "start" });
}

/** Creates links to in-memory files, and owns their object URLs. */
export class BlobLinks {
  #urls: string[] = [];

  /** Without a `fileName`, the link opens the file in a new tab. */
  createLink(label: string, contents: BlobPart, type: string, fileName?: string): HTMLAnchorElement {
    const href = URL.createObjectURL(new Blob([contents], { type }));
    this.#urls.push(href);
    const behavior = fileName ? { download: fileName } : { target: "_blank" };
    return createElement("a", { className: "button", href, ...behavior }, label);
  }

  revokeAll(): void {
    this.#urls.splice(0).forEach((url) => URL.revokeObjectURL(url));
  }
}
