// A request for permission, or a question, with the buttons that answer it.

import { exact, fill, h } from "../lib/dom.js";
import { steady } from "../lib/steady.js";
import { composer } from "./composer.js";
import { where } from "./flights.js";
import { icon } from "./icons.js";
import { note, problem, toast } from "./pane.js";
import { requested } from "./request.js";

const TITLES = {
  command: "Run a command",
  edit: "Change a file",
  tool: "Use a tool",
  question: "Question",
};

/**
 * A card for each open request of `flight`. A card stays for as long as its request does.
 * @param {Live} live
 * @param {Flight} flight
 * @param {{linked: boolean}} options Whether it says which flight it belongs to.
 * @returns {import("../lib/dom.js").Item[]}
 */
export function approvalCards(live, flight, { linked }) {
  return flight.approvals.map((request) => ({
    key: `${flight.id}/${request.id}`,
    shows: flight.reachable,
    make: () => card(live, flight, request, linked),
  }));
}

/**
 * @param {Live} live
 * @param {Flight} flight
 * @param {Approval} request
 * @param {boolean} linked
 */
function card(live, flight, request, linked) {
  const errors = h("div");
  const controls = h("fieldset");

  /** @param {Decision} decision */
  const decide = async (decision) => {
    const body = { handle: flight.id, request: request.id, decision };
    await live.call("/v1/flights/decide", body);
    // Not "approved": only the executor knows whether this answer was the first.
    const word = decision === "allow" ? "Approval" : decision === "deny" ? "Denial" : "Answer";
    toast(`${word} ${flight.reachable ? "sent to" : "queued for"} ${flight.executor.name}`);
  };
  /** @type {(label: string, decision: Decision, look?: string) => HTMLElement} */
  const button = (label, decision, look = "") => {
    const onclick = async () => {
      // Focus must not fall to the next card, where a second Enter would answer that.
      element.closest(".pane")?.querySelector("h1")?.focus();
      controls.disabled = true;
      fill(errors);
      await decide(decision).catch((error) => {
        controls.disabled = false;
        fill(errors, problem(error));
      });
    };
    return h("button", { class: `button ${look}`, type: "button", onclick }, label);
  };

  const { kind } = request;
  if (!live.control) {
    const why = `This device has no control, so it cannot ${kind === "question" ? "answer" : "approve"}.`;
    fill(controls, h("div", "actions", button("Deny", "deny")), h("p", "hint", why));
  } else if (kind === "question") {
    const options = request.options.map((answer) => button(answer, { answer }, "option"));
    const own = composer({
      key: `answer/${flight.id}/${request.id}`,
      label: "Your answer",
      action: "Send answer",
      terms: (/** @type {string} */ answer) => ({ answer }),
      send: decide,
    });
    fill(controls, options, own, button("Decline to answer", "deny", "text"));
  } else {
    const choices = [button("Deny", "deny"), button("Approve", "allow", "primary")];
    fill(controls, h("div", "actions", choices));
  }

  const title = TITLES[kind];
  const tool = kind !== "question" && h("span", "tag", exact(request.title));
  const source = [h("strong", {}, where(flight)), h("span", "about", flight.title)];
  const href = `#/work/${flight.id}`;
  const away = `${flight.executor.name} cannot be reached, so this request may have ended.`;
  const element = h(
    "article",
    { class: "card approval", "aria-label": `${title}, from ${where(flight)}` },
    linked && h("a", { class: "source", href }, h("span", "lines", source), icon("next")),
    h("h2", {}, icon("waiting"), title, tool),
    requested(request),
    !flight.reachable && note("offline", away),
    errors,
    controls,
  );
  return steady(element);
}
