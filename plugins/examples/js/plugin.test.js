// Run with `npm test`.

import assert from "node:assert/strict";
import { test } from "node:test";

import plugin from "./plugin.js";
import { Decimal } from "./sdk/index.js";

test("adds the domain", () => {
  const order = { email: "Ada@Example.COM", status: "paid", total: Decimal.from("10.00") };
  assert.deepEqual(plugin(order, Decimal.from(10)), { domain: "example.com" });
});

test("drops a small order", () => {
  assert.equal(plugin({ email: null, status: "paid", total: Decimal.from("9.99") }, Decimal.from(10)), null);
});
