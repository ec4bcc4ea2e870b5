// Runs a transform's function over the batches of a table.

import { bind } from "./binding.js";
import { decode, encode } from "./cells.js";
import { Refusal } from "./contract.js";
import * as documents from "./documents.js";
import { scalarOf, typeName } from "./scalars.js";

/** @import { Computed, Declaration, Read } from "./binding.js" */
/** @import { Cells, Schema } from "./contract.js" */
/** @typedef {((row: any, config: any) => any) & { declaration: Declaration }} Transform */

/**
 * The contract's `transform` interface.
 * @param {Record<string, any>} exports Those of the project's main file.
 * @param {(line: number) => string | undefined} origin The author's file and line for a line of the bundle.
 */
export function component(exports, origin) {
  /** @type {[string, Transform][]} */
  const transforms = Object.entries(exports).filter(([, each]) => each?.declaration);
  if (!transforms.length) throw new TypeError("the main file must `export default transform(declaration, function)`");

  /** Names the innermost line that is the author's, rather than a library's. @param {unknown} error */
  function describe(error) {
    if (!(error instanceof Error)) return typeof error === "string" ? error : "something that is no Error was thrown";
    const lines = Array.from(String(error.stack).matchAll(/:(\d+):\d+\)?$/gm), ([, line]) => Number(line));
    const place = lines.map(origin).find(Boolean);
    return place ? `${error} (${place})` : `${error}`;
  }

  class Transformer {
    /** @param {string} config @param {Schema} table */
    static prepare(config, table) {
      return new Transformer(config, table);
    }

    /** @param {string} config @param {Schema} table */
    constructor(config, table) {
      const parsed = documents.parse(config);
      this.transform = choose(transforms, parsed);
      const { declaration } = this.transform;
      let names;
      try {
        this.config = declaration.config ? declaration.config(parsed) : parsed;
        names = new Map(Object.entries(declaration.columns?.(this.config) ?? {}));
      } catch (error) {
        throw new Refusal(`invalid config: ${describe(error)}`);
      }
      for (const [field, name] of names) {
        if (typeof name !== "string") throw new Refusal(`invalid config: it gives no column's name for ${field}`);
      }
      this.bound = bind(declaration, names, table);
    }

    plan() {
      return this.bound.plan;
    }

    /** @param {number} rows @param {Cells[]} columns */
    apply(rows, columns) {
      const { reads, computed, plan } = this.bound;
      const { transform, config } = this;
      const { declaration } = transform;
      const fields = reads.map(({ field }) => field);
      const values = reads.map((read) => decodeField(read, columns, plan.reads, rows));
      const sources = [];
      const results = [];
      for (let index = 0; index < rows; index++) {
        /** @type {Record<string, unknown>} */
        const row = {};
        for (let field = 0; field < fields.length; field++) row[fields[field]] = values[field][index];
        let result;
        try {
          result = transform(row, config);
        } catch (error) {
          throw new Refusal(describe(error), index);
        }
        if (declaration.filters && (result === null || result === false)) continue;
        if (computed.length ? !hasKeys(result, computed.length) : result !== true) throw misshapen(declaration, index);
        sources.push(index);
        results.push(result);
      }
      const cells = encodeResults(computed, results, sources);
      const table = { sources: new Uint32Array(declaration.filters ? sources : []), computed: cells };
      return { revision: undefined, tables: [table] };
    }
  }

  return { Transformer };
}

/** @param {[string, Transform][]} transforms @param {any} config */
function choose(transforms, config) {
  const chosen = transforms.find(([name]) => transforms.length === 1 || name === config.transform);
  if (chosen) return chosen[1];
  throw new Refusal(`invalid config: set \`transform\` to one of ${transforms.map(([name]) => name).join(", ")}`);
}

/** @param {Read} read @param {Cells[]} columns @param {Uint32Array} positions @param {number} rows */
function decodeField({ column, source }, columns, positions, rows) {
  if (!source) return new Array(rows).fill(null);
  const message = `column "${column}" holds a ${source.scalar.name} that JavaScript cannot represent: filter the row out first`;
  return decode(columns[positions.indexOf(source.position)], source.scalar, (row) => new Refusal(message, row));
}

/** @param {Computed[]} computed @param {any[]} results @param {number[]} sources */
function encodeResults(computed, results, sources) {
  return computed.map(({ field, column, columnType }) => {
    const scalar = scalarOf(columnType);
    const values = results.map((result) => result[field]);
    return encode(values, scalar, columnType.isList, (index) => {
      const misfit = `the ${typeof values[index]} returned for column "${column}" does not fit ${typeName(columnType)}`;
      const takes = `${columnType.isList ? "an array, each " : ""}${scalar.takes}`;
      return new Refusal(`${misfit}: return null or ${takes}`, sources[index]);
    });
  });
}

/** A key with the wrong name is found later, as a column that is `undefined`. @param {unknown} result @param {number} count */
function hasKeys(result, count) {
  return typeof result === "object" && result !== null && Object.keys(result).length === count;
}

/** @param {Declaration} declaration @param {number} row */
function misshapen({ computes = {}, filters }, row) {
  const fields = Object.keys(computes).join(", ");
  const wanted = fields ? `an object with exactly the keys ${fields}` : "true";
  const dropping = filters ? "return null or false" : "declare filters: true";
  return new Refusal(`the function must return ${wanted}, without a promise; to drop a row, ${dropping}`, row);
}
