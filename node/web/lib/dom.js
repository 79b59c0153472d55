// Builds DOM nodes. Strings only ever become text nodes, so nobody's text is parsed as markup.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Props */

// What a terminal would obey, or what would make text read in another order.
const OBEYED = /\r(?!\n)|[^\P{Cc}\r\n\t]|\p{Bidi_Control}/gu;
const UNSEEN = /[^\P{Cc}\n\t]|[\p{Cf}\p{Zl}\p{Zp}]/gu;
const MAX_RUN = 120;
const LONG_RUN = new RegExp(`[^ \\n]{1,${MAX_RUN}}`, "gu");

/** @param {string} character */
const spell = (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/** @param {string} text */
export const harmless = (text) => text.replace(OBEYED, spell);

/**
 * For what is to be approved, where a character of no width must show too.
 * @param {string} text
 */
export const exact = (text) => text.replace(UNSEEN, spell);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props | string} props Attributes and `on…` listeners, or just the class.
 * @param {...Child} children
 */
export function h(tag, props = {}, ...children) {
  return build(document.createElement(tag), props, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Props | string} props
 * @param {...Child} children
 */
export function svg(tag, props, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Props | string} props
 * @param {Child[]} children
 */
function build(element, props, children) {
  const entries = Object.entries(typeof props === "string" ? { class: props } : props);
  for (const [name, value] of entries) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  return fill(element, ...children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat()) {
    if (child)
      element.append(...(typeof child === "string" ? breakable(harmless(child)) : [child]));
  }
  return element;
}

/**
 * Chromium takes minutes to lay out one very long word of brackets or slashes, so it gets pieces.
 * @param {string} text
 */
function breakable(text) {
  const pieces = [];
  let at = 0;
  for (const { 0: run, index } of text.matchAll(LONG_RUN)) {
    if (run.length < MAX_RUN) continue;
    pieces.push(text.slice(at, (at = index + run.length)), document.createElement("wbr"));
  }
  return [...pieces, text.slice(at)];
}

/**
 * Leaves equal text alone, so that a live region does not repeat itself.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== harmless(text)) fill(element, text);
}

/**
 * One child for `patch`. `make` runs only when `key` is new or `shows` has changed.
 * @typedef {{key: string, shows?: unknown, make: () => Element}} Item
 */

/** @type {WeakMap<Element, Map<string, {shows: string, element: Element}>>} */
const patched = new WeakMap();

/**
 * Brings `parent`'s children up to date and touches no other, which keeps focus, selections and
 * half-typed text.
 * @param {Element} parent
 * @param {(Item | false | null | undefined)[]} items
 */
export function patch(parent, items) {
  const [before, after] = [patched.get(parent), new Map()];
  const focused = document.activeElement;
  let heir;
  for (const item of items) {
    if (!item) continue;
    const [shows, old] = [JSON.stringify(item.shows ?? null), before?.get(item.key)];
    const element = old?.shows === shows ? old.element : item.make();
    if (old?.element.contains(focused)) heir = element;
    after.set(item.key, { shows, element });
  }
  patched.set(parent, after);
  const wanted = new Set([...after.values()].map(({ element }) => element));
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const element of wanted) {
    if (element === next) next = element.nextElementSibling;
    else parent.insertBefore(element, next);
  }
  if (heir && document.activeElement !== focused) {
    const control = heir.matches("a") ? heir : heir.querySelector("a, button, input, summary");
    const target = focused?.isConnected ? focused : control;
    if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  }
}
