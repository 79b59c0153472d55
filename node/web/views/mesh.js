// The mesh as a picture, and the same in words.

import { h, patch, svg } from "../lib/dom.js";
import { capital, count, roundTrip } from "../lib/format.js";
import { absence } from "../parts/flights.js";
import { note, pane, withCode } from "../parts/pane.js";

const WIDTH = 360;
/** With more nodes, only this node's round trips fit in the picture. The list has the others. */
const MAX_ALL_LABELLED = 4;
/** With more, no figures fit at all. */
const MAX_ROOMY = 6;
const MAX_NAME_CHARS = 11;

/** @typedef {{x: number, y: number, degrees: number}} Place */
/** @typedef {{a: number, b: number, up: boolean, rttMs?: number | null}} Link */

/** @type {View} */
export function mesh({ live, signal }) {
  const [figure, rows] = [h("div", "stack"), h("ul", "group")];
  const view = pane({ title: "Mesh" }, figure, h("section", {}, h("h2", "label", "Nodes"), rows));
  live.watch(signal, () => {
    const { nodes } = live.overview;
    const alone = "This node has no members yet. `scout mesh invite` adds one.";
    patch(figure, [
      { key: "picture", shows: nodes, make: () => h("div", "card picture", picture(nodes)) },
      nodes.length === 1 && { key: "alone", make: () => note("mesh", withCode(alone)) },
    ]);
    patch(
      rows,
      nodes.map((node) => nodeRow(live, node)),
    );
  });
  return view;
}

/**
 * Each pair once. A link is drawn on the word of a node that is heard from now, and this node's
 * missing links are drawn as missing.
 * @param {MeshNode[]} nodes
 * @returns {Link[]}
 */
function linksOf(nodes) {
  /** @type {(from: MeshNode, to: MeshNode) => MeshNode["links"][0] | undefined} */
  const reported = (from, to) => from.links.find((link) => from.current && link.to === to.id);
  return nodes.flatMap((one, a) =>
    nodes.flatMap((other, b) => {
      const link = reported(one, other) ?? (one.local ? undefined : reported(other, one));
      return a < b && (link || one.local) ? [{ a, b, up: Boolean(link), rttMs: link?.rttMs }] : [];
    }),
  );
}

/** @param {MeshNode[]} nodes */
function picture(nodes) {
  const total = nodes.length;
  const places = nodes.map((_, index) => place(index, total));
  const links = linksOf(nodes);
  const lines = links.map(({ a, b, up }) => {
    const [{ x: x1, y: y1 }, { x: x2, y: y2 }] = [places[a], places[b]];
    return svg("line", { class: !up ? "down" : a ? "other" : "own", x1, y1, x2, y2 });
  });
  const labels = links.map(({ a, b, rttMs }) => {
    if (total > (a ? MAX_ALL_LABELLED : MAX_ROOMY) || typeof rttMs !== "number") return null;
    // The diagonals of a square cross in their middles.
    const share = total === 4 && b - a === 2 ? 0.34 : 0.5;
    const [from, to] = [places[a], places[b]];
    const [x, y] = [from.x + (to.x - from.x) * share, from.y + (to.y - from.y) * share];
    const pill = svg("rect", { x: x - 25, y: y - 10, width: 50, height: 20, rx: 10 });
    return svg("g", "rtt", pill, svg("text", { x, y }, roundTrip(rttMs)));
  });
  const marks = nodes.map((node, at) => mark(node, places[at], total));
  const online = nodes.filter((node) => node.online).length;
  const props = {
    class: total > MAX_ROOMY && "crowded",
    viewBox: `0 0 ${WIDTH} ${total < 3 ? 140 : total === 3 ? 304 : WIDTH}`,
    role: "img",
    "aria-label": `${online} of ${total} nodes are online. The list below has their links.`,
  };
  return svg("svg", props, lines, labels, marks);
}

/**
 * In a row, or round a circle from its top.
 * @param {number} index
 * @param {number} total
 * @returns {Place}
 */
function place(index, total) {
  const middle = WIDTH / 2;
  if (total < 3) return { x: middle + (index * 2 - total + 1) * 110, y: 58, degrees: 180 };
  const angle = (2 * Math.PI * index) / total;
  const [across, up] = total > MAX_ROOMY ? [98, 98] : [130, 120];
  const [x, y] = [middle + across * Math.sin(angle), middle - up * Math.cos(angle)];
  return { x, y, degrees: (360 * index) / total };
}

/**
 * A ring that fills with the node's load.
 * @param {MeshNode} node
 * @param {Place} place
 * @param {number} total
 */
function mark({ name, load, current, online, local }, { x, y, degrees }, total) {
  const roomy = total <= MAX_ROOMY;
  const r = roomy ? 28 : Math.min(13, 220 / total);
  const busy = current && load ? Math.min(1, load.running / load.slots) : 0;
  const arc = { r, pathLength: 1, "stroke-dasharray": `${busy} 1`, transform: "rotate(-90)" };
  const figure = current && load ? `${load.running}/${load.slots}` : online ? "…" : "offline";
  const short = name.length > MAX_NAME_CHARS ? `${name.slice(0, MAX_NAME_CHARS - 1)}…` : name;
  // In a crowd the names are spokes, turned so that none is upside down.
  const side = degrees < 180 ? 1 : -1;
  const label = roomy
    ? { y: (r + 15) * (degrees < 90 || degrees > 270 ? -1 : 1) }
    : { x: (r + 6) * side, transform: `rotate(${degrees - 90 * side})` };
  const anchor = roomy ? "" : side > 0 ? "start" : "end";
  return svg(
    "g",
    { class: `node ${!online ? "away" : local ? "local" : ""}`, transform: `translate(${x} ${y})` },
    svg("circle", { r }),
    busy > 0 && svg("circle", { class: "arc", ...arc }),
    roomy && svg("text", "load", figure),
    svg("text", { class: `name ${anchor}`, ...label }, short),
  );
}

/**
 * @param {Live} live
 * @param {MeshNode} node
 */
function nodeRow(live, node) {
  const { load, current, local, rttMs } = node;
  const work = load && `${load.running} of ${load.slots} slots busy, ${load.queued} queued`;
  const links = live.overview.nodes.flatMap(({ id, name }) => {
    const link = node.links.find(({ to }) => to === id);
    return link ? [link.rttMs ? `${name} ${roundTrip(link.rttMs)}` : name] : [];
  });
  const linked = links.length < MAX_ROOMY ? links.join(", ") : count(links.length, "node");
  const lines = current
    ? [work, linked && `Linked to ${linked}`]
    : [capital(absence(live, node).replace(/^is /, "")), work && `Last known: ${work}`];
  const figure = local ? "this node" : node.online && rttMs ? roundTrip(rttMs) : "";
  const make = () => {
    const state = node.online ? "Online" : "Offline";
    const dot = h("span", {
      class: node.online ? "dot good" : "dot",
      role: "img",
      "aria-label": state,
    });
    const top = h("span", "top", h("span", "title", node.name), h("span", "time", figure));
    const about = lines.map((line) => line && h("span", "about whole", line));
    return h("li", "row", dot, h("span", "lines", top, about));
  };
  return { key: node.id, shows: [node.name, node.online, figure, lines], make };
}
