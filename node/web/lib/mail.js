// The latest messages on the node, sorted into channels and direct conversations.

import { nameOf } from "./format.js";

const KEPT = 200;

/**
 * @typedef {object} Thread
 * @property {string} path Its place under #/messages.
 * @property {string} title
 * @property {Message} [last]
 * @property {boolean} unread
 */

export class Mail {
  /**
   * Oldest first.
   * @type {Message[]}
   */
  recent = [];
  /**
   * Whether each channel has something unread.
   * @type {Map<string, boolean>}
   */
  channels = new Map([["shared", false]]);
  /** @type {number | undefined} */
  #cursor;
  #live;

  /**
   * @param {Live} live
   * @param {AbortSignal} signal
   */
  constructor(live, signal) {
    this.#live = live;
    live.refresh(signal, () => this.#read());
  }

  /** @param {string | null | undefined} address */
  isMine(address) {
    return address === `operator.node:${this.#live.here.name}`;
  }

  /**
   * A device that cannot mark anything as read is not nagged about it.
   * @param {Message} message
   */
  awaitsMe(message) {
    return this.#live.control && message.unread && this.isMine(message.to);
  }

  /** @param {Message} message */
  title({ from, to }) {
    const parties = [from, to ?? ""].filter((party) => !this.isMine(party)).sort();
    return parties.map(party).join(" and ") || "You";
  }

  threads() {
    /** @type {Map<string, Thread>} */
    const threads = new Map();
    for (const [name, unread] of this.channels) {
      const last = this.recent.findLast((message) => message.channel === name);
      threads.set(name, { path: `channel/${name}`, title: `#${name}`, last, unread });
    }
    for (const last of this.recent.filter((message) => !message.channel)) {
      const path = `direct/${last.conversationId}`;
      const unread = this.awaitsMe(last) || Boolean(threads.get(path)?.unread);
      threads.set(path, { path, title: this.title(last), last, unread });
    }
    return [...threads.values()].sort((a, b) => (b.last?.cursor ?? 0) - (a.last?.cursor ?? 0));
  }

  /**
   * Marks what was shown as read. Mail for agents is theirs to consume.
   * @param {Message[]} shown Oldest first.
   */
  async markRead(shown) {
    const ids = shown.filter((message) => this.awaitsMe(message)).map(({ id }) => id);
    const { channel, cursor: through = 0 } = shown.at(-1) ?? {};
    if (ids.length) {
      await this.#live.call("/v1/messages/consume", { ids });
      for (const message of [...shown, ...this.recent]) {
        if (ids.includes(message.id)) message.unread = false;
      }
    } else if (channel && this.channels.get(channel)) {
      await this.#live.call("/v1/channels/mark-read", { channel, through });
      await this.#check(channel);
      if (this.channels.get(channel)) return;
    } else return;
    this.#live.changed();
  }

  async #read() {
    const first = this.#cursor === undefined;
    const page = await this.#live.call("/v1/messages", { after: this.#cursor, limit: KEPT });
    if (!first && page.more) {
      // Far behind: the newest page is all that is kept anyway.
      this.#cursor = undefined;
      return this.#live.changed();
    }
    if (first) {
      for (const name of await this.#live.call("/v1/channels", {})) {
        this.channels.set(name, this.channels.get(name) ?? false);
      }
    }
    for (const channel of new Set(page.messages.map((message) => message.channel))) {
      if (channel) await this.#check(channel);
    }
    const messages = first ? page.messages.reverse() : [...this.recent, ...page.messages];
    [this.recent, this.#cursor] = [messages.slice(-KEPT), page.cursor];
    if (first || page.messages.length) this.#live.changed();
  }

  /** @param {string} channel */
  async #check(channel) {
    const { messages } = await this.#live.call("/v1/messages", { channel, unread: true, limit: 1 });
    this.channels.set(channel, this.#live.control && messages.length > 0);
  }
}

/**
 * `vox.node:mini` as "vox on mini".
 * @param {string} address
 */
export const party = (address) => `${nameOf(address)} on ${address.split(".node:")[1]}`;
