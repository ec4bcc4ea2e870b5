// Keeps the placed orders of at least a minimum total, and adds the domain of their email.

import { Decimal, transform } from "./sdk/index.js";

export default transform(
  {
    reads: { email: "text", status: "text", total: "decimal" },
    computes: { domain: "text" },
    filters: true,
    config: (config) => Decimal.from(config.minimum),
  },
  ({ email, status, total }, minimum) => {
    if (status === null || status === "draft" || total === null || total.compare(minimum) < 0) return null;
    return { domain: email?.includes("@") ? email.slice(email.lastIndexOf("@") + 1).toLowerCase() : null };
  },
);
