// The SDK, run natively on values of the shape that componentize-js passes.

import assert from "node:assert/strict";
import { test } from "node:test";

import { decode, encode } from "../cells.js";
import { component } from "../component.js";
import { Decimal, transform } from "../index.js";
import { parseType, scalarOf } from "../scalars.js";

const DIGITS = "123456789012345678901234567890123456.78";
const UUID = "01000000-0000-0000-0000-0000000000ff";

/** A type, a value, its slot in the contract, and values that do not fit. @type {[string, any, any, any[]][]} */
const CASES = [
  ["boolean", false, 0, [0]],
  ["smallint", -32768, -32768, [32768, true]],
  ["integer", 2 ** 31 - 1, 2 ** 31 - 1, [2 ** 31, 1.5]],
  ["bigint", -(2n ** 63n), -(2n ** 63n), [2n ** 63n, 2 ** 53, "1"]],
  ["real", 1.5, 1.5, [1e39]],
  ["double precision", NaN, NaN, [1n]],
  ["decimal(38,2)", Decimal.from(DIGITS), BigInt(DIGITS.replace(".", "")), [10n ** 36n, 0.5]],
  ["decimal(3,2)", Decimal.from("-.01"), -1n, ["0.001", "-10", "NaN", "", "1e9999999"]],
  ["numeric", Decimal.from("1e40"), "1" + "0".repeat(40), [0.1]],
  ["text", "\ufeffné😀", "\ufeffné😀", ["\ud800", 1]],
  ["text", "plain", "plain", []],
  ["bytea", Uint8Array.of(0, 255), Uint8Array.of(0, 255), [[1]]],
  ["date", "1969-12-31", -1, ["2021-02-29", "2020-01-01T01:00Z", new Date()]],
  ["date", "-infinity", 1 - 2 ** 31, []],
  ["time", "24:00:00.000000", 86_400_000_000n, ["24:00:01", "00:00:00.0000001", "noon"]],
  ["timestamp", "9999-12-31T23:59:59.999999", 253_402_300_799_999_999n, ["2020-01-01T00:00Z", "2020-01-01"]],
  ["timestamp", "infinity", 2n ** 63n - 1n, []],
  ["timestamptz", "1969-12-31T23:59:59.999999Z", -1n, ["2020-01-01T00:00"]],
  ["interval", { months: -1, days: 1, nanoseconds: -2n }, (-2n << 64n) | 0x1_ffff_ffffn, [{ months: 1 }]],
  ["uuid", UUID, (-1n << 120n) | 1n, [UUID.slice(1)]],
  ["json", { 'n"': [Decimal.from(DIGITS), 0.1, "n1\\", null] }, `{"n\\"":[${DIGITS},0.1,"n1\\\\",null]}`, [NaN, new Map()]],
];

const misfit = (/** @type {number} */ index) => new Error(`misfit ${index}`);
const typeOf = (/** @type {string} */ name) => parseType(name) ?? assert.fail(name);
/** @param {string} name @param {any[]} values */
const cellsOf = (name, values) => encode(values, scalarOf(typeOf(name)), name.endsWith("[]"), misfit);

for (const [name, value, slot, misfits] of CASES) {
  test(name, () => {
    const scalar = scalarOf(typeOf(name));
    const values = [...Array(8).fill(null), value];
    const cells = cellsOf(name, values);
    assert.deepEqual([cells.valid, decode(cells, { ...scalar, read: null }, misfit)[8]], [Uint8Array.of(0, 1), slot]);
    assert.deepEqual(decode(cells, scalar, misfit), values);
    const lists = [[value, null], null, [], [value]];
    assert.deepEqual(decode(cellsOf(`${name}[]`, lists), scalar, misfit), lists);
    for (const each of [...misfits, undefined]) assert.throws(() => cellsOf(name, [value, each]), /misfit 1/);
  });
}

test("an offset is taken off a timestamptz", () => {
  assert.deepEqual(cellsOf("timestamptz", ["1969-12-31 18:30:00.5-05:30"]).values.val, BigInt64Array.of(500_000n));
});

test("decimals are exact", () => {
  const { from } = Decimal;
  const results = [from(0.1).plus("0.20"), from(1).minus("1.5"), from("1.5").times(-3n), from(-2).dividedBy("0.3", 2)];
  assert.equal([...results, from("-2.5").round(0), from("2.449").round(1)].join(" "), "0.30 -0.5 -4.5 -6.67 -3 2.4");
  assert.deepEqual(["9.99", "10.000", "1e2"].map((each) => from(each).compare(10)), [-1, 0, 1]);
  assert.throws(() => from(9) < from(10), /takes no operators/);
});

const share = transform(
  {
    reads: { n: "bigint", day: "date" },
    computes: { share: "smallint", n: "text" },
    filters: true,
    columns: (config) => config,
  },
  ({ n }) => (n === null || n < 0n ? null : { share: Number(40000n / n), n: String(n) }),
);

/** @param {Record<string, string>} types */
function prepare(types, config = "{}") {
  const columns = Object.entries(types).map(([name, type]) => ({ name, columnType: typeOf(type) }));
  const { Transformer } = component({ share }, () => "plugin.js:1");
  return Transformer.prepare(config, { namespace: "public", name: "t", columns, upcoming: ["doc"] });
}

/** @param {number[]} numbers */
function apply(numbers, days = numbers) {
  const columns = [cellsOf("bigint", numbers), cellsOf("integer", days)];
  return prepare({ day: "date", n: "bigint" }).apply(numbers.length, columns).tables[0];
}

test("filters, and replaces in place", () => {
  const computed = [cellsOf("text", ["4"]), cellsOf("smallint", [10000])];
  assert.deepEqual(apply([-1, 4]), { sources: Uint32Array.of(1), computed });
});

test("a column still to come is NULL", () => {
  const output = prepare({ n: "bigint" }, '{"day": "doc_day"}').apply(1, [cellsOf("bigint", [2])]);
  assert.deepEqual(output.tables[0].sources, Uint32Array.of(0));
});

test("mistakes", () => {
  /** @type {[() => unknown, number | undefined, RegExp][]} */
  const mistakes = [
    [() => apply([-1, 0]), 1, /^RangeError: Division by zero \(plugin.js:1\)$/],
    [() => apply([-1, 2, 1]), 2, /number returned for column "share" does not fit smallint/],
    [() => apply([2, 2], [0, 3_000_000]), 1, /column "day" holds a date that JavaScript cannot represent/],
    [() => prepare({ n: "bigint", DAYS: "date" }), undefined, /no column "day"; the nearest is "DAYS"/],
    [() => prepare({ n: "text[]" }), undefined, /declare the field n as "text\[\]"/],
  ];
  for (const [act, row, message] of mistakes) {
    assert.throws(act, (/** @type {any} */ error) => message.test(error.message) && error.payload.row === row);
  }
});

// tsc must refuse these.
// @ts-expect-error: a cell may be null
transform({ reads: { a: "text" }, filters: true }, ({ a }) => a.length > 0);
// @ts-expect-error: the wrong type
transform({ reads: { a: "text[]" }, computes: { b: "bigint[]" } }, ({ a }) => ({ b: a }));
// @ts-expect-error: it drops rows, and is no filter
transform({ reads: {}, computes: { b: "text" } }, () => null);
