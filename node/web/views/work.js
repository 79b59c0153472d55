// The flights of every node.

import { h, patch } from "../lib/dom.js";
import { absentNodes, flightRow, isOpen } from "../parts/flights.js";
import { empty, note, pane, withCode } from "../parts/pane.js";

/** @type {[string, (flight: Flight) => boolean][]} */
const GROUPS = [
  ["Needs you", (flight) => flight.approvals.length > 0],
  ["Under way", (flight) => isOpen(flight) && !flight.approvals.length],
  ["Ended", (flight) => !isOpen(flight)],
];

/** The node that the list is narrowed to. It outlasts the view. */
let only = "";

/** @type {View} */
export function work({ live, signal }) {
  const filter = h("div", { class: "chips", role: "group", "aria-label": "Node" });
  const notes = h("div", "stack");
  const groups = GROUPS.map(([title, holds]) => {
    const rows = h("ul", "group");
    return { holds, rows, section: h("section", {}, h("h2", "label", title), rows) };
  });
  const view = pane({ title: "Work" }, filter, notes, ...groups.map(({ section }) => section));

  /** @param {{id: string, name: string}} node */
  const chip = ({ id, name }) => {
    const onclick = () => {
      only = id;
      draw();
    };
    const make = () =>
      h("button", { "aria-pressed": String(only === id), onclick }, h("span", {}, name));
    return { key: id, shows: [name, only === id], make };
  };
  const draw = () => {
    const { nodes, flights } = live.overview;
    if (!nodes.some(({ id }) => id === only)) only = "";
    const chosen = nodes.filter(({ id }) => !only || id === only);
    const listed = flights
      .filter((flight) => !only || flight.executor.id === only)
      .sort((a, b) => (b.completedAt ?? b.createdAt) - (a.completedAt ?? a.createdAt));
    filter.hidden = nodes.length < 2;
    patch(filter, [{ id: "", name: "All" }, ...nodes].map(chip));
    const none = !listed.length && chosen.some((node) => node.current);
    const cut = "Only the newest open asks are listed. `scout status --all` has more.";
    patch(notes, [
      absentNodes(live, "Work there is shown as last known.", chosen),
      chosen.some((node) => node.truncated) && {
        key: "cut",
        make: () => note("queued", withCode(cut)),
      },
      none && {
        key: "none",
        make: () => empty("work", "No work yet", "Asks appear here as they start."),
      },
    ]);
    for (const { holds, rows, section } of groups) {
      patch(
        rows,
        listed.filter(holds).map((flight) => flightRow(live, flight)),
      );
      section.hidden = !rows.children.length;
    }
  };
  live.watch(signal, draw);
  return view;
}
