// The frame of every view, and the small pieces that several share.

import { h, setText } from "../lib/dom.js";
import { capital, refusal } from "../lib/format.js";
import { icon } from "./icons.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {import("./icons.js").IconName} IconName */

/** The API words these for a terminal. */
const IN_PLAIN_WORDS = new Map([
  ["unreachable", ["No reply came. Try again: it will not be done twice."]],
  ["unknown_handle", ["No node that is online has this ask."]],
  ["not_pending", ["This request was answered already, or it has expired."]],
]);

/**
 * A title bar, content that scrolls, and perhaps a footer that does not.
 * @param {{title: string, back?: string, actions?: Child, footer?: Child}} parts
 * @param {...Child} content
 */
export function pane({ title, back, actions, footer }, ...content) {
  const heading = h("h1", { tabindex: -1 }, title);
  const up =
    back && h("a", { class: "round back", href: back, "aria-label": "Back" }, icon("back"));
  const scroll = h("div", { class: "scroll", tabindex: 0 }, h("div", "content", ...content));
  const bar = h("header", back ? "bar inner" : "bar", up, heading, actions);
  return { element: h("div", "pane", bar, scroll, footer), heading, scroll };
}

/**
 * Keeps the end in view through `change`, unless the reader has scrolled away from it.
 * @param {HTMLElement} scroll
 * @param {() => void} change
 */
export function keepAtEnd(scroll, change) {
  const atEnd = scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < 48;
  change();
  if (atEnd) scroll.scrollTop = scroll.scrollHeight;
}

/**
 * @param {IconName} name
 * @param {string} title
 * @param {...Child} text
 */
export const empty = (name, title, ...text) =>
  h("div", "empty", icon(name), h("h2", {}, title), h("p", {}, ...text));

/**
 * @param {IconName} name
 * @param {...Child} text
 */
export const note = (name, ...text) => h("div", "note", icon(name), h("p", {}, ...text));

/**
 * Text with its `commands` set off.
 * @param {string} text
 */
export const withCode = (text) =>
  text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** @param {string} what */
export function needsControl(what) {
  const cure = "Pair it again with `scout pair --control`.";
  return note("lock", withCode(`This device has no control, so it cannot ${what}. ${cure}`));
}

/** @param {unknown} error */
export function problem(error) {
  const { code, message, next, candidates = [] } = refusal(error);
  const lines = IN_PLAIN_WORDS.get(code) ?? [message, ...candidates, next ?? ""];
  const text = lines.filter(Boolean).map((line) => h("p", {}, withCode(capital(line))));
  return h("div", { class: "problem", role: "alert" }, text);
}

/**
 * Says something briefly, on screen and to a screen reader.
 * @param {string} text
 */
export function toast(text) {
  const shown = h("p", "toast", text);
  shown.addEventListener("animationend", () => shown.remove());
  document.getElementById("toasts")?.replaceChildren(shown);
}

/**
 * The same, to a screen reader only.
 * @param {string} text
 */
export function announce(text) {
  const region = document.getElementById("announcements");
  if (region) setText(region, text);
}

/**
 * @param {{title: string, text: string, yes: string, no: string}} words
 * @returns {Promise<boolean>}
 */
export function confirmed({ title, text, yes, no }) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), h("p", {}, text));
  const choices = [
    h("button", { class: "button", onclick: () => dialog.close() }, no),
    h("button", { class: "button danger", onclick: () => dialog.close("yes") }, yes),
  ];
  dialog.append(h("div", "actions", choices));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
