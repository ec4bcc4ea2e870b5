import js from "@eslint/js";

export default [
  { ignores: ["**/target/", "**/.venv/", "plugins/examples/js/sdk/"] },
  js.configs.recommended,
  // tsc knows the globals.
  { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } },
];
