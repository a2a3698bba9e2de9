import { readFileSync } from "node:fs";
import { dirname, relative, sep } from "node:path";
import { type Plugin, build } from "esbuild";

/**
 * Bundles the compiled command. The broker has to listen within half a second, and Node takes over a millisecond for
 * each of our several hundred modules. It is CommonJS because the dependencies load in half the time that way.
 */
export async function bundleCommand(main: string, outfile: string): Promise<void> {
  await build({
    entryPoints: [main],
    outfile,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "cjs",
    target: "node20",
    supported: { "dynamic-import": false },
    banner: { js: '"use strict";' },
    tsconfigRaw: {},
    plugins: [keepPlaces(dirname(outfile))],
    logOverride: { "empty-import-meta": "error" },
    logLevel: "warning",
  });
}

/** A module that finds files by `import.meta.url` must still find them from the bundle's folder. */
function keepPlaces(folder: string): Plugin {
  return {
    name: "keep-places",
    setup(bundler) {
      bundler.onLoad({ filter: /\.js$/ }, ({ path }) => {
        const place = JSON.stringify(`./${relative(folder, path).replaceAll(sep, "/")}`);
        const url = `new URL(${place}, require("node:url").pathToFileURL(__filename)).href`;
        return { contents: readFileSync(path, "utf8").replaceAll("import.meta.url", url) };
      });
    },
  };
}
