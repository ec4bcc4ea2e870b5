// Converts a column at a time, between the contract's buffers and an array with `null` for NULL.

/** @import { Cells, Storage } from "./contract.js" */
/** @typedef {(value: any) => any} Convert */
/** @typedef {(index: number) => Error} Misfit Gives the error for a cell that cannot be converted. */

const NUMBERS = {
  booleans: Uint8Array,
  int16s: Int16Array,
  int32s: Int32Array,
  float32s: Float32Array,
  float64s: Float64Array,
};
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const encoder = new TextEncoder();

/**
 * @param {Cells} cells
 * @param {{ storage: Storage, read: Convert | null }} scalar
 * @param {Misfit} misfit
 */
export function decode({ values, valid, lists }, { storage, read }, misfit) {
  let slots = withNulls(unpack(values.val, storage), valid);
  if (lists) slots = withNulls(split(slots, lists.offsets), lists.valid);
  return read ? convert(slots, lists ? each(read) : read, misfit) : slots;
}

/**
 * @param {any[]} values
 * @param {{ storage: Storage, write: Convert }} scalar
 * @param {boolean} isList
 * @param {Misfit} misfit
 * @returns {Cells}
 */
export function encode(values, { storage, write }, isList, misfit) {
  const cells = convert(values, isList ? each(write) : write, misfit);
  const slots = isList ? cells.flatMap((cell) => cell ?? []) : cells;
  return {
    values: { tag: storage === "texts" ? "strings" : storage, val: pack(slots, storage) },
    valid: validity(slots),
    lists: isList ? { offsets: offsetsOf(cells), valid: validity(cells) } : undefined,
  };
}

/** @param {any[]} cells @param {Convert} one @param {Misfit} misfit */
function convert(cells, one, misfit) {
  const converted = [];
  try {
    for (const cell of cells) converted.push(cell === null ? null : one(cell));
  } catch {
    // Its message is left behind, because it may quote the value.
    throw misfit(converted.length);
  }
  return converted;
}

/** @param {Convert} one @returns {Convert} */
function each(one) {
  return (cell) => {
    if (!Array.isArray(cell)) throw new TypeError();
    return Array.from(cell, (value) => (value === null ? null : one(value)));
  };
}

/** @param {any} buffers @param {Storage} storage @returns {any[]} */
function unpack(buffers, storage) {
  // The bindings have globals of their own, so their arrays are no `instanceof Uint8Array` here.
  if (storage === "strings") return split(new Uint8Array(buffers.data), buffers.offsets);
  if (storage === "texts") {
    // One call for the whole column, where its offsets in bytes are also offsets in characters.
    const whole = decoder.decode(buffers.data);
    if (whole.length === buffers.data.length && !whole.includes("\ufffd")) return split(whole, buffers.offsets);
    return split(buffers.data, buffers.offsets).map((bytes) => decoder.decode(bytes));
  }
  if (storage === "fixed") {
    const view = new DataView(buffers.buffer, buffers.byteOffset, buffers.byteLength);
    return Array.from({ length: buffers.length / 16 }, (_, index) => {
      return (view.getBigInt64(index * 16 + 8, true) << 64n) | view.getBigUint64(index * 16, true);
    });
  }
  return Array.from(buffers);
}

/** @param {any[]} slots @param {Storage} storage @returns {any} */
function pack(slots, storage) {
  if (storage === "texts") {
    const whole = slots.join("");
    const data = encoder.encode(whole);
    if (data.length === whole.length) return { offsets: offsetsOf(slots), data };
    return { offsets: offsetsOf(slots.map((slot) => encoder.encode(slot ?? ""))), data };
  }
  if (storage === "strings") {
    const offsets = offsetsOf(slots);
    const data = new Uint8Array(offsets[slots.length]);
    slots.forEach((slot, index) => data.set(slot ?? [], offsets[index]));
    return { offsets, data };
  }
  if (storage === "fixed") {
    return new Uint8Array(BigInt64Array.from(slots.flatMap((slot) => [slot ?? 0n, (slot ?? 0n) >> 64n])).buffer);
  }
  return storage === "int64s" ? BigInt64Array.from(slots, (slot) => slot ?? 0n) : new NUMBERS[storage](slots);
}

/** @param {{ slice(start: number, end: number): any }} whole @param {Uint32Array} offsets */
function split(whole, offsets) {
  const parts = [];
  for (let index = 1; index < offsets.length; index++) parts.push(whole.slice(offsets[index - 1], offsets[index]));
  return parts;
}

/** @param {({ length: number } | null)[]} parts */
function offsetsOf(parts) {
  const offsets = new Uint32Array(parts.length + 1);
  for (let index = 0; index < parts.length; index++) offsets[index + 1] = offsets[index] + (parts[index]?.length ?? 0);
  return offsets;
}

/** @param {any[]} slots @param {Uint8Array} [valid] */
function withNulls(slots, valid) {
  return valid ? slots.map((slot, index) => ((valid[index >> 3] >> (index & 7)) & 1 ? slot : null)) : slots;
}

/** @param {any[]} slots */
function validity(slots) {
  if (!slots.includes(null)) return undefined;
  const valid = new Uint8Array(Math.ceil(slots.length / 8));
  for (let index = 0; index < slots.length; index++) if (slots[index] !== null) valid[index >> 3] |= 1 << (index & 7);
  return valid;
}
