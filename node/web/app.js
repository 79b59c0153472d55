import { refusal } from "./lib/format.js";
import { Live } from "./lib/live.js";
import { start } from "./session.js";
import { showShell } from "./shell.js";
import { showCode, showReason } from "./views/gate.js";

const RETRY_MS = 2000;

async function open() {
  const life = new AbortController();
  /** @param {string} code */
  const signOut = (code) => {
    life.abort();
    // Drafts are the only part of the user's work that the browser keeps.
    sessionStorage.clear();
    document.querySelector("dialog")?.close();
    showReason(code);
  };
  try {
    const live = new Live(await start({ showCode }), signOut);
    await live.start(life.signal);
    showShell(live, life.signal);
  } catch (error) {
    const { code } = refusal(error);
    showReason(code);
    if (code === "unreachable") setTimeout(open, RETRY_MS);
  }
}

open();
