// What waits for the user, on any node.

import { h, patch } from "../lib/dom.js";
import { approvalCards } from "../parts/approval.js";
import { absentNodes, flightRow, isOpen } from "../parts/flights.js";
import { empty, needsControl, pane } from "../parts/pane.js";

const MAX_UNDER_WAY = 5;

/** @type {View} */
export function needs({ live, signal }) {
  const [cards, notes, rows] = [h("div", "stack"), h("div", "stack"), h("ul", "group")];
  const underWay = h("section", {}, h("h2", "label", "Under way"), rows);
  const limits = !live.control && needsControl("approve, answer, ask or send");
  const view = pane({ title: "Needs you" }, cards, notes, limits, underWay);
  live.watch(signal, () => {
    const { flights, nodes } = live.overview;
    // The oldest first, so that a new request moves none of those on the screen.
    const waiting = flights.toReversed().flatMap((it) => approvalCards(live, it, { linked: true }));
    const [title, text] = !live.connected
      ? ["Nothing to answer", "No agent waited for you when the connection was lost."]
      : nodes.every((node) => node.current)
        ? ["All clear", "No agent on any node waits for you."]
        : ["Nothing to answer", "No agent waits for you on the nodes that can be heard."];
    const make = () => empty("done", title, text);
    patch(cards, waiting.length ? waiting : [{ key: "none", shows: text, make }]);
    patch(notes, [absentNodes(live, "New requests there cannot be seen.")]);
    const open = flights.filter((flight) => isOpen(flight) && !flight.approvals.length);
    patch(
      rows,
      open.slice(0, MAX_UNDER_WAY).map((flight) => flightRow(live, flight)),
    );
    underWay.hidden = !open.length;
  });
  return view;
}
