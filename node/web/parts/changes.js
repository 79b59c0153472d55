// What a worker changed in the code that went with an ask.

import { exact, fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { note, problem, withCode } from "./pane.js";
import { diff } from "./text.js";

const MAX_FILES = 300;
/** A change of up to this many files is shown without a tap on each. */
const MAX_UNFOLDED = 3;
const FIRST_CHARS = 8000;
/** They repeat the file's name. Only a line feed ends a line, so none of its content can match. */
const HEADERS = /(?<=^|\n)(diff --git [^\n]*\n|index [^\n]*\n(--- [^\n]*\n\+\+\+ [^\n]*\n)?)/g;

/**
 * @param {Live} live
 * @param {Flight} flight
 * @param {Schemas["ChangesView"]} changes
 */
export function changesOf(live, { id: handle, bindingRef, origin }, { files, left }) {
  const list = h("div", "group");
  const read = async () => {
    try {
      const listed = (await live.call("/v1/flights/diff", { handle, maxBytes: 0 })).files;
      const open = files <= MAX_UNFOLDED;
      fill(
        list,
        listed.slice(0, MAX_FILES).map((change) => file(live, handle, change, open)),
      );
    } catch (error) {
      fill(list, problem(error), h("button", { class: "more", onclick: read }, "Try again"));
    }
  };
  read();
  const rest = files > MAX_FILES ? `The first ${MAX_FILES} files are listed. ` : "";
  const apply = `${rest}To take the changes, run \`scout apply ${bindingRef}\` on ${origin.name}.`;
  return h(
    "section",
    { "aria-label": "Changes" },
    h("h2", "label", `${count(files, "file")} changed`),
    list,
    files > 0 && h("p", "hint", withCode(apply)),
    left.length > 0 && note("waiting", `These could not come home: ${left.join(", ")}`),
  );
}

/**
 * Its diff is fetched when it is unfolded.
 * @param {Live} live
 * @param {string} handle
 * @param {Schemas["FileChange"]} change
 * @param {boolean} open
 */
function file(live, handle, change, open) {
  const { path, oldPath, kind, insertions, deletions } = change;
  const name = h("span", "path", exact(oldPath ? `${oldPath} → ${path}` : path));
  const lines =
    typeof insertions === "number"
      ? [h("ins", {}, `+${insertions}`), h("del", {}, `−${deletions}`)]
      : h("span", "time", "binary");
  const body = h("div");
  const summary = h("summary", {}, name, kind !== "modified" && h("span", "time", kind), lines);
  const details = h("details", { class: "fold file", open }, summary, body);
  details.addEventListener("toggle", async () => {
    if (!details.open || body.querySelector(".diff")) return;
    try {
      const paths = oldPath ? [oldPath, path] : [path];
      const { patch, truncated } = await live.call("/v1/flights/diff", { handle, paths });
      const cut =
        truncated && h("p", "hint", withCode("It is cut here. `scout diff` has the rest."));
      fill(body, diff(patch.replace(HEADERS, ""), FIRST_CHARS), cut);
    } catch (error) {
      fill(body, problem(error));
    }
  });
  return details;
}
