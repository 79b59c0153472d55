// Channels and direct conversations.

import { fill, h, patch, setText } from "../lib/dom.js";
import { ago, clock } from "../lib/format.js";
import { party } from "../lib/mail.js";
import { composer } from "../parts/composer.js";
import { row } from "../parts/flights.js";
import { icon } from "../parts/icons.js";
import { announce, empty, keepAtEnd, needsControl, pane } from "../parts/pane.js";
import { prose } from "../parts/text.js";

const PAGE = 50;
const PREVIEW_CHARS = 160;
const FIRST_CHARS = 4000;
const BACK = "#/messages";

/** @type {View} */
export function messages({ live, mail, signal }) {
  const rows = h("ul", "group");
  const props = { class: "round", href: "#/messages/new", "aria-label": "New message" };
  const view = pane(
    { title: "Messages", actions: live.control && h("a", props, icon("plus")) },
    rows,
  );
  live.watch(signal, () => {
    const items = mail.threads().map(({ path, title, last, unread }) => {
      const href = `${BACK}/${path}`;
      const author = mail.isMine(last?.from) ? "You" : last?.actorId;
      const about = last ? `${author}: ${last.body.slice(0, PREVIEW_CHARS)}` : "No recent messages";
      const time = last ? ago(last.createdAt, live.now) : "";
      const make = () => {
        const dot = unread && h("span", { class: "unread", role: "img", "aria-label": "Unread" });
        const mark = h(
          "span",
          "avatar",
          icon(path.startsWith("channel") ? "channel" : "messages"),
          dot,
        );
        return row(href, mark, title.replace(/^#/, ""), about, time);
      };
      return { key: path, shows: [title, about, time, unread, location.hash === href], make };
    });
    patch(rows, items);
  });
  return view;
}

/** @type {View} */
export function conversation(context, path) {
  const [kind, name] = path.split("/");
  return kind === "new" ? newMessage(context) : thread(context, kind === "channel", name);
}

/**
 * @param {Context} context
 * @param {boolean} isChannel
 * @param {string} name
 */
function thread({ live, mail, signal }, isChannel, name) {
  const filter = isChannel ? { channel: name } : { conversation: name };
  /**
   * Oldest first.
   * @type {Message[]}
   */
  let shown = [];
  /** @type {number | undefined} */
  let after;
  const [list, footer] = [h("div", "stack thread"), h("div")];
  const older = h("button", { class: "more", hidden: true }, "Show earlier messages");
  const view = pane(
    { title: isChannel ? `#${name}` : "Messages", back: BACK, footer },
    older,
    list,
  );
  const reply = composer({
    key: `message/${name}`,
    label: "Message",
    action: "Send message",
    // The first message, so that a retry is the same request whatever has arrived since.
    terms: (body) => (isChannel ? { body, channel: name } : { body, replyTo: shown[0].id }),
    send: async (terms, requestId) => {
      await live.call("/v1/messages/send", { ...terms, requestId });
      view.scroll.scrollTop = view.scroll.scrollHeight;
    },
  });

  const draw = () => {
    const items = shown.map((message) => ({
      key: message.id,
      shows: progress(message),
      make: () => bubble(message, mail.isMine(message.from)),
    }));
    const make = () => empty("messages", "No messages", "Nothing has been posted here.");
    patch(list, items.length ? items : [{ key: "none", make }]);
    if (!isChannel && shown[0]) setText(view.heading, mail.title(shown[0]));
    const takesPart =
      isChannel || shown.some(({ from, to }) => mail.isMine(from) || mail.isMine(to));
    const limit = () => h("div", "composer", needsControl("send"));
    patch(footer, [takesPart && { key: "reply", make: live.control ? () => reply : limit }]);
  };
  live.refresh(signal, async () => {
    const page = await live.call("/v1/messages", { ...filter, after, limit: PAGE }, signal);
    for (const message of shown.filter(({ delivery }) => delivery === "queued").slice(-PAGE)) {
      Object.assign(message, await live.call("/v1/messages/get", { id: message.id }, signal));
    }
    const news = page.messages.findLast(({ from }) => !mail.isMine(from));
    if (after === undefined) older.hidden = !page.more;
    else if (page.more) live.changed();
    else if (news) announce(`New message from ${party(news.from)}`);
    shown = after === undefined ? page.messages.reverse() : [...shown, ...page.messages];
    after = page.cursor;
    keepAtEnd(view.scroll, draw);
    if (!document.hidden) await mail.markRead(shown);
  });
  older.addEventListener("click", async () => {
    const before = shown[0].cursor;
    const page = await live
      .call("/v1/messages", { ...filter, before, limit: PAGE })
      .catch(() => null);
    if (!page || shown[0].cursor !== before) return;
    const fromEnd = view.scroll.scrollHeight - view.scroll.scrollTop;
    shown = [...page.messages.reverse(), ...shown];
    older.hidden = !page.more;
    draw();
    view.scroll.scrollTop = view.scroll.scrollHeight - fromEnd;
  });
  return view;
}

/** @param {Message} message */
function progress({ delivery, waitingFor, error }) {
  if (delivery === "queued") return `waits for ${waitingFor.join(", ")}`;
  return delivery === "failed" ? `not delivered: ${error}` : "";
}

/**
 * @param {Message} message
 * @param {boolean} mine
 */
function bubble(message, mine) {
  const line = [mine ? "You" : party(message.from), clock(message.createdAt), progress(message)];
  const body = h("div", mine ? "bubble mine" : "bubble", prose(message.body, FIRST_CHARS));
  return h(
    "div",
    mine ? "message own" : "message",
    h("p", "hint", line.filter(Boolean).join(" · ")),
    body,
  );
}

/** @param {Context} context */
function newMessage({ live, mail, signal }) {
  if (!live.control) return pane({ title: "New message", back: BACK }, needsControl("send"));
  const known = h("datalist", { id: "recipients" });
  const to = h("input", {
    list: "recipients",
    required: true,
    placeholder: "#channel or agent",
    autocapitalize: "none",
    autocomplete: "off",
    spellcheck: "false",
  });
  to.addEventListener("input", () => sessionStorage.setItem("message-to", to.value));
  to.value = sessionStorage.getItem("message-to") ?? "";
  const suggest = (/** @type {string[]} */ addresses) => {
    const channels = [...mail.channels.keys()].map((name) => `#${name}`);
    fill(
      known,
      [...channels, ...addresses].map((value) => h("option", { value })),
    );
  };
  live.call("/v1/agents", {}, signal).then(
    ({ agents }) => suggest(agents.map(({ address }) => address)),
    () => suggest([]),
  );
  const form = composer({
    key: "message",
    label: "Message",
    action: "Send message",
    fields: h("div", "group", h("label", "choice", h("span", {}, "To"), to), known),
    terms: (body) => {
      const typed = to.value.trim();
      return typed.startsWith("#") ? { body, channel: typed.slice(1) } : { body, to: typed };
    },
    send: async (terms, requestId) => {
      const { channel, conversationId } = await live.call("/v1/messages/send", {
        ...terms,
        requestId,
      });
      sessionStorage.removeItem("message-to");
      location.replace(channel ? `${BACK}/channel/${channel}` : `${BACK}/direct/${conversationId}`);
    },
  });
  return pane({ title: "New message", back: BACK }, form);
}
