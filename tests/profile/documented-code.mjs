// Imports the JavaScript examples of docs/profiles.md, so that the tests run the documented code.
import { readFileSync } from "node:fs";

const page = readFileSync(new URL("../../docs/profiles.md", import.meta.url), "utf8");
const source = [...page.matchAll(/```js\n(.*?)```/gs)].map(([, code]) => code).join("\n");

/** `instance` is the most recently created instance, from any client. */
export const documented = await import(`data:text/javascript,${encodeURIComponent(`${source}export { instance };`)}`);
