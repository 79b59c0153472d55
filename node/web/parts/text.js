// Text of any length. Only a piece is drawn at a time, so 32 MiB opens as fast as a paragraph.

import { exact, h, setText } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";

const PIECE_CHARS = 32_000;

/**
 * @param {string} className
 * @param {string} text
 * @param {(piece: string) => Node[]} draw
 * @param {number} firstChars
 */
function inPieces(className, text, draw, firstChars = PIECE_CHARS) {
  let at = 0;
  const more = h("button", { class: "more", type: "button", onclick: () => extend(PIECE_CHARS) });
  const element = h("div", className, more);
  /** @param {number} chars */
  const extend = (chars) => {
    let end = at + chars;
    if (end < text.length) {
      const lineEnd = text.slice(at, end).lastIndexOf("\n") + 1;
      // With no line to end on, at least keep a surrogate pair together.
      end = lineEnd ? at + lineEnd : end - Number((text.codePointAt(end - 1) ?? 0) > 0xffff);
    }
    more.before(...draw(text.slice(at, end).replace(/\n$/, "")));
    at = end;
    if (at >= text.length) more.remove();
    else setText(more, `Show more (${count(text.length - at, "character")} left)`);
  };
  extend(firstChars);
  return element;
}

/**
 * @param {string} text
 * @param {number} [firstChars]
 */
export function prose(text, firstChars) {
  const carried = {};
  return inPieces("prose", text, (piece) => markdown(piece, carried), firstChars);
}

/**
 * @param {string} text
 * @param {number} [firstChars]
 */
export const plain = (text, firstChars) =>
  inPieces("plain", text, (piece) => [h("p", { dir: "auto" }, piece)], firstChars);

/**
 * A unified diff, or lines that are marked like one.
 * @param {string} text
 * @param {number} [firstChars]
 */
export function diff(text, firstChars) {
  /** @param {string} line */
  const draw = (line) => {
    if (line.startsWith("@@")) return h("div", "hunk", exact(line));
    const tag = line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "div";
    return h(tag, {}, exact(line) || " ");
  };
  return inPieces("diff", text, (piece) => piece.split("\n").map(draw), firstChars);
}

/**
 * @param {string} text
 * @param {string} name
 */
export function download(text, name) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
