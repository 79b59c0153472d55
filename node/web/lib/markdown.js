// The Markdown that agents write, as DOM nodes. HTML stays text, an image becomes a link, and a
// link leads only to the web or to mail.

import { h } from "./dom.js";

/** Past this, nested lists, quotes and emphasis stay text. */
const MAX_DEPTH = 8;
const MAX_COLUMNS = 32;

const FENCE = /^ {0,3}(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6})[ \t]+(.*)/;
const RULE = /^ {0,3}([-*_])(?: ?\1){2,80} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})([-*+]|\d{1,9}[.)]) {1,4}/;
const DIVIDER = /^(?=.*\|)(?=.*-)[ |:-]+$/;
// Every span has a longest length, so that text full of unclosed marks costs linear time.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,3})(?!`)(?<code>.{1,1000}?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,99}\)){1,2000})(?: "[^"]{0,200}")?\)/,
    /<(?<angled>https?:\/\/[^\s<>]{1,2000})>/,
    /\b(?<bare>https?:\/\/[^\s<>]{0,2000}[\w/=#-])/,
    /(?<stars>\*{1,3})(?<starred>[^\s*](?:.{0,1000}?[^\s*])??)\k<stars>(?!\*)/,
    /(?<!\w)(?<bars>_{1,2})(?<barred>[^\s_](?:.{0,1000}?[^\s_])??)\k<bars>(?!\w)/,
    /~~(?<struck>[^\s~][^~]{0,1000})~~/,
  ]
    .map((part) => part.source)
    .join("|"),
  "gs",
);

/**
 * Draws one piece of a text. A code block that the piece leaves open goes on in the next.
 * @param {string} text
 * @param {{fence?: string}} carried
 */
export function markdown(text, carried = {}) {
  const lines = text.split(/\r?\n/);
  if (carried.fence) lines.unshift(carried.fence);
  carried.fence = undefined;
  return blocks(lines, 0, carried);
}

/**
 * @param {string[]} lines
 * @param {number} depth
 * @param {{fence?: string}} carried
 * @returns {HTMLElement[]}
 */
function blocks(lines, depth, carried = {}) {
  const made = [];
  let at = 0;
  /** @param {(line: string) => unknown} belongs */
  const take = (belongs) => {
    const start = at;
    while (at < lines.length && belongs(lines[at])) at++;
    return lines.slice(start, at);
  };
  const nests = depth < MAX_DEPTH;
  const startsTable = () => lines[at].includes("|") && DIVIDER.test(lines[at + 1] ?? "");
  while (at < lines.length) {
    const line = lines[at];
    const [fence, heading, item] = [FENCE.exec(line)?.[1], HEADING.exec(line), ITEM.exec(line)];
    if (!line.trim()) at++;
    else if (fence) {
      at++;
      const closes = new RegExp(`^ {0,3}${fence[0]}{${fence.length},} *$`);
      const code = take((next) => !closes.test(next)).join("\n");
      if (at++ === lines.length) carried.fence = fence;
      made.push(h("pre", "code", code));
    } else if (heading) {
      at++;
      // The page's own headings take the first two levels.
      made.push(h("h3", `level-${heading[1].length}`, inline(heading[2])));
    } else if (RULE.test(line)) {
      at++;
      made.push(h("hr"));
    } else if (nests && QUOTE.test(line)) {
      const quoted = take((next) => QUOTE.test(next)).map((next) => next.replace(QUOTE, ""));
      made.push(h("blockquote", {}, blocks(quoted, depth + 1)));
    } else if (nests && item) {
      const start = parseInt(item[2]);
      const list = isNaN(start) ? h("ul") : h("ol", { start });
      for (let next; (next = ITEM.exec(lines[at] ?? ""));) {
        if (isNaN(parseInt(next[2])) !== isNaN(start)) break;
        const first = lines[at++].slice(next[0].length).replace(/^\[([ x])\] /i, checkbox);
        const inside = " ".repeat(next[1].length + 2);
        const indent = new RegExp(`^ {0,${next[0].length}}`);
        const rest = take((more) => !more.trim() || more.startsWith(inside));
        const own = [first, ...rest.map((more) => more.replace(indent, ""))];
        list.append(h("li", {}, blocks(own, depth + 1)));
      }
      made.push(list);
    } else if (startsTable() && cells(line).length <= MAX_COLUMNS) {
      made.push(table([line, lines[(at += 2) - 1], ...take((next) => next.includes("|"))]));
    } else {
      at++;
      const starts = [FENCE, HEADING, RULE, QUOTE, ITEM];
      const goesOn = (/** @type {string} */ next) =>
        next.trim() && !starts.some((start) => start.test(next)) && !startsTable();
      made.push(h("p", { dir: "auto" }, inline([line, ...take(goesOn)].join("\n"))));
    }
  }
  return made;
}

/** @param {string} box */
const checkbox = (box) => (box[1] === " " ? "☐ " : "☑ ");

/** @param {string} row */
function cells(row) {
  const inner = row.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** @param {string[]} rows */
function table([head, divider, ...body]) {
  const sides = cells(divider).map((cell) => (cell.endsWith(":") ? "end" : ""));
  /** @type {(tag: "th" | "td", row: string) => HTMLElement} */
  const draw = (tag, row) => {
    const drawn = cells(row).map((cell, column) => h(tag, sides[column] ?? "", inline(cell)));
    return h("tr", {}, drawn);
  };
  const rows = body.map((row) => draw("td", row));
  const whole = h("table", {}, h("thead", {}, draw("th", head)), h("tbody", {}, rows));
  return h("div", { class: "table", tabindex: 0 }, whole);
}

/**
 * @param {string} text
 * @returns {(Node | string)[]}
 */
function inline(text, depth = 0) {
  if (depth > MAX_DEPTH) return [text];
  const made = [];
  let at = 0;
  for (const match of text.matchAll(INLINE)) {
    made.push(text.slice(at, match.index), span(match.groups ?? {}, depth + 1) ?? match[0]);
    at = match.index + match[0].length;
  }
  return [...made, text.slice(at)];
}

/**
 * @param {Record<string, string | undefined>} found
 * @param {number} depth
 */
function span(found, depth) {
  const [marks, marked] = [found.stars ?? found.bars, found.starred ?? found.barred];
  const address = found.target ?? found.angled ?? found.bare;
  if (found.code) return h("code", {}, found.code);
  if (found.struck) return h("s", {}, inline(found.struck, depth));
  if (marks && marked) return h(marks.length > 1 ? "strong" : "em", {}, inline(marked, depth));
  if (!address) return found.escaped;
  if (!/^(https?:\/\/|mailto:)/i.test(address)) return undefined;
  const props = { href: address, title: address, target: "_blank", rel: "noopener noreferrer" };
  const label = found.label?.replaceAll("`", "") || address;
  return h("a", props, label);
}
