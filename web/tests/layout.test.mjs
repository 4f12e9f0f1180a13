// The page's legibility: text contrast in every state, and the layout on a phone.
import assert from "node:assert/strict";
import { test } from "node:test";
import { openPage, workspace } from "./page-driver.mjs";

/** Runs in the page. Returns the number of visible texts, and those with a contrast ratio below WCAG's 4.5. */
function findLowContrastTexts() {
  const parseRgba = (color) => [...color.match(/[\d.]+/g).map(Number), 1].slice(0, 4);
  const blend = (top, bottom, alpha = top[3]) => bottom.map((value, index) => alpha * top[index] + (1 - alpha) * value);
  const linearize = (value) => (value <= 10 ? value / 3294 : (value / 269 + 0.0521) ** 2.4);
  // Includes the offset of 0.05 from WCAG's formula for the contrast ratio.
  const getLuminance = (color) =>
    [0.2126, 0.7152, 0.0722].reduce((sum, weight, index) => sum + weight * linearize(color[index]), 0.05);
  const hasText = (element) =>
    element.matches("input:not([type=checkbox], [type=file]), select") ||
    [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  const elements = [...document.body.querySelectorAll(":not(svg *, option)")].filter(
    (element) => hasText(element) && element.checkVisibility(),
  );
  const lowContrast = elements.filter((element) => {
    const styles = [];
    for (let ancestor = element; ancestor; ancestor = ancestor.parentElement)
      styles.unshift(getComputedStyle(ancestor));
    const background = styles.reduce(
      (bottom, style) => blend(parseRgba(style.backgroundColor), bottom),
      [255, 255, 255],
    );
    const opacity = styles.reduce((product, style) => product * style.opacity, 1);
    const foreground = blend(parseRgba(styles.at(-1).color), background, opacity);
    const ratio = getLuminance(foreground) / getLuminance(background);
    return Math.max(ratio, 1 / ratio) < 4.5;
  });
  return { textCount: elements.length, lowContrast: lowContrast.map((element) => element.outerHTML.slice(0, 120)) };
}

test("every text has sufficient contrast in both color schemes and every state", async (t) => {
  const { page, clickButton, chooseFiles } = await openPage(t);
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("DOM.enable");
  await devtools.send("CSS.enable");
  async function assertContrast(stateName) {
    const { root } = await devtools.send("DOM.getDocument");
    const selector = "a, button, select, input, summary, .drop";
    const { nodeIds } = await devtools.send("DOM.querySelectorAll", { nodeId: root.nodeId, selector });
    for (const forcedPseudoClasses of [["hover"], ["hover", "active", "focus"], ["focus", "focus-visible"], []]) {
      await Promise.all(
        nodeIds.map((nodeId) => devtools.send("CSS.forcePseudoState", { nodeId, forcedPseudoClasses })),
      );
      for (const colorScheme of ["light", "dark"]) {
        await page.emulateMedia({ colorScheme });
        const { textCount, lowContrast } = await page.evaluate(findLowContrastTexts);
        assert.ok(textCount > 50);
        assert.deepEqual(lowContrast, [], `${stateName}, ${colorScheme}, ${forcedPseudoClasses}`);
      }
    }
  }
  await page.click("summary");
  await clickButton("the marked copy");
  await assertContrast("found");
  await clickButton("the unmarked original");
  await chooseFiles("mark-module", workspace.writeFile("empty", ""));
  await assertContrast("not found, an error, and disabled buttons");
});

test("on a phone, nothing overflows horizontally and each result scrolls into view", async (t) => {
  const viewport = { width: 320, height: 568 };
  const { page, clickButton, chooseFiles } = await openPage(t, { viewport, hasTouch: true });
  async function assertInViewport(selector) {
    const { y } = await page.locator(selector).first().boundingBox();
    assert.ok(y >= 50 && y <= viewport.height - 40, `${selector} is at y = ${y}`);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), viewport.width);
  }
  /** With the button at the bottom of the viewport, its result starts outside the viewport. */
  async function clickAtBottom(name) {
    await page.getByRole("button", { name, exact: true }).evaluate((button) => button.scrollIntoView({ block: "end" }));
    await clickButton(name);
  }
  assert.equal(await page.evaluate(() => scrollY), 0, "the initial marking does not scroll");
  await clickAtBottom("Mark the module");
  await assertInViewport("#mark-read bdi");
  await clickAtBottom("Run: Strip");
  await assertInViewport("#strip .gauge");
  await clickAtBottom("Verify");
  await assertInViewport("#verify-status .error");
  await clickAtBottom("the marked copy");
  await assertInViewport("#verify-result h3");
  await clickAtBottom("Verify");
  await assertInViewport("#verify-result h3");
  await chooseFiles("mark-module", workspace.writeFile(`${"long".repeat(30)}.wasm`, ""));
  await assertInViewport("#mark-status .error");
});
