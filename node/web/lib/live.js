// The overview, kept current through sleep, lost networks and restarts of the node.

import { refusal } from "./format.js";

const WAIT_MS = 25_000;
/** A reply that is this late is on a connection that has died in silence. */
const GRACE_MS = 10_000;
/** A busy mesh is drawn ten times a second at most. */
const GAP_MS = 100;
const MAX_RETRY_MS = 5000;
const SIGNED_OUT = ["revoked", "unpaired", "expired"];

export class Live {
  /** @type {Overview} */
  overview = { cursor: "", now: Date.now(), nodes: [], flights: [] };
  connected = true;
  heardAt = Date.now();
  #events = new EventTarget();
  #session;
  #signOut;

  /**
   * @param {Session} session
   * @param {(code: string) => void} signOut
   */
  constructor(session, signOut) {
    this.#session = session;
    this.#signOut = signOut;
  }

  get control() {
    return this.#session.control;
  }

  get here() {
    return this.overview.nodes[0];
  }

  /** The node's time, which is the one that its timestamps go by. */
  get now() {
    return this.overview.now + Date.now() - this.heardAt;
  }

  /**
   * @template {Route} R
   * @param {R} route
   * @param {Asked<R>} body
   * @param {AbortSignal} [signal]
   * @returns {Promise<Reply<R>>}
   */
  async call(route, body, signal) {
    try {
      return await this.#session.call(route, body, signal);
    } catch (error) {
      const { code } = refusal(error);
      if (SIGNED_OUT.includes(code)) this.#signOut(code);
      throw error;
    }
  }

  /**
   * A long poll, given up when it is overdue or the device wakes, since either way its connection
   * may be dead.
   * @template {Route} R
   * @param {R} route
   * @param {Asked<R>} body
   * @param {AbortSignal} signal
   * @param {number} waitMs
   * @returns {Promise<Reply<R> | null>} Nothing if the device woke.
   */
  async poll(route, body, signal, waitMs = WAIT_MS) {
    signal.throwIfAborted();
    const attempt = new AbortController();
    const [end, during] = [() => attempt.abort(), { signal: attempt.signal }];
    const overdue = setTimeout(end, waitMs + GRACE_MS);
    signal.addEventListener("abort", end, during);
    this.#events.addEventListener("wake", () => attempt.abort("woken"), during);
    try {
      return await this.call(route, { ...body, waitMs }, attempt.signal);
    } catch (error) {
      if (attempt.signal.reason === "woken") return null;
      throw error;
    } finally {
      clearTimeout(overdue);
      end();
    }
  }

  /**
   * Runs `draw` now and after every change, until `signal`.
   * @param {AbortSignal} signal
   * @param {() => void} draw
   */
  watch(signal, draw) {
    this.#events.addEventListener("change", draw, { signal });
    draw();
  }

  /**
   * Like `watch`, for reading more from the node. Changes during a read lead to one more read, and
   * so does the reconnection after one that failed.
   * @param {AbortSignal} signal
   * @param {() => Promise<void>} read
   */
  refresh(signal, read) {
    let [reading, again] = [false, false];
    this.watch(signal, async () => {
      again = this.connected;
      if (reading) return;
      reading = true;
      while (again && !signal.aborted) {
        again = false;
        await read().catch((error) => error instanceof TypeError && reportError(error));
      }
      reading = false;
    });
  }

  changed() {
    this.#events.dispatchEvent(new Event("change"));
  }

  wake() {
    this.#events.dispatchEvent(new Event("wake"));
  }

  /**
   * Sleeps, but no longer than until the device wakes.
   * @param {number} milliseconds
   */
  pause(milliseconds = GAP_MS) {
    return new Promise((resolve) => {
      const end = () => {
        this.#events.removeEventListener("wake", end);
        resolve(null);
      };
      this.#events.addEventListener("wake", end);
      setTimeout(end, milliseconds);
    });
  }

  /**
   * Follows the mesh until `signal`. Resolves with the first overview.
   * @param {AbortSignal} signal
   */
  start(signal) {
    const wake = () => document.hidden || this.wake();
    for (const name of ["visibilitychange", "resume"]) {
      document.addEventListener(name, wake, { signal });
    }
    for (const name of ["online", "offline"]) addEventListener(name, wake, { signal });
    return new Promise((resolve) => void this.#follow(signal, resolve));
  }

  /**
   * @param {AbortSignal} signal
   * @param {(value: null) => void} heard
   */
  async #follow(signal, heard) {
    let [fresh, failures] = [true, 0];
    while (!signal.aborted) {
      try {
        const cursor = this.overview.cursor || null;
        const overview = await this.poll("/v1/overview", { cursor }, signal, fresh ? 0 : WAIT_MS);
        fresh = !overview;
        if (!overview) continue;
        [this.overview, this.heardAt, failures] = [overview, Date.now(), 0];
        heard(null);
      } catch {
        [fresh, failures] = [true, failures + 1];
      }
      // One lost connection is ordinary, and no reason to say so.
      this.connected = failures < 2;
      this.changed();
      await this.pause(Math.min(GAP_MS * 2 ** failures, MAX_RETRY_MS));
    }
  }
}
