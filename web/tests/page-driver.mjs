// Drives the built page in Chromium. The tests of one file share the browser and the server.
import assert from "node:assert/strict";
import { join } from "node:path";
import { after } from "node:test";
import { WEB_DIRECTORY, createWorkspace, launchChromium, serveDirectory } from "./support.mjs";

const [browser, server] = await Promise.all([launchChromium(), serveDirectory(join(WEB_DIRECTORY, "dist"))]);
after(() => Promise.all([browser.close(), server.close()]));

export const pageUrl = server.url;
export const workspace = createWorkspace();

/** Opens a blank tab. After the test, asserts that the tab contacted no other origin, stored nothing and logged no error. */
export async function openTab(t, contextOptions) {
  const context = await browser.newContext({ reducedMotion: "reduce", ...contextOptions });
  context.setDefaultTimeout(Number(process.env.PAGE_TIMEOUT ?? 90_000));
  const page = await context.newPage();
  const requestedUrls = new Set();
  const errors = [];
  context.on("request", (request) => requestedUrls.add(request.url().replace(/^blob:/, "")));
  page.on("pageerror", (error) => errors.push(String(error)));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  t.after(async () => {
    const storage = await context.storageState({ indexedDB: true });
    await context.close();
    const foreignUrls = [...requestedUrls].filter((url) => !url.startsWith(pageUrl));
    assert.deepEqual(
      { foreignUrls, storage, errors },
      { foreignUrls: [], storage: { cookies: [], origins: [] }, errors: [] },
    );
  });

  const waitUntilIdle = () => page.waitForFunction(() => !document.querySelector('[aria-busy="true"]'));
  const getText = (selector) => page.innerText(selector);
  async function clickButton(name) {
    await page.getByRole("button", { name, exact: true }).click();
    await waitUntilIdle();
  }
  async function chooseFiles(containerId, paths) {
    await page.setInputFiles(`#${containerId} input`, paths);
    await waitUntilIdle();
  }
  /** Saves the target of a link in the workspace, and returns its file name. */
  async function downloadLink(name) {
    const link = page.getByRole("link", { name, exact: true });
    const [download] = await Promise.all([page.waitForEvent("download"), link.click()]);
    await download.saveAs(workspace.resolvePath(download.suggestedFilename()));
    return download.suggestedFilename();
  }
  /** Runs Verify on exactly these files of the workspace, and returns the displayed text. */
  async function verifyFiles(...fileNames) {
    await page.evaluate(() => {
      for (let button; (button = document.querySelector("#verify-files button"));) button.click();
    });
    await chooseFiles("verify-zone", fileNames.map(workspace.resolvePath));
    await clickButton("Verify");
    return getText("#verify-outcome");
  }
  /** Runs `startTask(argument)` in the page, and clicks Stop before the event loop continues. */
  async function startAndStop(statusId, startTask, argument) {
    await page.evaluate(
      `(${startTask})(${JSON.stringify(argument)}); document.querySelector("#${statusId} button").click()`,
    );
    await waitUntilIdle();
  }
  return {
    page,
    requestedUrls,
    errors,
    waitUntilIdle,
    getText,
    clickButton,
    chooseFiles,
    downloadLink,
    verifyFiles,
    startAndStop,
  };
}

/** Opens the page, and waits until the engine has marked and drawn the sample. */
export async function openPage(t, contextOptions) {
  const tab = await openTab(t, contextOptions);
  await tab.page.goto(pageUrl);
  await tab.page.waitForSelector("#mark-downloads a");
  await tab.waitUntilIdle();
  return tab;
}
