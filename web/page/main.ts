import { FileSlot } from "./files";
import { initAttackSection } from "./sections/attack";
import { initDownloads } from "./sections/downloads";
import { initMarkSection } from "./sections/mark";
import { initPlayer } from "./sections/player";
import { initSeeSection } from "./sections/see";
import { initVerifySection } from "./sections/verify";

customElements.define("file-slot", FileSlot);
// By default the browser navigates to a dropped file, which would discard the generated key.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

const verifySection = initVerifySection();
const displayListeners = [initDownloads(), initPlayer(), initSeeSection()];
const engineListeners = [initAttackSection(verifySection.addAttackedExample), verifySection.setCopy];
initMarkSection((copy) => {
  for (const listener of displayListeners) listener(copy);
  for (const listener of engineListeners) listener(copy?.isPreview ? undefined : copy);
});
