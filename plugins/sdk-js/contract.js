// The types of wit/plugin.wit, as componentize-js passes them.

/** @typedef {{ tag: string, val?: { precision: number, scale: number } }} ScalarCase */
/** @typedef {{ scalar: ScalarCase, isList: boolean }} ColumnType */
/** @typedef {{ name: string, columnType: ColumnType }} Column */
/** @typedef {{ namespace: string, name: string, columns: Column[], upcoming: string[] }} Schema */
/** @typedef {{ offsets: Uint32Array, valid?: Uint8Array }} Lists */
/** @typedef {{ values: { tag: string, val: any }, valid?: Uint8Array, lists?: Lists }} Cells */

/**
 * A case of `values`, or "texts" for `strings` that are UTF-8.
 * @typedef {"booleans" | "int16s" | "int32s" | "int64s" | "float32s" | "float64s" | "fixed" | "strings" | "texts"} Storage
 */

/** The bindings return a thrown error's `payload` as the error of a `result`. Any other error traps. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} [row] Given by `apply` only.
   */
  constructor(message, row) {
    super(message.toWellFormed());
    this.payload = row === undefined ? this.message : { message: this.message, row };
  }
}
