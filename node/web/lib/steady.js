// Keeps a card that has just appeared or moved from taking a tap that was meant for another.

/** About the time from seeing a change to stopping a finger that is on its way. */
const SETTLE_MS = 600;

/** @type {Map<HTMLElement, {top?: number, readyAt: number, timer?: number}>} */
const cards = new Map();

new MutationObserver(measure).observe(document.body, {
  subtree: true,
  childList: true,
  attributeFilter: ["hidden", "open"],
});

/**
 * Buttons in `card` work only for a press that begins once it has stood still.
 * @param {HTMLElement} card
 */
export function steady(card) {
  const state = { readyAt: Infinity };
  let pressedAt = 0;
  cards.set(card, state);
  card.addEventListener("pointerdown", (event) => (pressedAt = event.timeStamp), true);
  card.addEventListener(
    "click",
    (event) => {
      const began = event.detail ? pressedAt : event.timeStamp;
      const onButton = event.target instanceof Element && event.target.closest("button");
      if (!onButton || began >= state.readyAt) return;
      event.preventDefault();
      event.stopPropagation();
    },
    true,
  );
  return card;
}

function measure() {
  for (const [card, state] of cards) {
    if (!card.isConnected) {
      cards.delete(card);
      continue;
    }
    // The user's own scrolling is no surprise to them.
    const top = card.getBoundingClientRect().top + (card.closest(".scroll")?.scrollTop ?? 0);
    if (Math.abs(top - (state.top ?? Infinity)) < 2) continue;
    /** @param {boolean} moving */
    const show = (moving) => {
      for (const button of card.querySelectorAll("button")) button.ariaDisabled = String(moving);
    };
    show(true);
    clearTimeout(state.timer);
    state.top = top;
    state.readyAt = performance.now() + SETTLE_MS;
    state.timer = window.setTimeout(() => show(false), SETTLE_MS);
  }
}
