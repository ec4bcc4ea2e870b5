// Write a Tailrace transform: export the result of `transform` from the project's main file.
//
// This file is all that a plugin and its unit tests import.

import { Decimal } from "./decimal.js";

export { Decimal };

/** @typedef {{ months: number, days: number, nanoseconds: bigint }} Interval */

/**
 * A parsed document. A number that a `number` would change is a `Decimal`.
 * @typedef {any} Json
 */

/**
 * The value of each SQL type. Dates and times are ISO 8601 with six decimals, so that they are exact and sort as text.
 * @typedef {{
 *   boolean: boolean, smallint: number, integer: number, bigint: bigint, real: number, "double precision": number,
 *   decimal: Decimal, numeric: Decimal, text: string, bytea: Uint8Array, date: string, time: string,
 *   timestamp: string, timestamptz: string, interval: Interval, uuid: string, json: Json,
 * }} Scalars
 */

/** @typedef {keyof Scalars | `decimal(${number},${number})`} ScalarName */
/** @typedef {ScalarName | `${ScalarName}[]`} TypeName */

/**
 * @template Name
 * @typedef {(Name extends `${infer Element}[]` ? Value<Element>[]
 *   : Name extends keyof Scalars ? Scalars[Name] : Decimal) | null} Value
 */

/**
 * @template Columns
 * @typedef {{ -readonly [Field in keyof Columns]: Value<Columns[Field]> }} Row
 */

/**
 * The computed columns, or `true` if there are none. A filter drops the row with `null` or `false`.
 * @template Computes
 * @template {boolean} Filters
 * @typedef {(keyof Computes extends never ? true : Row<Computes>) | (Filters extends true ? null | false : never)} Result
 */

/**
 * @template Reads, Computes, Filters, Config
 * @typedef {object} Declaration
 * @property {Reads} reads The SQL type of each column that the function is given.
 * @property {Computes} [computes] The SQL type of each column that it returns. One that the table has is replaced in place.
 * @property {Filters} [filters] Whether it may drop rows.
 * @property {(config: Json) => Config} [config] Checks and converts the pipeline's `config` table, once.
 * @property {(config: Config) => Record<string, string>} [columns] The table's name for each field that has another.
 */

/**
 * Makes a pure function of a row and the config a transform. Calling the result calls the function.
 *
 * @template {Record<string, TypeName>} const Reads
 * @template {Record<string, Exclude<TypeName, "decimal" | "decimal[]">>} [const Computes={}]
 * @template {boolean} [const Filters=false]
 * @template [Config=Json]
 * @param {Declaration<Reads, Computes, Filters, Config>} declaration
 * @param {(row: Row<Reads>, config: Config) => NoInfer<Result<Computes, Filters>>} apply
 */
export function transform(declaration, apply) {
  return Object.assign(apply, { declaration });
}
