// Dates and times as ISO 8601 text, since a `Date` has no microseconds. Each function throws for what does not fit.

const DAY = 86_400_000_000n;
const DAY_IN_MILLISECONDS = 86_400_000;
/** The contract's infinities are these and their negations. */
const LAST_DAY = 2 ** 31 - 1;
const LAST_MICROSECOND = 2n ** 63n - 1n;

const TIME = /^(\d\d):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,6})0*)?)?$/;
const TIMESTAMP = /^(.{10})[T ]([\d:.]+)(Z|([+-])(\d\d)(?::?([0-5]\d))?)?$/;

/** @param {number} days */
export function readDate(days) {
  if (Math.abs(days) === LAST_DAY) return days < 0 ? "-infinity" : "infinity";
  const text = new Date(days * DAY_IN_MILLISECONDS).toISOString();
  // A year of more digits, or with a sign, would not sort as text.
  if (text[4] !== "-") throw new RangeError();
  return text.slice(0, 10);
}

/** @param {string} text */
export function writeDate(text) {
  if (text === "infinity" || text === "-infinity") return text === "infinity" ? LAST_DAY : -LAST_DAY;
  const days = Date.parse(text) / DAY_IN_MILLISECONDS;
  if (readDate(days) !== text) throw new RangeError();
  return days;
}

/** @param {bigint} microseconds */
export function readTime(microseconds) {
  const all = Number(microseconds);
  const digits = (/** @type {number} */ value, count = 2) => String(Math.floor(value)).padStart(count, "0");
  return `${digits(all / 36e8)}:${digits((all / 6e7) % 60)}:${digits((all / 1e6) % 60)}.${digits(all % 1e6, 6)}`;
}

/** @param {string} text */
export function writeTime(text) {
  const [, hours, minutes, seconds = "0", fraction = ""] = TIME.exec(text) ?? [];
  const all = BigInt((Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * 1e6 + +fraction.padEnd(6, "0"));
  if (all > DAY) throw new RangeError();
  return all;
}

/**
 * @param {bigint} microseconds
 * @param {"Z" | ""} zone
 */
export function readTimestamp(microseconds, zone) {
  if (microseconds === LAST_MICROSECOND) return "infinity";
  if (microseconds === -LAST_MICROSECOND) return "-infinity";
  const time = ((microseconds % DAY) + DAY) % DAY;
  return `${readDate(Number((microseconds - time) / DAY))}T${readTime(time)}${zone}`;
}

/**
 * @param {string} text
 * @param {"Z" | ""} zone With "Z", the text may have any offset.
 */
export function writeTimestamp(text, zone) {
  if (text === "infinity" || text === "-infinity") return text === "infinity" ? LAST_MICROSECOND : -LAST_MICROSECOND;
  const [, date = "", time = "", offset, sign, hours = "0", minutes = "0"] = TIMESTAMP.exec(text) ?? [];
  if (Boolean(offset) !== Boolean(zone)) throw new RangeError();
  const ahead = BigInt((Number(hours) * 60 + Number(minutes)) * (sign === "-" ? -6e7 : 6e7));
  return BigInt(writeDate(date)) * DAY + writeTime(time) - ahead;
}
