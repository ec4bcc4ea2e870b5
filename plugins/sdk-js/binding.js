// Matches a transform's declaration with a table.

import { Refusal } from "./contract.js";
import { Decimal } from "./decimal.js";
import { parseType, scalarOf, TYPE_NAMES, typeName } from "./scalars.js";

/** @import { ColumnType, Schema } from "./contract.js" */
/** @import { Scalar } from "./scalars.js" */
/** @typedef {import("./index.js").Declaration<Record<string, string>, Record<string, string>, boolean, any>} Declaration */

/**
 * A field of the row. It has no `source` where an earlier transform has yet to add its column.
 * @typedef {{ field: string, column: string, source?: { position: number, scalar: Scalar } }} Read
 */
/** @typedef {{ field: string, column: string, columnType: ColumnType }} Computed */

/** How a column may be read as "decimal". A column of json-split's holds integers until it meets a fraction. */
const EXACT_NUMBERS = ["int16", "int32", "int64", "decimal", "numeric"];

/**
 * The computed columns come in the order of the output table.
 * @param {Declaration} declaration
 * @param {Map<string, string>} names
 * @param {Schema} table
 */
export function bind(declaration, names, table) {
  const reads = Object.entries(declaration.reads ?? {}).map(([field, type]) => {
    return bindRead(field, names.get(field) ?? field, String(type), table);
  });
  const computed = Object.entries(declaration.computes ?? {}).map(([field, type]) => {
    const column = names.get(field) ?? field;
    const columnType = parseType(String(type));
    if (!columnType) throw new Refusal(`column "${column}" cannot be computed as "${type}": use ${TYPE_NAMES}`);
    return { field, column, columnType };
  });
  if (new Set(computed.map(({ column }) => column)).size < computed.length) {
    throw new Refusal("two computed columns have the same name: give each its own");
  }

  /** @type {Map<string, { tag: string, val: number | ColumnType }>} */
  const contents = new Map(table.columns.map(({ name }, position) => [name, { tag: "kept", val: position }]));
  for (const { column, columnType } of computed) contents.set(column, { tag: "computed", val: columnType });
  const order = [...contents.keys()];
  computed.sort((one, other) => order.indexOf(one.column) - order.indexOf(other.column));
  const output = {
    name: table.name,
    fanOut: declaration.filters ? "at-most-one" : "one",
    columns: Array.from(contents, ([name, content]) => ({ name, content })),
    childKey: new Uint32Array(),
    upcoming: [],
  };
  const positions = Uint32Array.from(new Set(reads.flatMap(({ source }) => source?.position ?? [])));
  return { reads, computed, plan: { reads: positions, tables: [output], open: false } };
}

/** @param {string} field @param {string} column @param {string} type @param {Schema} table @returns {Read} */
function bindRead(field, column, type, table) {
  const position = table.columns.findIndex(({ name }) => name === column);
  if (position < 0) {
    if (table.upcoming.some((prefix) => column.toLowerCase().startsWith(prefix.toLowerCase()))) return { field, column };
    const away = (/** @type {string} */ name) => distance(column.toLowerCase(), name.toLowerCase());
    const [nearest] = table.columns.map(({ name }) => name).sort((one, other) => away(one) - away(other));
    const hint = nearest === undefined ? "" : `; the nearest is "${nearest}"`;
    throw new Refusal(`${table.namespace}.${table.name} has no column "${column}"${hint}`);
  }

  const { columnType } = table.columns[position];
  const scalar = scalarOf(columnType);
  const actual = typeName(columnType);
  if (type.replace(", ", ",") === actual) return { field, column, source: { position, scalar } };
  if (type === (columnType.isList ? "decimal[]" : "decimal") && EXACT_NUMBERS.includes(scalar.wit.tag)) {
    return { field, column, source: { position, scalar: { ...scalar, read: scalar.read ?? Decimal.from } } };
  }
  throw new Refusal(`column "${column}" is ${actual}, not ${type}: declare the field ${field} as "${actual}"`);
}

/** Levenshtein's. @param {string} one @param {string} other */
function distance(one, other) {
  let above = Array.from({ length: other.length + 1 }, (_, index) => index);
  for (let i = 0; i < one.length; i++) {
    const row = [i + 1];
    for (let j = 0; j < other.length; j++) {
      row.push(Math.min(row[j] + 1, above[j + 1] + 1, above[j] + Number(one[i] !== other[j])));
    }
    above = row;
  }
  return above[other.length];
}
