// A flight's live output: what the agent says, and the tools that it calls.

import { h, patch } from "../lib/dom.js";
import { keepAtEnd } from "./pane.js";
import { plain, prose } from "./text.js";

/** The end of a long run is what a watcher wants, and `scout tail` has the rest. */
const MAX_ENTRIES = 200;
const MAX_CHARS = 200_000;
/** Streamed text is drawn again as it grows, so it is cut into entries of about this size. */
const ENTRY_CHARS = 8000;
const RETRY_MS = 1000;
const HIDDEN_MS = 60_000;

/** @typedef {{key: string, kind: OutputItem["kind"], name: string, text: string}} Entry */

/**
 * Follows the output into `element` until it ends or `signal` does.
 * @param {Live} live
 * @param {string} handle
 * @param {HTMLElement} element
 * @param {HTMLElement | null} scroll To be kept at its end.
 * @param {AbortSignal} signal
 */
export async function followOutput(live, handle, element, scroll, signal) {
  /** @type {Entry[]} */
  const entries = [];
  let [cursor, count, chars] = [0, 0, 0];
  while (!signal.aborted) {
    // A browser allows a host six connections, for all of its tabs.
    while (document.hidden) await live.pause(HIDDEN_MS);
    const page = await live
      .poll("/v1/flights/output", { handle, cursor }, signal)
      .catch(() => null);
    if (!page) {
      await live.pause(RETRY_MS);
      continue;
    }
    cursor = page.cursor;
    for (const item of page.items) {
      const [name, text] = item.kind === "tool" ? [item.name, item.input] : ["", item.text];
      const last = entries.at(-1);
      const goesOn = item.kind === "assistant" && last?.kind === "assistant";
      if (goesOn && last.text.length < ENTRY_CHARS) last.text += text;
      else entries.push({ key: String(count++), kind: item.kind, name, text });
      chars += text.length;
      while (entries.length > MAX_ENTRIES || chars > MAX_CHARS) {
        chars -= entries.shift()?.text.length ?? chars;
      }
    }
    const remark =
      (count > entries.length && "Earlier output is left out here. `scout tail` prints it all.") ||
      (page.ended && !count && "There is no output, or its node is offline.");
    const draw = () =>
      patch(element, [
        remark ? { key: remark, make: () => h("div", "hint", prose(remark)) } : null,
        ...entries.map((it) => ({ key: it.key, shows: it.text.length, make: () => entry(it) })),
      ]);
    if (scroll) keepAtEnd(scroll, draw);
    else draw();
    if (page.ended) return;
    await live.pause();
  }
}

/** @param {Entry} entry */
function entry({ kind, name, text }) {
  if (kind === "assistant") return prose(text);
  if (kind === "system") return h("p", "hint", text);
  const label = kind === "tool" ? h("strong", {}, name) : h("span", {}, "↳");
  const summary = h("summary", {}, label, h("span", "gist", gist(text)));
  const details = h("details", `step ${kind}`, summary);
  details.addEventListener("toggle", () => details.append(plain(text)), { once: true });
  return details;
}

/**
 * One line that stands for a tool's input or result.
 * @param {string} text
 */
function gist(text) {
  const start = text.slice(0, 400);
  const telling = /"(?:command|file_?[pP]ath|path|pattern|query|url)":"((?:[^"\\]|\\.)*)/.exec(
    start,
  );
  return (telling?.[1].replace(/\\(["\\])/g, "$1") ?? start.trim()).split("\n", 1)[0];
}
