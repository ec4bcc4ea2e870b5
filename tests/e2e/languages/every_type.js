// Replaces each column with itself. A column is named after its type.

import { transform } from "./sdk/index.js";

const SCALARS = ["boolean", "smallint", "integer", "bigint", "real", "double precision", "decimal(38,2)", "numeric"];
SCALARS.push("text", "bytea", "date", "time", "timestamp", "timestamptz", "interval", "uuid", "json");
const TYPES = Object.fromEntries(SCALARS.flatMap((name) => [name, `${name}[]`]).map((name) => [name, name]));

export const every_type = transform(
  { reads: { id: "bigint", ...TYPES }, computes: { plus_one: "numeric", ...TYPES } },
  ({ id, ...cells }) => {
    console.log(`saw row ${id}`);
    if (id === 13n) throw new Error("unlucky");
    return { plus_one: cells["decimal(38,2)"]?.plus(1) ?? null, ...cells };
  },
);
