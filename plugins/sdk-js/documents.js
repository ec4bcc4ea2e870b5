// JSON in which no number loses a digit.

import { Decimal } from "./decimal.js";

/** A `number` holds any 15 digits, within its range. */
const MAY_LOSE_DIGITS = /[\d.]{16}|\de[+-]?\d{3}/i;
const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|-?\d[\d.e+-]*/gi;

/** @param {string} text */
export function parse(text) {
  if (!MAY_LOSE_DIGITS.test(text)) return JSON.parse(text);
  // A reviver is not shown a number's digits, so numbers pass through as strings, told from real ones by a letter.
  const marked = text.replace(TOKEN, (token, string, colon) => {
    if (colon) return token;
    return string ? `"s${string.slice(1)}` : `"n${token}"`;
  });
  return JSON.parse(marked, (_, value) => {
    if (typeof value !== "string") return value;
    return value[0] === "s" ? value.slice(1) : number(value.slice(1));
  });
}

/** @param {string} digits */
function number(digits) {
  const exact = Decimal.from(digits);
  const near = Number(digits);
  return Math.abs(near) <= Number.MAX_SAFE_INTEGER && exact.compare(near) === 0 ? near : exact;
}

/**
 * Throws where `JSON.stringify` would write something else, such as `null` for NaN or `{}` for a Map.
 * @param {any} value
 * @returns {string}
 */
export function write(value) {
  if (value instanceof Decimal || typeof value === "bigint") return value.toString();
  if (value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value)) {
    return JSON.stringify(value);
  }
  if (Array.isArray(value)) return `[${Array.from(value, write).join(",")}]`;
  if (typeof value?.toJSON === "function") return write(value.toJSON());
  if (Object.prototype.toString.call(value) !== "[object Object]") throw new TypeError();
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${members.map(([key, member]) => `${JSON.stringify(key)}:${write(member)}`).join(",")}}`;
}
