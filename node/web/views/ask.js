// A new ask: the project, the node, the runtime and the prompt.

import { fill, h, patch, setText } from "../lib/dom.js";
import { capital } from "../lib/format.js";
import { composer } from "../parts/composer.js";
import { absence } from "../parts/flights.js";
import { empty, needsControl, pane, withCode } from "../parts/pane.js";

/** @type {Record<Mode, string>} */
const MODES = {
  "read-only": "It may only read.",
  ask: "It asks you before anything that its harness does not count as safe.",
  edit: "It may change the project's files, and asks you before anything else.",
  full: "It may do anything, and asks nothing.",
};
const FIELDS = /** @type {const} */ ([
  "Project",
  "Node",
  "Harness",
  "Model",
  "Effort",
  "Permissions",
]);
const SAVED = "ask-choices";

/** @typedef {(typeof FIELDS)[number]} Field */
/** @typedef {{value: string, text?: string, disabled?: boolean}} Choice */

/** @type {View} */
export function ask({ live, signal }) {
  if (!live.control) return pane({ title: "New ask" }, needsControl("start asks"));

  /** @type {Schemas["AgentView"][]} */
  let agents = [];
  /** @type {Map<string, Schemas["Runtimes"] | null>} */
  const runtimes = new Map();
  /** @type {Partial<Record<Field, string>>} */
  const wanted = JSON.parse(localStorage.getItem(SAVED) ?? "{}");
  const selects = new Map(FIELDS.map((field) => [field, h("select", { name: field })]));
  const [placeHint, modeHint, none] = [h("p", "hint"), h("p", "hint"), h("div")];
  const value = (/** @type {Field} */ field) => selects.get(field)?.value || undefined;
  const group = (/** @type {Field[]} */ ...fields) =>
    h(
      "div",
      "group",
      fields.map((field) => h("label", "choice", h("span", {}, field), selects.get(field))),
    );

  /**
   * Lists `choices`, with the one that the user last picked, or else the first, selected.
   * @param {Field} field
   * @param {Choice[]} choices
   */
  const offer = (field, choices) => {
    const select = selects.get(field);
    if (!select?.parentElement) return;
    const option = (/** @type {Choice} */ { value, text = value, disabled }) => ({
      key: value,
      shows: [text, disabled],
      make: () => h("option", { value, disabled }, text),
    });
    patch(select, choices.map(option));
    const usable = choices.filter(({ disabled }) => !disabled);
    const chosen = usable.find(({ value }) => value === wanted[field]) ?? usable[0];
    if (select.value !== chosen?.value) select.value = chosen?.value ?? "";
    select.parentElement.hidden = choices.length === 1 && !choices[0].value;
  };
  const orDefault = (/** @type {string[]} */ values) => [
    { value: "", text: "Default" },
    ...values.filter(Boolean).map((value) => ({ value })),
  ];

  const draw = () => {
    offer(
      "Project",
      [...new Set(agents.map((it) => it.definitionId))].sort().map((value) => ({ value })),
    );
    const holders = agents.filter((agent) => agent.definitionId === value("Project"));
    const nodes = live.overview.nodes.filter(({ id }) => holders.some((it) => it.node.id === id));
    offer(
      "Node",
      nodes.map(({ id, name, online }) => ({
        value: id,
        text: online ? name : `${name} (offline)`,
      })),
    );
    const node = nodes.find(({ id }) => id === value("Node"));
    const agent = holders.find((it) => it.node.id === node?.id);
    if (!node || !agent) return;
    // What is on the screen stays the target, even if another node or project turns up.
    Object.assign(wanted, { Project: agent.definitionId, Node: node.id });
    setText(placeHint, outlook(live, node));
    if (node.online && !runtimes.has(node.id)) probe(node.id);

    const offered = runtimes.get(node.id);
    const entry = (/** @type {string} */ name) => offered?.entries.find((it) => it.name === name);
    const isDefault = (/** @type {string} */ name) => Number(name === agent.defaultHarness);
    const harnesses = agent.harnesses.toSorted((a, b) => isDefault(b) - isDefault(a));
    offer(
      "Harness",
      harnesses.map((name) => {
        const loggedOut = entry(name)?.readinessReport.state === "installed";
        return { value: name, text: loggedOut ? `${name} (logged out)` : name };
      }),
    );
    const runtime = entry(value("Harness") ?? "");
    // Until the node has said what it offers, the last choice stands.
    offer("Model", orDefault(runtime?.models ?? [wanted.Model ?? ""]));
    offer("Effort", orDefault(runtime?.efforts ?? [wanted.Effort ?? ""]));
    const all = /** @type {Mode[]} */ (Object.keys(MODES));
    const allowed = all.slice(0, all.indexOf(offered?.maxPermissions ?? "edit") + 1);
    const modes = allowed.filter((mode) => runtime?.permissions.includes(mode) ?? true);
    offer("Permissions", orDefault(modes));
    setText(modeHint, MODES[/** @type {Mode} */ (value("Permissions"))] ?? "");
  };
  /** @param {string} on */
  const probe = (on) => {
    runtimes.set(on, null);
    live.call("/v1/runtimes", { on }, signal).then(
      (offered) => runtimes.set(on, offered) && draw(),
      () => runtimes.delete(on),
    );
  };

  const fields = [
    h("div", {}, group("Project", "Node"), placeHint),
    h("div", {}, group("Harness", "Model", "Effort", "Permissions"), modeHint),
  ];
  const form = composer({
    key: "ask",
    label: "Prompt",
    placeholder: "What should the agent do?",
    action: "Send ask",
    fields,
    terms: (body) => {
      const [to, on, harness, model, effort, mode] = FIELDS.map(value);
      const permissions = /** @type {Mode | undefined} */ (mode);
      return { body, wishes: { to, on, harness, model, effort, permissions } };
    },
    send: async (terms, requestId) => {
      const accepted = await live.call("/v1/asks", { ...terms, requestId });
      // A higher mode is chosen anew for each ask.
      if (wanted.Permissions !== "read-only") save("Permissions", "");
      location.hash = `#/work/${accepted.flight.id}`;
    },
  });
  /** @type {(field: Field, choice: string) => void} */
  const save = (field, choice) => {
    wanted[field] = choice;
    localStorage.setItem(SAVED, JSON.stringify(wanted));
  };
  for (const [field, select] of selects) {
    select.addEventListener("change", () => {
      save(field, select.value);
      draw();
    });
  }

  form.hidden = true;
  let readFor = "";
  live.watch(signal, draw);
  live.refresh(signal, async () => {
    const online = live.overview.nodes.map((node) => node.online && node.id).join();
    if (online === readFor) return;
    ({ agents } = await live.call("/v1/agents", {}, signal));
    readFor = online;
    const cure = "Run `scout setup --source-root DIR` on a machine that has some.";
    fill(none, !agents.length && empty("ask", "No projects yet", withCode(cure)));
    form.hidden = !agents.length;
    draw();
  });
  return pane({ title: "New ask" }, none, form);
}

/**
 * When an ask to `node` would start.
 * @param {Live} live
 * @param {MeshNode} node
 */
function outlook(live, node) {
  if (!node.online) return `${node.name} ${absence(live, node)}. The ask will wait for it.`;
  if (!node.load) return "";
  const { running, slots } = node.load;
  const free =
    running < slots ? `${slots - running} of ${slots} slots are free` : "every slot is busy";
  return `${capital(free)} on ${node.name}.`;
}
