// How one value of each type converts between its slot in the contract and JavaScript.

import { Decimal } from "./decimal.js";
import * as documents from "./documents.js";
import * as times from "./times.js";

/** @import { ColumnType, ScalarCase, Storage } from "./contract.js" */

/**
 * @typedef {object} Scalar
 * @property {string} name
 * @property {ScalarCase} wit
 * @property {Storage} storage
 * @property {((slot: any) => any) | null} read `null` where the slot is the value.
 * @property {(value: any) => any} write Throws for a value that does not fit.
 * @property {string} takes What fits, for messages.
 */

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const LOW_64_BITS = 2n ** 64n - 1n;

/**
 * @template Value
 * @param {boolean} fits
 * @param {Value} value
 */
function given(fits, value) {
  if (!fits) throw new RangeError();
  return value;
}

/** @param {any} value @param {number} bits */
function integer(value, bits) {
  const whole = BigInt(given(typeof value === "bigint" || Number.isSafeInteger(value), value));
  return given(BigInt.asIntN(bits, whole) === whole, whole);
}

/** @param {any} value */
function exact(value) {
  // Any other `number` has already been rounded.
  return Decimal.from(given(typeof value !== "number" || Number.isSafeInteger(value), value));
}

/** @param {any} value @returns {string} */
function text(value) {
  return given(typeof value === "string" && value.isWellFormed(), value);
}

/** A slot of 16 bytes is held as one little-endian bigint, and a UUID's bytes are in the other order. */
function reverseBytes(/** @type {string} */ hex) {
  return (hex.match(/../g) ?? []).reverse().join("");
}

/** @param {bigint} slot */
function readUuid(slot) {
  const hex = reverseBytes(BigInt.asUintN(128, slot).toString(16).padStart(32, "0"));
  return hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** @param {bigint} slot */
function readInterval(slot) {
  const [months, days] = [slot, slot >> 32n].map((part) => Number(BigInt.asIntN(32, part)));
  return { months, days, nanoseconds: slot >> 64n };
}

/** @param {any} interval */
function writeInterval({ months, days, nanoseconds }) {
  const low = BigInt.asUintN(32, integer(months, 32)) | (integer(days, 32) << 32n);
  return (low & LOW_64_BITS) | (integer(nanoseconds, 64) << 64n);
}

/** @param {number} precision @param {number} scale @returns {Scalar} */
function decimal(precision, scale) {
  const limit = 10n ** BigInt(precision);
  return {
    name: `decimal(${precision},${scale})`,
    wit: { tag: "decimal", val: { precision, scale } },
    storage: "fixed",
    read: (slot) => new Decimal(slot, scale),
    write(value) {
      const number = exact(value);
      const rounded = number.round(scale);
      const isExact = number.scale <= scale || rounded.compare(number) === 0;
      return given(isExact && -limit < rounded.unscaled && rounded.unscaled < limit, rounded.unscaled);
    },
    takes: `a Decimal with at most ${precision - scale} digits before the point and ${scale} after it`,
  };
}

/** @type {[string, string, Storage, Scalar["read"], Scalar["write"], string][]} */
const TABLE = [
  ["boolean", "boolean", "booleans", Boolean, (value) => given(typeof value === "boolean", +value), "a boolean"],
  ["smallint", "int16", "int16s", null, (value) => Number(integer(value, 16)), "an integer of 16 bits"],
  ["integer", "int32", "int32s", null, (value) => Number(integer(value, 32)), "an integer of 32 bits"],
  ["bigint", "int64", "int64s", null, (value) => integer(value, 64), "a bigint of 64 bits"],
  ["real", "float32", "float32s", null,
    (value) => given(typeof value === "number" && isFinite(Math.fround(value)) === isFinite(value), value),
    "a number in its range"],
  ["double precision", "float64", "float64s", null, (value) => given(typeof value === "number", value), "a number"],
  ["numeric", "numeric", "texts", Decimal.from, (value) => exact(value).toString(), "a Decimal"],
  ["text", "text", "texts", null, text, "a string with no lone surrogate"],
  ["bytea", "bytes", "strings", null, (value) => given(value instanceof Uint8Array, value), "a Uint8Array"],
  ["date", "date", "int32s", times.readDate, times.writeDate, 'a string like "2020-01-31"'],
  ["time", "time", "int64s", times.readTime, times.writeTime, 'a string like "23:59:59.999999"'],
  ["timestamp", "timestamp", "int64s", (slot) => times.readTimestamp(slot, ""),
    (value) => times.writeTimestamp(value, ""), 'a string like "2020-01-31T23:59:59.999999"'],
  ["timestamptz", "timestamp-tz", "int64s", (slot) => times.readTimestamp(slot, "Z"),
    (value) => times.writeTimestamp(value, "Z"), 'a string like "2020-01-31T23:59:59.999999Z"'],
  ["interval", "interval", "fixed", readInterval, writeInterval, "{ months, days, nanoseconds }"],
  ["uuid", "uuid", "fixed", readUuid,
    (value) => BigInt(`0x${reverseBytes(given(UUID.test(value), value).replaceAll("-", ""))}`),
    "a string of 32 hex digits and four hyphens"],
  ["json", "json", "texts", documents.parse, documents.write,
    "plain objects, arrays, strings, booleans, null and finite numbers"],
];

/** @type {Scalar[]} */
const UNSIZED = TABLE.map(([name, tag, storage, read, write, takes]) => {
  return { name, wit: { tag }, storage, read, write, takes };
});

export const TYPE_NAMES =
  `${UNSIZED.map(({ name }) => name).join(", ")} or decimal(P,S) of up to 38 digits, with [] for a list`;

/** @param {ColumnType} columnType */
export function scalarOf({ scalar: { tag, val } }) {
  return val ? decimal(val.precision, val.scale) : /** @type {Scalar} */ (UNSIZED.find(({ wit }) => wit.tag === tag));
}

/**
 * Reads a type's name in SQL.
 * @param {string} name
 * @returns {ColumnType | undefined}
 */
export function parseType(name) {
  const element = name.replace(/\[\]$/, "");
  const [, precision = 0, scale = 0] = /^decimal\((\d+), ?(\d+)\)$/.exec(element)?.map(Number) ?? [];
  const isDecimal = precision > 0 && precision <= 38 && scale <= precision;
  const scalar = isDecimal ? decimal(precision, scale) : UNSIZED.find((each) => each.name === element);
  return scalar && { scalar: scalar.wit, isList: element !== name };
}

/** @param {ColumnType} columnType */
export function typeName(columnType) {
  return scalarOf(columnType).name + (columnType.isList ? "[]" : "");
}
