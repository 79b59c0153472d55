import { svg } from "../lib/dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const PATHS = {
  bell: "M6 16.5V11a6 6 0 0 1 12 0v5.5l1.5 1.5h-15zM10 21h4",
  work: "M9 6h11M9 12h11M9 18h11M4.5 6h.01M4.5 12h.01M4.5 18h.01",
  ask: `${RING}M12 8v8M8 12h8`,
  messages: "M6 4h12a3 3 0 0 1 3 3v7a3 3 0 0 1-3 3h-6l-5 4v-4H6a3 3 0 0 1-3-3V7a3 3 0 0 1 3-3z",
  mesh: "M12 3a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM5 15a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM19 15a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM10.7 7.7l-4.4 7.6M13.3 7.7l4.4 7.6M7.5 17.5h9",
  back: "M15 5l-7 7 7 7",
  next: "M9 6l6 6-6 6",
  send: "M12 19V5M6 11l6-6 6 6",
  plus: "M12 5v14M5 12h14",
  done: `${RING}M8 12.5l2.8 2.7L16 9.5`,
  failed: `${RING}M9 9l6 6M15 9l-6 6`,
  stopped: `${RING}M8.5 12h7`,
  queued: `${RING}M12 7.5V12l3 2`,
  running: "M12 3a9 9 0 1 1-9 9",
  waiting: `${RING}M12 7.5V13M12 16.5h.01`,
  offline: `${RING}M5.7 5.7l12.6 12.6`,
  lock: "M7 11V8a5 5 0 0 1 10 0v3M6.5 11h11a1.5 1.5 0 0 1 1.5 1.5v6a1.5 1.5 0 0 1-1.5 1.5h-11A1.5 1.5 0 0 1 5 18.5v-6A1.5 1.5 0 0 1 6.5 11z",
  channel: "M10 4L8 20M16 4l-2 16M5 9h15M4 15h15",
};

/** @typedef {keyof typeof PATHS} IconName */

/**
 * @param {IconName} name
 * @param {string} tone
 */
export function icon(name, tone = "") {
  const props = { class: `icon ${name}-icon ${tone}`, viewBox: "0 0 24 24", "aria-hidden": "true" };
  return svg("svg", props, svg("path", { d: PATHS[name] }));
}
