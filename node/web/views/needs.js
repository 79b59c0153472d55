// What waits for the user, on any node.

import { h, patch } from "../lib/dom.js";
import { count } from "../lib/format.js";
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
    const known = live.connected ? nodes.filter((node) => node.current).length : 0;
    const text = known
      ? `No agent on ${known === nodes.length ? "any node" : count(known, "online node")} waits for you.`
      : "Nothing waited when the connection was lost.";
    const make = () => empty("done", known === nodes.length ? "All clear" : "Nothing known", text);
    patch(cards, waiting.length ? waiting : [{ key: "none", shows: text, make }]);
    patch(notes, absentNodes(live, "its new requests cannot be seen"));
    const open = flights.filter((flight) => isOpen(flight) && !flight.approvals.length);
    patch(
      rows,
      open.slice(0, MAX_UNDER_WAY).map((flight) => flightRow(live, flight)),
    );
    underWay.hidden = !open.length;
  });
  return view;
}
