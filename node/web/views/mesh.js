// The mesh as a picture, and the same in words.

import { h, patch, svg } from "../lib/dom.js";
import { capital, roundTrip } from "../lib/format.js";
import { absence } from "../parts/flights.js";
import { note, pane, withCode } from "../parts/pane.js";

const WIDTH = 360;
/** With more nodes than this, the figures would cover each other. The list still has them. */
const MAX_LABELLED = 5;
const MAX_NAME_CHARS = 14;

/** @typedef {{x: number, y: number}} Point */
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
  const many = nodes.length > MAX_LABELLED;
  const height = nodes.length < 3 ? 140 : nodes.length === 3 ? 290 : 340;
  const radius = Math.min(28, 280 / nodes.length);
  /** @type {Point[]} */
  const places = nodes.map((_, index) => {
    const [x, y] = [WIDTH / 2, nodes.length < 3 ? 58 : 170];
    if (nodes.length < 3) return { x: x + (index * 2 - nodes.length + 1) * 110, y };
    const angle = (2 * Math.PI * index) / nodes.length;
    return { x: x + 130 * Math.sin(angle), y: y - 112 * Math.cos(angle) };
  });
  const links = linksOf(nodes);
  const lines = links.map(({ a, b, up }) => {
    const [{ x: x1, y: y1 }, { x: x2, y: y2 }] = [places[a], places[b]];
    return svg("line", { class: !up ? "down" : a ? "" : "own", x1, y1, x2, y2 });
  });
  const labels = links.map(({ a, b, rttMs }) => {
    if (many || typeof rttMs !== "number") return null;
    // Off the middle for a diagonal, where another crosses it.
    const share = b - a === 1 || b - a === nodes.length - 1 ? 0.5 : 0.34;
    const [x, y] = /** @type {const} */ (["x", "y"]).map(
      (axis) => places[a][axis] + (places[b][axis] - places[a][axis]) * share,
    );
    const pill = svg("rect", { x: x - 25, y: y - 10, width: 50, height: 20, rx: 10 });
    return svg("g", "rtt", pill, svg("text", { x, y }, roundTrip(rttMs)));
  });
  const marks = nodes.map((node, at) => mark(node, places[at], radius, nodes.length > 2));
  const online = nodes.filter((node) => node.online).length;
  const label = `${online} of ${nodes.length} nodes are online. The list below has their links.`;
  const props = { viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": label };
  return svg("svg", props, lines, labels, marks);
}

/**
 * A ring that fills with the node's load.
 * @param {MeshNode} node
 * @param {Point} point
 * @param {number} r
 * @param {boolean} inCircle
 */
function mark({ name, load, current, online, local }, { x, y }, r, inCircle) {
  const busy = current && load ? Math.min(1, load.running / load.slots) : 0;
  const arc = {
    class: "arc",
    r,
    pathLength: 1,
    "stroke-dasharray": `${busy} 1`,
    transform: "rotate(-90)",
  };
  const figure = current && load ? `${load.running}/${load.slots}` : online ? "…" : "offline";
  const short = name.length > MAX_NAME_CHARS ? `${name.slice(0, MAX_NAME_CHARS - 1)}…` : name;
  const above = inCircle && y < 160;
  return svg(
    "g",
    { class: `node ${!online ? "away" : local ? "local" : ""}`, transform: `translate(${x} ${y})` },
    svg("circle", { r }),
    busy > 0 && svg("circle", arc),
    r > 20 && svg("text", "load", figure),
    svg(
      "text",
      { class: "name", y: (r + 15) * (above ? -1 : 1), "font-size": Math.min(13, r * 0.8) },
      short,
    ),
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
  const lines = current
    ? [work, links.length > 0 && `Linked to ${links.join(", ")}`]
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
