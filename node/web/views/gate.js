// What shows before there is a session, and after it has ended.

import { fill, h } from "../lib/dom.js";
import { icon } from "../parts/icons.js";
import { withCode } from "../parts/pane.js";

const AGAIN = "Run `scout pair` on your machine and scan the new code.";
/** @type {Record<string, [string, string]>} */
const REASONS = {
  unpaired: [
    "Not paired",
    "Run `scout pair` on your machine and scan its code. On that machine itself, run `scout server open`.",
  ],
  denied: ["Pairing was declined", AGAIN],
  expired: ["This link has expired", `A link works once, for five minutes. ${AGAIN}`],
  revoked: ["This device is no longer paired", AGAIN],
  unreachable: [
    "Cannot reach Scout",
    "Trying again. Check that this device is on the same network or VPN.",
  ],
};

/** @param {string} code */
export function showReason(code) {
  const [title, text] = REASONS[code] ?? REASONS.unreachable;
  show(code === "unreachable" ? "offline" : "lock", title, h("p", {}, withCode(text)));
}

/** @param {string} code */
export function showCode(code) {
  const text = "Your machine shows a code too. Approve this device there if the two are the same.";
  show("mesh", "Confirm on your machine", h("p", "pairing-code", code), h("p", {}, text));
}

/**
 * @param {import("../parts/icons.js").IconName} name
 * @param {string} title
 * @param {...Node} content
 */
function show(name, title, ...content) {
  const app = document.getElementById("app");
  if (!app || app.querySelector(".gate h1")?.textContent === title) return;
  const heading = h("h1", { tabindex: -1 }, title);
  fill(app, h("main", "gate", h("span", "emblem", icon(name)), heading, content));
  document.title = "Scout";
  heading.focus();
}
