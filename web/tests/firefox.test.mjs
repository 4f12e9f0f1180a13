// This test uses Puppeteer, which drives a stock Firefox. Playwright needs a patched build.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { launch } from "puppeteer-core";
import { WEB_DIRECTORY, findExecutable, serveDirectory } from "./support.mjs";

test("marking, attacking and verifying work in Firefox", async (t) => {
  const server = await serveDirectory(join(WEB_DIRECTORY, "dist"));
  t.after(server.close);
  const browser = await launch({
    browser: "firefox",
    executablePath: process.env.FIREFOX ?? findExecutable("firefox-esr", "firefox"),
    // Disables DNS lookups, and smooth scrolling, which would move an element during a click.
    extraPrefsFirefox: { "network.dns.disabled": true, "ui.prefersReducedMotion": 1 },
  });
  t.after(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  const containsText = (selector, text) => document.querySelector(selector)?.innerText.includes(text);
  const waitForText = (selector, text) => page.waitForFunction(containsText, {}, selector, text);
  await page.goto(server.url);
  await waitForText("#sample-check", "every pixel is the same");

  await page.focus("#mark-message");
  await page.keyboard.press("End");
  await page.keyboard.type("x");
  await page.keyboard.press("Enter");
  await waitForText("#mark-read", "acme-042x");
  await page.waitForSelector("#see-steps [data-web]", { visible: true });

  await page.$eval("#renumber-locals button", (button) => button.click());
  await waitForText("#renumber-locals", "found and extracted");
  await page.$eval("#example-attacked", (button) => button.click());
  await waitForText("#verify-result", "Open the report");
  assert.match(await page.$eval("#verify-result", (result) => result.innerText), /^Found[^]*acme-042x/);
});
