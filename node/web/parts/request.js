// What a request asks for. Nothing is left out for being unknown, and a command is never cut.

import { exact, h } from "../lib/dom.js";
import { diff } from "./text.js";

/** The names that harnesses give to the text that an edit replaces, and to the new text. */
const OLD = /^old_?(string|text)$/i;
const NEW = /^new_?(string|text)$/i;
const FIRST_DIFF_CHARS = 3000;
const MAX_DEPTH = 2;

/** @typedef {[name: string, text: string][]} Fields */

/** @param {Approval} request */
export function requested({ kind, detail }) {
  if (kind === "question") return h("p", "question", detail);
  if (kind === "edit") return edit(detail, 0) ?? diff(detail, FIRST_DIFF_CHARS);
  const input = kind === "tool" && fromJson(detail);
  if (!input) return h("pre", "code", exact(detail));
  return h(
    "div",
    "fields",
    input.map(([name, text]) => field(name, h("pre", "code", exact(text)))),
  );
}

/**
 * @param {string} name
 * @param {HTMLElement} value
 */
const field = (name, value) => h("div", "field", h("span", "name", exact(name)), value);

/**
 * The arguments of an editing tool, with old and new text marked as in a diff.
 * @param {string} detail
 * @param {number} depth
 * @returns {HTMLElement | undefined}
 */
function edit(detail, depth) {
  const fields = fromOutline(detail);
  if (!fields) return undefined;
  /** @type {(sign: string, name: RegExp) => string[]} */
  const marked = (sign, name) =>
    fields.filter((it) => name.test(it[0])).map((it) => sign + it[1].replaceAll("\n", `\n${sign}`));
  const change = [...marked("-", OLD), ...marked("+", NEW), ...marked("+", /^content$/)];
  const others = fields.filter(
    ([name]) => !OLD.test(name) && !NEW.test(name) && name !== "content",
  );
  const drawn = others.map(([name, text]) => {
    const inner = depth < MAX_DEPTH && /^(edits|\d+)$/.test(name) && edit(text, depth + 1);
    if (inner) return inner;
    return field(
      name,
      name === "diff" ? diff(text, FIRST_DIFF_CHARS) : h("pre", "value", exact(text)),
    );
  });
  return h("div", "fields", drawn, change.length > 0 && diff(change.join("\n"), FIRST_DIFF_CHARS));
}

/**
 * Reads the form that the node gives to an edit: `name: text`, or `name:` over indented lines.
 * @param {string} detail
 */
function fromOutline(detail) {
  /** @type {[string, string[]][]} */
  const fields = [];
  for (const line of detail.split("\n")) {
    const [head, last] = [/^(\w+):(?: (.*))?$/s.exec(line), fields.at(-1)];
    if (head) fields.push([head[1], head[2] === undefined ? [] : [head[2]]]);
    else if (last && line.startsWith("  ")) last[1].push(line.slice(2));
    else return undefined;
  }
  return /** @type {Fields} */ (fields.map(([name, lines]) => [name, lines.join("\n")]));
}

/**
 * A tool's arguments, if reading them as JSON loses nothing.
 * @param {string} detail
 * @returns {Fields | undefined}
 */
function fromJson(detail) {
  try {
    const input = JSON.parse(detail);
    if (!detail.startsWith('{"') || JSON.stringify(input) !== detail) return undefined;
    return Object.entries(input).map(([name, value]) => [
      name,
      typeof value === "string" ? value : JSON.stringify(value, null, 2),
    ]);
  } catch {
    return undefined;
  }
}
