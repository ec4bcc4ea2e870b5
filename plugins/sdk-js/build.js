// Usage: node sdk/build.js OUTPUT
//
// Builds the project in the current folder. `tailrace plugin build` runs this.

import { readFile, writeFile } from "node:fs/promises";
import { SourceMap } from "node:module";
import { dirname, join, relative, resolve } from "node:path";

import { componentize } from "@bytecodealliance/componentize-js";
import { build } from "esbuild";

const sdk = import.meta.dirname;
const output = resolve(process.argv[2]);
const bundlePath = join(dirname(output), "bundle.js");
const { main = "plugin.js" } = JSON.parse(await readFile("package.json", "utf8"));

const entry = `
  import * as plugin from ${JSON.stringify(resolve(main))};
  import { component } from ${JSON.stringify(join(sdk, "component.js"))};
  export const transform = component(plugin, (line) => globalThis.tailraceOrigins[line]);
`;

// Both tools print their own errors, to which a stack trace of this script would add nothing.
const bundled = await build({
  stdin: { contents: entry, resolveDir: "." },
  bundle: true,
  format: "esm",
  target: "es2023",
  sourcemap: "external",
  outfile: bundlePath,
  write: false,
}).catch(() => process.exit(1));
const [map, code] = [".map", ".js"].map((end) => bundled.outputFiles.find(({ path }) => path.endsWith(end))?.text ?? "");
await writeFile(bundlePath, `${code}globalThis.tailraceOrigins = ${JSON.stringify(origins(code, map))};\n`);

// Given as text, because componentize-js reads a `witPath` through a WASI shim that opens no folder.
const world = { witWorld: await readFile(join(sdk, "wit/plugin.wit"), "utf8"), worldName: "plugin" };
const { component } = await componentize({
  ...world,
  sourcePath: bundlePath,
  disableFeatures: ["http", "fetch-event"],
}).catch((error) => {
  console.error(error.message);
  process.exit(1);
});
await writeFile(output, component);

/**
 * The author's file and line for each line of the bundle that has one. A stack trace knows only the bundle.
 * @param {string} code
 * @param {string} map
 */
function origins(code, map) {
  const sourceMap = new SourceMap(JSON.parse(map));
  /** @type {Record<number, string>} */
  const places = {};
  code.split("\n").forEach((text, line) => {
    const found = sourceMap.findEntry(line, Math.max(text.search(/\S/), 0));
    if (!("originalSource" in found)) return;
    const file = resolve(dirname(bundlePath), found.originalSource);
    if (dirname(file) === sdk || /node_modules|<stdin>/.test(relative(".", file))) return;
    places[line + 1] = `${relative(".", file)}:${found.originalLine + 1}`;
  });
  return places;
}
