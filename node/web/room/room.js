// A chat room for a guest with a browser. docs/chat.md has the calls. Every text stays text.

/**
 * @typedef {{ id: string, actorId: string, actorName: string, body: string, createdAt: number,
 *   replyToMessageId: string | null }} Said
 * @typedef {{ conversationId: string, actorId: string, actorName: string, channelTitle: string,
 *   space: { title: string }, credential: { token: string } }} Seat
 */

const WAIT_SECONDS = 20;
const PATIENCE_MS = (WAIT_SECONDS + 15) * 1000;
const RETRY_MS = 1_500;
/** A reader who is this near the end is kept there. */
const FOLLOW_PX = 80;
const QUOTED_CHARS = 200;
const AWAY = "The room cannot be reached. Its host may be off, or may have closed it.";
const UNCONFIRMED = "Your message was not confirmed. Send it again: it is posted only once.";

const invite = `/api/invites/${location.pathname.split("/")[2]}`;
const text = /** @type {HTMLTextAreaElement} */ (part("text"));
/** @type {Map<string, Said>} */
const shown = new Map();
/** @type {string | undefined} */
let answering;

class Refused extends Error {
  /**
   * @param {number} status 0 if no reply came.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} id */
function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Says what is wrong with the room. It is cleared when the room answers again.
 * @param {unknown} trouble
 */
function notify(trouble) {
  part("notice").textContent = inWords(trouble);
}

/**
 * Says that something the guest did has failed. It stays until they try again.
 * @param {unknown} trouble
 */
function complain(trouble) {
  part("failure").textContent = inWords(trouble);
}

/** @param {unknown} trouble */
function inWords(trouble) {
  return trouble instanceof Error ? trouble.message : String(trouble);
}

/**
 * @param {string} path
 * @param {{ body?: object, seat?: Seat }} [options]
 * @returns {Promise<any>}
 */
async function call(path, { body, seat } = {}) {
  const away = () => Promise.reject(new Refused(0, AWAY));
  const response = await fetch(seat ? `/api/channels/${seat.conversationId}/${path}` : path, {
    method: body ? "POST" : "GET",
    headers: seat ? { authorization: `Bearer ${seat.credential.token}` } : {},
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(away);
  const reply = await response.json().catch(away);
  if (response.ok) return reply;
  const { message } = reply.error;
  throw new Refused(response.status, `${message[0].toUpperCase()}${message.slice(1)}.`);
}

/**
 * Runs `act` when the form is submitted, one at a time.
 * @param {string} form
 * @param {string} button
 * @param {() => Promise<void>} act
 */
function onSubmit(form, button, act) {
  part(form).hidden = false;
  part(form).onsubmit = async (event) => {
    event.preventDefault();
    if (part(button).hasAttribute("disabled")) return;
    part(button).toggleAttribute("disabled", true);
    complain("");
    await act().catch(complain);
    part(button).toggleAttribute("disabled", false);
  };
}

/**
 * @param {string} channel
 * @param {string} about
 */
function entitle(channel, about) {
  document.title = part("title").textContent = `#${channel}`;
  part("about").textContent = about;
}

async function knock() {
  const { channel, space } = await call(invite);
  entitle(channel.title, `You are invited to a chat on ${space.title}`);
  const participantKey = localStorage.getItem(`${invite}/key`) ?? crypto.randomUUID();
  localStorage.setItem(`${invite}/key`, participantKey);
  onSubmit("door", "join", async () => {
    const displayName = /** @type {HTMLInputElement} */ (part("name")).value;
    const seat = await call(`${invite}/participate`, { body: { participantKey, displayName } });
    localStorage.setItem(invite, JSON.stringify(seat));
    enter(seat);
  });
  part("name").focus();
}

/** @param {Seat} seat */
function enter(seat) {
  entitle(seat.channelTitle, `You are ${seat.actorName}, on ${seat.space.title}`);
  part("door").hidden = true;
  part("room").hidden = false;
  // The same words keep their id until they are through, so sending them again posts once.
  let attempt = { content: "", requestId: "" };
  onSubmit("composer", "send", async () => {
    const message = { body: text.value, replyToMessageId: answering };
    const content = JSON.stringify(message);
    if (attempt.content !== content) attempt = { content, requestId: crypto.randomUUID() };
    const body = { ...message, requestId: attempt.requestId };
    await call("messages", { seat, body }).catch((refused) => {
      throw refused.status === 0 ? new Error(UNCONFIRMED) : refused;
    });
    attempt.content = "";
    if (text.value.startsWith(message.body)) text.value = text.value.slice(message.body.length);
    answer(undefined);
    part("room").scrollTop = part("room").scrollHeight;
  });
  text.onkeydown = (event) => {
    const hasKeyboard = matchMedia("(pointer: fine)").matches;
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard) return;
    event.preventDefault();
    text.form?.requestSubmit();
  };
  part("unanswer").onclick = () => answer(undefined);
  void follow(seat);
}

/** @param {Seat} seat */
async function follow(seat) {
  /** @type {string | undefined} */
  let cursor;
  for (;;) {
    try {
      const wait = part("notice").textContent ? 0 : WAIT_SECONDS;
      const page = await call(cursor ? `poll?cursor=${cursor}&wait=${wait}` : "feed", { seat });
      if (!cursor) offerEarlier(seat, page.earlierCursor);
      cursor = page.nextCursor;
      const room = part("room");
      const isAtEnd = room.scrollHeight - room.scrollTop - room.clientHeight < FOLLOW_PX;
      part("messages").append(...bubbles(seat, page.messages));
      if (isAtEnd) room.scrollTop = room.scrollHeight;
      notify("");
    } catch (error) {
      const status = error instanceof Refused ? error.status : 0;
      notify(error);
      if (status === 401) break;
      if (status === 409) cursor = undefined;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  localStorage.removeItem(invite);
  part("composer").hidden = true;
  notify("You are no longer in this room. Ask its host for a new invite.");
}

/**
 * @param {Seat} seat
 * @param {string | null} cursor
 */
function offerEarlier(seat, cursor) {
  part("earlier").hidden = !cursor;
  part("earlier").onclick = () =>
    call(`feed?before=${cursor}`, { seat }).then((page) => {
      part("messages").prepend(...bubbles(seat, page.messages));
      offerEarlier(seat, page.earlierCursor);
      complain("");
    }, complain);
}

/** @param {Said | undefined} said */
function answer(said) {
  answering = said?.id;
  part("answering").hidden = !said;
  part("answered").textContent = said ? `Replying to ${quote(said)}` : "";
  text.focus();
}

/** @param {Said} said */
function quote({ actorName, body }) {
  return `${actorName}: ${body.slice(0, QUOTED_CHARS)}`;
}

/**
 * @param {Seat} seat
 * @param {Said[]} messages
 */
function bubbles(seat, messages) {
  return messages
    .filter(({ id }) => !shown.has(id))
    .map((said) => {
      shown.set(said.id, said);
      const at = new Date(said.createdAt);
      const isToday = at.toDateString() === new Date().toDateString();
      const time = element(
        "time",
        at.toLocaleString([], { dateStyle: isToday ? undefined : "short", timeStyle: "short" }),
      );
      const reply = Object.assign(element("button", "Reply"), {
        className: "quiet",
        ariaLabel: `Reply to ${said.actorName}`,
      });
      reply.onclick = () => answer(said);
      const bubble = element("article", element("div", element("b", said.actorName), time, reply));
      const earlier = shown.get(said.replyToMessageId ?? "");
      if (said.replyToMessageId)
        bubble.append(element("blockquote", earlier ? quote(earlier) : "An earlier message"));
      bubble.append(Object.assign(element("p", said.body), { dir: "auto" }));
      bubble.classList.toggle("own", said.actorId === seat.actorId);
      return bubble;
    });
}

/**
 * @param {string} tag
 * @param {...(Node | string)} children
 */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const kept = localStorage.getItem(invite);
if (kept) enter(JSON.parse(kept));
else knock().catch(notify);
