// A text box whose draft outlives the view, and which sends what was composed exactly once.

import { fill, h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { problem } from "./pane.js";

/** @typedef {{text?: string, sent?: string, requestId?: string}} Draft */

/**
 * @template {object} Terms
 * @typedef {object} Options
 * @property {string} key Names the draft.
 * @property {string} label
 * @property {string} [placeholder]
 * @property {string} action The name of the button.
 * @property {import("../lib/dom.js").Child} [fields] Makes it a whole form, with these on top.
 * @property {(text: string) => Terms} terms Everything that is sent.
 * @property {(terms: Terms, requestId: string) => Promise<unknown>} send
 */

/**
 * @template {object} Terms
 * @param {Options<Terms>} options
 */
export function composer({ key, label, placeholder = label, action, fields, terms, send }) {
  /** @type {Draft} */
  let draft = JSON.parse(sessionStorage.getItem(key) ?? "{}");
  let sending = false;
  const box = h("textarea", { "aria-label": label, placeholder, rows: 1, dir: "auto" });
  const errors = h("div");
  const button = fields
    ? h("button", "button primary wide", action)
    : h("button", { class: "round primary", "aria-label": action }, icon("send"));
  const form = fields
    ? h("form", "form", fields, box, errors, button)
    : h("form", "composer", errors, h("div", "entry", box, button));

  /** @param {Draft} next */
  const keep = (next) => {
    draft = next;
    button.disabled = !draft.text?.trim();
    sessionStorage.removeItem(key);
    try {
      if (draft.text) sessionStorage.setItem(key, JSON.stringify(draft));
    } catch {
      // A draft past the browser's quota lasts as long as this view.
    }
  };
  box.value = draft.text ?? "";
  keep(draft);
  box.addEventListener("input", () => keep({ ...draft, text: box.value }));
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) button.click();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (sending || !box.value.trim()) return;
    const composed = terms(box.value);
    const sent = JSON.stringify(composed);
    // The same thing sent again, even after a reload, is a retry of one request.
    const requestId = (draft.sent === sent && draft.requestId) || crypto.randomUUID();
    keep({ text: box.value, sent, requestId });
    box.readOnly = sending = true;
    form.ariaBusy = "true";
    fill(errors);
    try {
      await send(composed, requestId);
      box.value = "";
      keep({});
    } catch (error) {
      fill(errors, problem(error));
    }
    box.readOnly = sending = false;
    form.ariaBusy = "false";
  });
  return form;
}
