// How flights and absent nodes appear in lists.

import { h } from "../lib/dom.js";
import { ago, nameOf } from "../lib/format.js";
import { icon } from "./icons.js";
import { note } from "./pane.js";

/** @typedef {import("../lib/dom.js").Item} Item */

/** @type {Record<Flight["state"], [import("./icons.js").IconName, string, string]>} */
const STATES = {
  queued: ["queued", "quiet", "Queued"],
  waking: ["running", "busy", "Starting"],
  running: ["running", "busy", "Running"],
  waiting: ["waiting", "urgent", "Needs you"],
  completed: ["done", "good", "Completed"],
  failed: ["failed", "bad", "Failed"],
  cancelled: ["stopped", "quiet", "Cancelled"],
};

/** @param {Flight} flight */
export const isOpen = ({ state }) => !["completed", "failed", "cancelled"].includes(state);

/** @param {Flight} flight */
export const where = (flight) => `${nameOf(flight.targetAgentId)} on ${flight.executor.name}`;

/**
 * Its icon, tone and name.
 * @param {Flight} flight
 * @returns {(typeof STATES)["queued"]}
 */
export function stateOf(flight) {
  if (isOpen(flight) && !flight.reachable) return ["offline", "quiet", "Unreachable"];
  if (flight.state === "waiting" && !flight.approvals.length) return ["queued", "busy", "Answered"];
  return STATES[flight.state];
}

/**
 * @param {Live} live
 * @param {Flight} flight
 * @returns {Item}
 */
export function flightRow(live, flight) {
  const [name, tone, state] = stateOf(flight);
  const time = ago(flight.completedAt ?? flight.createdAt, live.now);
  const about = [state, where(flight), flight.executionResolution.harness.resolved].join(" · ");
  const href = `#/work/${flight.id}`;
  const make = () => row(href, icon(name, tone), flight.title, about, time);
  return { key: flight.id, shows: [about, time, location.hash === href], make };
}

/**
 * @param {string} href
 * @param {Element} mark
 * @param {string} title
 * @param {string} about
 * @param {string} time
 */
export function row(href, mark, title, about, time) {
  const top = h(
    "span",
    "top",
    h("span", { class: "title", dir: "auto" }, title),
    h("span", "time", time),
  );
  const props = { class: "row", href, "aria-current": location.hash === href && "true" };
  return h("li", {}, h("a", props, mark, h("span", "lines", top, h("span", "about", about))));
}

/**
 * @param {Live} live
 * @param {MeshNode} node
 */
export function absence(live, node) {
  if (node.online) return "has not answered yet";
  return node.lastSeen ? `is offline, last seen ${ago(node.lastSeen, live.now)}` : "is offline";
}

/**
 * A note on the nodes that a list cannot speak for.
 * @param {Live} live
 * @param {string} consequence
 * @param {MeshNode[]} nodes
 * @returns {Item | null}
 */
export function absentNodes(live, consequence, nodes = live.overview.nodes) {
  const absent = nodes.filter((node) => !node.current);
  if (!absent.length) return null;
  const names = new Intl.ListFormat("en").format(absent.map(({ name }) => name));
  const several = absent.some(({ online }) => online) ? "cannot be heard" : "are offline";
  const text = ` ${absent.length > 1 ? several : absence(live, absent[0])}. ${consequence}`;
  const make = () => note("offline", h("strong", {}, names), text);
  return { key: "absent", shows: [names, text], make };
}
