// The frame around the views: navigation, the state of the connection, and which view shows.

import { fill, h, patch, setText } from "./lib/dom.js";
import { clock, count } from "./lib/format.js";
import { Mail } from "./lib/mail.js";
import { icon } from "./parts/icons.js";
import { announce, empty } from "./parts/pane.js";
import { ask } from "./views/ask.js";
import { flight } from "./views/flight.js";
import { mesh } from "./views/mesh.js";
import { conversation, messages } from "./views/messages.js";
import { needs } from "./views/needs.js";
import { work } from "./views/work.js";

/**
 * `#/NAME` shows `list`. `#/NAME/REST` shows `detail` too: beside it, or on a phone in its place.
 * @typedef {object} Section
 * @property {string} name
 * @property {string} title
 * @property {import("./parts/icons.js").IconName} icon
 * @property {View} list
 * @property {{view: View, prompt: string}} [detail]
 */

/** @type {Section[]} */
const SECTIONS = [
  { name: "needs", title: "Needs you", icon: "bell", list: needs },
  {
    name: "work",
    title: "Work",
    icon: "work",
    list: work,
    detail: { view: flight, prompt: "Pick an ask to follow it." },
  },
  { name: "ask", title: "New ask", icon: "ask", list: ask },
  {
    name: "messages",
    title: "Messages",
    icon: "messages",
    list: messages,
    detail: { view: conversation, prompt: "Pick a channel or a conversation." },
  },
  { name: "mesh", title: "Mesh", icon: "mesh", list: mesh },
];

/**
 * @param {Live} live
 * @param {AbortSignal} signal Ends with the session.
 */
export function showShell(live, signal) {
  const mail = new Mail(live, signal);
  const [list, detail] = [slot("list"), slot("detail")];
  const banner = h("div", { role: "status" });
  const panes = h("div", "panes", list.element, detail.element);
  const [tabs, name] = [h("ul"), h("span", "about")];
  const brand = h(
    "div",
    "brand",
    h("span", "emblem", icon("mesh")),
    h("span", "lines", h("strong", {}, "Scout"), name),
  );
  const app = document.getElementById("app") ?? document.body;
  fill(app, h("nav", { "aria-label": "Sections" }, brand, tabs), h("main", {}, banner, panes));

  let [section, requests, lastList] = [SECTIONS[0], 0, ""];
  const route = () => {
    const [, first, ...rest] = location.hash.split("/");
    section = SECTIONS.find(({ name }) => name === first) ?? SECTIONS[0];
    const { name, detail: inner } = section;
    const path = inner ? rest.join("/") : "";
    app.className = inner ? (path ? "split deep" : "split") : "";
    if (!path) lastList = name;
    const context = { live, mail, back: `#/${lastList === "needs" ? lastList : name}` };
    list.show(name, (signal) => section.list({ ...context, signal }, "").element);
    detail.show(`${name}/${path}`, (signal) => {
      if (path) return inner?.view({ ...context, signal }, path).element;
      return inner && empty(section.icon, "Nothing open", inner.prompt);
    });
    live.changed();
    (path ? detail : list).element.querySelector("h1")?.focus({ preventScroll: true });
  };

  live.watch(signal, () => {
    const before = requests;
    requests = live.overview.flights.reduce((sum, flight) => sum + flight.approvals.length, 0);
    if (requests > before) announce(`${count(requests, "request")} waiting for you`);
    /** @type {Record<string, number>} */
    const badges = { needs: requests, messages: mail.threads().filter((it) => it.unread).length };
    const offered = SECTIONS.filter(({ name }) => live.control || name !== "ask");
    patch(
      tabs,
      offered.map((it) => tab(it, it === section, badges[it.name])),
    );
    patch(banner, [!live.connected && { key: "lost", make: () => disconnected(live) }]);
    setText(name, live.control ? live.here.name : `${live.here.name} · no control`);
    app.toggleAttribute("data-disconnected", !live.connected);
    document.title = `${requests ? `(${requests}) ` : ""}${section.title} · Scout`;
  });
  addEventListener("hashchange", route, { signal });
  signal.addEventListener("abort", () => {
    for (const place of [list, detail]) place.show("", () => null);
    app.className = "";
  });
  route();
}

/**
 * A place for one view at a time, which ends the view that it replaces.
 * @param {string} className
 */
function slot(className) {
  const element = h("div", className);
  let [shown, life] = ["", new AbortController()];
  /** @type {(key: string, make: (signal: AbortSignal) => Element | null | undefined) => void} */
  const show = (key, make) => {
    if (key === shown) return;
    life.abort();
    [shown, life] = [key, new AbortController()];
    fill(element, make(life.signal));
  };
  return { element, show };
}

/**
 * @param {Section} section
 * @param {boolean} current
 * @param {number} waiting
 */
function tab({ name, title, icon: picture }, current, waiting = 0) {
  const make = () => {
    const badge = waiting > 0 && h("span", `badge ${name}`, String(waiting));
    const props = { href: `#/${name}`, "aria-current": current && "page" };
    return h("li", {}, h("a", props, icon(picture), h("span", {}, title), badge));
  };
  return { key: name, shows: [current, waiting], make };
}

/** @param {Live} live */
function disconnected(live) {
  const since = ` Showing what was known at ${clock(live.heardAt)}. Reconnecting…`;
  const text = h("p", {}, h("strong", {}, `Disconnected from ${live.here.name}.`), since);
  const retry = h("button", { class: "button text", onclick: () => live.wake() }, "Retry");
  return h("div", "banner", icon("offline"), text, retry);
}
