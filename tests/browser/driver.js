// Drives one Chromium page for mod.rs. Each line of stdin is `[verb, ...arguments]`, and is answered
// with a line `{"value": …}` or `{"error": …}`. Selectors are Playwright's.

import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium, devices } from "playwright-core";

const [executablePath, form] = process.argv.slice(2);
const isPhone = form === "phone";
const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic"],
});
const context = await browser.newContext({
  ...(isPhone
    ? { ...devices["Pixel 7"], viewport: { width: 390, height: 800 }, deviceScaleFactor: 2 }
    : { viewport: { width: 1280, height: 800 } }),
  // As a person does who goes on past the warning.
  ignoreHTTPSErrors: true,
  reducedMotion: "reduce",
});
context.setDefaultTimeout(60_000);
const page = await context.newPage();

/**
 * What no page should do: throw, break its policy, open a prompt or reach another origin.
 * @type {string[]}
 */
const faults = [];
let origin = "";
page.on("pageerror", (error) => faults.push(String(error.stack)));
page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
page.on(
  "console",
  (line) => /Content.Security|Trusted/.test(line.text()) && faults.push(line.text()),
);
page.on("request", (it) => new URL(it.url()).origin === origin || faults.push(it.url()));

/** @param {string} selector */
const find = (selector) => page.locator(selector).filter({ visible: true });

/** @type {Record<string, (...args: any[]) => unknown>} */
const verbs = {
  async open(url) {
    origin = new URL(url).origin;
    await page.goto("about:blank");
    await page.goto(url);
  },
  tap: (selector) => (isPhone ? find(selector).tap() : find(selector).click()),
  doubleTap: (selector) => find(selector).dblclick(),
  /** Puts a finger down, and leaves it there until `release`. */
  async hold(selector) {
    await find(selector).first().click({ trial: true });
    await find(selector).first().hover();
    await page.mouse.down();
  },
  release: () => page.mouse.up(),
  press: (key) => page.keyboard.press(key),
  fill: (selector, text) => find(selector).fill(text),
  choose: (selector, label) => find(selector).selectOption({ label }),
  sees: (selector) => find(selector).first().waitFor(),
  misses: (selector) => find(selector).first().waitFor({ state: "detached" }),
  text: (selector) => find(selector).innerText(),
  evaluate: (script) => page.evaluate(script),
  offline: (offline) => context.setOffline(offline),
  /** The next call of `path` reaches the node, and its reply is lost. */
  async loseReply(path) {
    await page.route(`**${path}`, (it) => it.fetch().then(() => it.abort()), { times: 1 });
  },
  scheme: (colorScheme) => page.emulateMedia({ colorScheme }),
  screenshot: (path) => page.screenshot({ path, animations: "disabled" }).then(() => null),
  /** What axe-core objects to, and anything that is too small for a finger or too wide. */
  async audit() {
    await page.evaluate(axe.source);
    const { violations } = /** @type {axe.AxeResults} */ (await page.evaluate("axe.run()"));
    const found = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
    return [...found, ...(await page.evaluate(misfits))];
  },
};

function misfits() {
  const all = (/** @type {string} */ selector) =>
    [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
  const small = all("a:not(p a, td a), button, input, select, summary, textarea").filter((it) => {
    const { width, height } = it.getBoundingClientRect();
    const zooms =
      it.matches("input, select, textarea") && parseInt(getComputedStyle(it).fontSize) < 16;
    return zooms || Math.min(width, height) < 43.5;
  });
  const wide = all("body, .scroll").filter((it) => it.scrollWidth > it.clientWidth);
  return [...small, ...wide].map(
    (element) =>
      `misfit: ${element.tagName}.${element.className} ${element.textContent?.slice(0, 80)}`,
  );
}

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, ...args] = JSON.parse(line);
  try {
    const value = (await verbs[verb](...args)) ?? null;
    if (faults.length) throw new Error(faults.join("\n"));
    console.log(JSON.stringify({ value }));
  } catch (error) {
    const shown = await page.locator("body").ariaSnapshot().catch(String);
    console.log(JSON.stringify({ error: [error, ...faults, shown.slice(0, 8000)].join("\n") }));
  }
}
await browser.close();
