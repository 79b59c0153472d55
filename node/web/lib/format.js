// Numbers, times and refusals in words.

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
  return seconds < 86_400 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

/**
 * @param {number} time
 * @param {number} now
 */
export const ago = (time, now) =>
  now - time < 60_000 ? "just now" : `${duration(now - time)} ago`;

/** @param {number} time */
export function clock(time) {
  const today = new Date(time).toDateString() === new Date().toDateString();
  const dateStyle = today ? undefined : "medium";
  return new Date(time).toLocaleString(undefined, { dateStyle, timeStyle: "short" });
}

/** @param {number} milliseconds */
export const roundTrip = (milliseconds) =>
  `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)}\u00a0ms`;

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * The name at the start of an address.
 * @param {string} address
 */
export const nameOf = (address) => address.split(".", 1)[0];

/**
 * Whatever was thrown, as the API's refusal.
 * @param {unknown} error
 * @returns {Refusal}
 */
export function refusal(error) {
  const { code, message, next, candidates } = Object(error);
  return { code: String(code), message: String(message ?? error), next, candidates };
}
