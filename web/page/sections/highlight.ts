/** Highlights the hovered or focused web in every picture of `view`, with its edges, neighbors and `listing` lines. */
export function initWebHighlighting(view: HTMLElement, listing: HTMLElement): void {
  /** The last web stays highlighted, so that the user can scroll through its instructions. */
  const stopDimming = (): void => view.classList.remove("dimmed");

  function highlightWeb({ target }: Event): void {
    const source = target as Element;
    const webId = source.closest<HTMLElement>("[data-web]")?.dataset.web;
    if (webId === undefined) return stopDimming();
    const adjacentIds = new Set<string | undefined>();
    for (const edge of view.querySelectorAll<SVGElement>("[data-ends]")) {
      const endpointIds = edge.dataset.ends?.split(" ") ?? [];
      if (edge.classList.toggle("highlighted", endpointIds.includes(webId))) {
        endpointIds.forEach((id) => adjacentIds.add(id));
      }
    }
    for (const element of view.querySelectorAll<HTMLElement>("[data-web]")) {
      element.classList.toggle("highlighted", element.dataset.web === webId);
      element.classList.toggle("adjacent", adjacentIds.has(element.dataset.web));
    }
    view.classList.add("dimmed");
    const firstLine = listing.querySelector<HTMLElement>(".highlighted");
    if (firstLine && !listing.contains(source)) listing.scrollTop = firstLine.offsetTop - listing.clientHeight / 5;
  }

  for (const type of ["pointermove", "pointerdown", "focusin"]) view.addEventListener(type, highlightWeb);
  for (const type of ["mouseleave", "focusout"]) view.addEventListener(type, stopDimming);
}
