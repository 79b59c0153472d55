// One flight: its prompt, what the agent does, what it asks, and its answer.

import { fill, h, patch, setText } from "../lib/dom.js";
import { capital, clock, count, duration, refusal } from "../lib/format.js";
import { approvalCards } from "../parts/approval.js";
import { changesOf } from "../parts/changes.js";
import { composer } from "../parts/composer.js";
import { flightRow, isOpen, stateOf, where } from "../parts/flights.js";
import { icon } from "../parts/icons.js";
import { announce, confirmed, keepAtEnd, pane, problem, toast, withCode } from "../parts/pane.js";
import { download, plain, prose } from "../parts/text.js";
import { followOutput } from "../parts/transcript.js";

const FIRST_PROMPT_CHARS = 1200;
/** Longer answers are offered as a file, which a clipboard may not hold. */
const MAX_COPIED_CHARS = 200_000;

/** @type {View} */
export function flight({ live, signal, back }, handle) {
  const [earlier, later] = [h("ul", "group"), h("ul", "group")];
  const [prompt, output] = [h("div", "bubble mine"), h("div", "transcript")];
  const [cards, answer] = [h("div", "stack"), h("div", "stack")];
  const [facts, status, errors] = [h("dl", "facts"), h("div"), h("div")];
  const activity = h("details", "fold", h("summary", {}, "Activity"), output);
  const about = h("details", "fold", h("summary", {}, "Details"), facts);
  const cancel = h("button", { class: "button text bad", hidden: true }, "Cancel");
  const body = h("div", { class: "stack", hidden: true });
  fill(body, earlier, prompt, h("div", {}, about, activity), status, cards, answer, later);
  const footer = live.control && followUp(live, handle);
  const view = pane({ title: "Ask", back, actions: cancel, footer }, errors, body);

  /**
   * As last read by its handle, with its prompt and its answer.
   * @type {Flight | undefined}
   */
  let whole;
  /** @type {Flight | undefined} */
  let shown;
  const listed = () => live.overview.flights.find(({ id }) => id === (whole?.id ?? handle));

  const draw = () => {
    const now = whole && !isOpen(whole) ? whole : (listed() ?? whole);
    if (!now) return;
    if (!shown || isOpen(shown) !== isOpen(now)) activity.open = isOpen(now);
    if (shown && shown.state !== now.state) announce(stateOf(now)[2]);
    shown = now;
    [body.hidden, cancel.hidden] = [false, !isOpen(now)];
    setText(view.heading, where(now));
    const asked = whole?.prompt ?? now.title;
    patch(prompt, [
      { key: "text", shows: asked.length, make: () => plain(asked, FIRST_PROMPT_CHARS) },
    ]);
    patch(status, [
      { key: "now", shows: [stateOf(now), now.summary], make: () => statusLine(now) },
    ]);
    patch(cards, approvalCards(live, now, { linked: false }));
    patch(facts, factsOf(now));
    const { changes } = now;
    patch(answer, [
      now.denials.length > 0 && { key: "denials", make: () => denials(now) },
      now.output ? { key: "answer", make: () => answerOf(now) } : null,
      changes && { key: "changes", make: () => changesOf(live, now, changes) },
    ]);
    const turns = live.overview.flights.filter((it) => it.sessionId === now.sessionId).reverse();
    const rows = (/** @type {number} */ side) =>
      turns
        .filter((turn) => turn.id !== now.id && Math.sign(turn.createdAt - now.createdAt) === side)
        .map((turn) => flightRow(live, turn));
    patch(earlier, rows(-1).slice(-3));
    patch(later, rows(1).slice(0, 3));
  };
  // An answer is read from its start, and a run at its end.
  const redraw = () => (shown && isOpen(listed() ?? shown) ? keepAtEnd(view.scroll, draw) : draw());
  live.watch(signal, redraw);
  live.refresh(signal, async () => {
    const summary = listed();
    if (whole && (!isOpen(whole) || (summary && isOpen(summary)))) return;
    try {
      const request = { handle, withPrompt: true, withOutput: true };
      whole = await live.call("/v1/flights/get", request, signal);
      fill(errors);
      redraw();
    } catch (error) {
      if (refusal(error).code !== "unreachable") fill(errors, problem(error));
    }
  });

  const follow = () =>
    followOutput(live, handle, output, shown && isOpen(shown) ? view.scroll : null, signal);
  activity.addEventListener("toggle", follow, { once: true });
  cancel.addEventListener("click", async () => {
    const text = "The agent is stopped, with the asks that it made. What it has changed stays.";
    if (await confirmed({ title: "Cancel this ask?", text, yes: "Stop it", no: "Keep going" })) {
      await live.call("/v1/flights/cancel", { handle }).catch((error) => {
        fill(errors, problem(error)).scrollIntoView();
      });
    }
  });
  return view;
}

/**
 * @param {Live} live
 * @param {string} handle
 */
function followUp(live, handle) {
  return composer({
    key: `follow-up/${handle}`,
    label: "Follow up",
    action: "Send follow-up",
    terms: (body) => ({ body, wishes: { to: `ref:${handle.replace(/^ref:/, "")}` } }),
    send: async (terms, requestId) => {
      const accepted = await live.call("/v1/asks", { ...terms, requestId });
      location.hash = `#/work/${accepted.flight.id}`;
    },
  });
}

/** @param {Flight} flight */
function statusLine(flight) {
  const [name, tone] = stateOf(flight);
  const { startedAt, completedAt, summary } = flight;
  const took = startedAt && completedAt && h("span", "time", duration(completedAt - startedAt));
  const named = [flight.executor, flight.origin].some((node) =>
    summary.startsWith(`${node.name} `),
  );
  const text = h("p", {}, withCode(named ? summary : capital(summary)));
  return h("div", `status ${tone}`, icon(name, tone), text, took || null);
}

/** @param {Flight} flight */
function denials(flight) {
  const list = h("pre", "code", flight.denials.join("\n"));
  return h("section", {}, h("h2", "label", "Denied"), list);
}

/** @param {Flight} flight */
function answerOf({ output, id }) {
  const text = output ?? "";
  const save = () => download(text, `${id}.md`);
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied"), save);
  const [label, onclick] = text.length > MAX_COPIED_CHARS ? ["Download", save] : ["Copy", copy];
  const head = h(
    "div",
    "head",
    h("h2", "label", "Answer"),
    h("button", { class: "button text", onclick }, label),
  );
  return h("section", { "aria-label": "Answer" }, head, h("div", "card", prose(text)));
}

/** @param {Flight} flight */
function factsOf(flight) {
  const { harness, model, reasoningEffort } = flight.executionResolution;
  const runtime = [harness, model, reasoningEffort].map((it) => it.observed ?? it.resolved);
  const { usage } = flight;
  const cost = usage?.costUsd ? `, $${usage.costUsd.toFixed(2)}` : "";
  const facts = {
    Ref: flight.bindingRef,
    "Asked by": `${flight.requesterId} on ${flight.origin.name}`,
    Asked: clock(flight.createdAt),
    Runtime: runtime.filter(Boolean).join(" / "),
    Permissions: flight.permissions + (flight.permissionsUnenforced ? " (not enforced)" : ""),
    Revision: (flight.code?.head ?? flight.checkout?.revision)?.slice(0, 12),
    Withheld: flight.code?.withheld.join(", "),
    Labels: flight.labels.join(", "),
    "Its asks": flight.descendants.map(({ agentId, state }) => `${agentId}: ${state}`).join("\n"),
    Used: usage && count(usage.inputTokens + usage.outputTokens, "token") + cost,
  };
  return Object.entries(facts).map(([key, shows]) => {
    const make = () => h("div", {}, h("dt", {}, key), h("dd", {}, shows));
    return shows ? { key, shows, make } : null;
  });
}
