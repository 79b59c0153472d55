// Pairs this browser with the gateway and keeps it signed in. docs/phone.md has the exchange.
//
// The key cannot be exported and lies in IndexedDB, and a session's token lies in memory only.
// Both belong to one origin, where a cookie would also be sent to every other port of the host.

/**
 * @typedef {object} Session
 * @property {boolean} control Whether it may ask, send, allow and answer.
 * @property {"device" | "operator"} role
 * @property {(path: string, body?: unknown, signal?: AbortSignal) => Promise<any>} call
 *
 * @typedef {{ showCode(code: string): void }} Ui
 * @typedef {{ keys: CryptoKeyPair, device?: string, pending?: string }} Identity
 * @typedef {{ code: string, message: string, next?: string, candidates?: string[] }} Reason
 */

const START_CODES = ["unpaired", "denied", "expired", "revoked", "unreachable"];
/** What a call may take beyond the time that it asks to wait. A sleeping phone's sockets die unseen. */
const PATIENCE_MS = 45_000;
/** Of a slow uplink, for a large prompt. */
const BYTES_PER_MS = 20;
const RETRY_MS = 1_000;
const PAIRING_MS = 5 * 60_000;

class Refusal extends Error {
  /** @param {Reason} reason */
  constructor({ code, message, next, candidates = [] }) {
    super(message);
    this.code = code;
    this.next = next;
    this.candidates = candidates;
  }
}

/** Held here once it has left the address bar, so that `start` can be tried again. */
let secret = /** @type {string | null} */ (null);

// A link that is opened in a tab that shows the page changes only the fragment.
addEventListener("hashchange", (event) => {
  if (secretIn(new URL(event.newURL).hash)) location.reload();
});

/**
 * Pairs if the location holds a secret, and signs in.
 * @param {Ui} ui
 * @returns {Promise<Session>}
 */
export async function start(ui) {
  if (secretIn(location.hash)) {
    secret = secretIn(location.hash);
    history.replaceState(null, "", location.pathname + location.search);
  }
  try {
    return await open(await identify(ui));
  } catch (error) {
    if (error instanceof Refusal && START_CODES.includes(error.code)) throw error;
    const message = error instanceof Error ? error.message : String(error);
    throw new Refusal({ code: "unreachable", message });
  }
}

/** @param {string} fragment */
function secretIn(fragment) {
  return new URLSearchParams(fragment.slice(1)).get("pair");
}

/**
 * @param {Ui} ui
 * @returns {Promise<Identity>}
 */
async function identify(ui) {
  const identity = (await stored()) ?? { keys: await newKeys() };
  if (secret) {
    try {
      await claim(identity, secret);
    } catch (error) {
      if (!hasCode(error, "expired")) throw error;
      secret = null;
      // A paired browser that opens its old link again, from a bookmark, is still paired.
      if (!identity.device) throw error;
      if (!identity.pending) await challenge(identity).catch(() => Promise.reject(error));
    }
    secret = null;
  }
  if (identity.pending) {
    ui.showCode(identity.pending);
    await confirmation(identity);
  }
  if (identity.device) return identity;
  throw new Refusal({
    code: "unpaired",
    message: "this browser is not paired",
    next: "run `scout pair` or `scout server open` on the host",
  });
}

/**
 * @param {Identity} identity
 * @param {string} secret
 */
async function claim(identity, secret) {
  // First, since a link works for one key only.
  await store(identity);
  const key = base64url(await crypto.subtle.exportKey("raw", identity.keys.publicKey));
  const name = deviceName();
  const hmac = { name: "HMAC", hash: "SHA-256" };
  const prover = await crypto.subtle.importKey("raw", bytes(secret), hmac, false, ["sign"]);
  const text = bytes(`scout-pair\n${location.origin}\n${key}\n${name}`);
  const proof = base64url(await crypto.subtle.sign("HMAC", prover, text));
  const { device, code, approved } = await post("/pair/claim", { key, name, proof });
  await store(Object.assign(identity, { device, pending: approved ? undefined : code }));
}

/** @param {Identity} identity */
async function confirmation(identity) {
  const deadline = Date.now() + PAIRING_MS;
  try {
    for (;;) {
      try {
        if ((await post("/pair/wait", { device: identity.device })).approved) break;
      } catch (error) {
        if (!hasCode(error, "unreachable") || Date.now() > deadline) throw error;
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
  } catch (error) {
    if (hasCode(error, "unreachable")) throw error;
    // It may have been approved while the phone slept, or be paired from before.
    const isPaired = await challenge(identity).then(Boolean, () => false);
    if (!isPaired) identity.device = undefined;
    await store(Object.assign(identity, { pending: undefined }));
    if (!isPaired || hasCode(error, "denied")) throw error;
  }
  await store(Object.assign(identity, { pending: undefined }));
}

/**
 * @param {Identity} identity
 * @returns {Promise<Session>}
 */
async function open(identity) {
  let token = "";
  /** @type {Promise<void> | undefined} */
  let signingIn;
  /** @type {Refusal | undefined} */
  let revoked;

  async function signIn() {
    const { device, keys } = identity;
    const issued = await challenge(identity);
    const text = bytes(`scout-sign-in\n${location.origin}\n${issued}`);
    const signed = await crypto.subtle.sign(
      { name: "ECDSA", hash: "SHA-256" },
      keys.privateKey,
      text,
    );
    const reply = await post("/session/start", {
      device,
      challenge: issued,
      signature: base64url(signed),
    });
    ({ token, control: session.control, role: session.role } = reply);
  }

  /** Calls that fail together sign in once. */
  function renew() {
    signingIn ??= signIn().finally(() => (signingIn = undefined));
    return signingIn;
  }

  /** @type {Session["call"]} */
  async function call(path, body, signal) {
    const used = token;
    try {
      return await post(path, body, used, signal);
    } catch (error) {
      // The gateway refuses a lapsed session before it reads the call, so it is safe to repeat.
      if (!hasCode(error, "unauthorized")) throw error;
      if (used === token) await renew();
      return await post(path, body, token, signal);
    }
  }

  /** @type {Session} */
  const session = {
    control: false,
    role: "device",
    // The gateway closes behind its last device, so later calls could not learn why.
    call: (path, body, signal) =>
      call(path, body, signal).catch((error) => {
        if (hasCode(error, "revoked")) revoked = error;
        throw revoked && hasCode(error, "unreachable") ? revoked : error;
      }),
  };
  await renew();
  return session;
}

/**
 * @param {Identity} identity
 * @returns {Promise<string>}
 */
async function challenge({ device }) {
  return (await post("/session/challenge", { device })).challenge;
}

/**
 * @param {string} path
 * @param {any} body
 * @param {string} [token]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
async function post(path, body, token, signal) {
  signal?.throwIfAborted();
  const json = JSON.stringify(body ?? {});
  const limit = new AbortController();
  const abort = () => limit.abort();
  const timer = setTimeout(abort, PATIENCE_MS + (body?.waitMs ?? 0) + json.length / BYTES_PER_MS);
  signal?.addEventListener("abort", abort);
  /** @type {Reason | undefined} */
  let reason;
  try {
    const response = await fetch(path, {
      method: "POST",
      headers: {
        "content-type": "application/json",
        ...(token && { authorization: `Bearer ${token}` }),
      },
      body: json,
      redirect: "error",
      signal: limit.signal,
    });
    const reply = await response.json();
    if (response.ok) return reply;
    reason = reply.error;
  } catch {
    signal?.throwIfAborted();
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
  const isAway = !reason?.code || reason.code === "node_stopping";
  throw new Refusal(
    reason && !isAway ? reason : { code: "unreachable", message: "the node cannot be reached" },
  );
}

/**
 * @param {unknown} error
 * @param {string} code
 */
function hasCode(error, code) {
  return error instanceof Refusal && error.code === code;
}

function newKeys() {
  return crypto.subtle.generateKey({ name: "ECDSA", namedCurve: "P-256" }, false, ["sign"]);
}

/** @returns {Promise<Identity | undefined>} */
function stored() {
  return transact("readonly", (shelf) => shelf.get("identity"));
}

/** @param {Identity} identity */
function store(identity) {
  return transact("readwrite", (shelf) => shelf.put(identity, "identity"));
}

/**
 * @param {IDBTransactionMode} mode
 * @param {(shelf: IDBObjectStore) => IDBRequest} act
 * @returns {Promise<any>}
 */
function transact(mode, act) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("scout", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore("keys");
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("keys", mode);
      const request = act(transaction.objectStore("keys"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
      opening.result.close();
    };
  });
}

function deviceName() {
  const first = (/** @type {string[]} */ words) =>
    words.find((word) => navigator.userAgent.includes(word));
  const system = first(["iPhone", "iPad", "Android", "Mac", "Windows", "Linux"]);
  const browser = first(["Firefox", "Edg", "Chrome", "Safari"])?.replace("Edg", "Edge");
  return [system, browser].filter(Boolean).join(" ") || "Browser";
}

/** @param {string} text */
function bytes(text) {
  return new TextEncoder().encode(text);
}

/** @param {ArrayBuffer} buffer */
function base64url(buffer) {
  const base64 = btoa(String.fromCharCode(...new Uint8Array(buffer)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
