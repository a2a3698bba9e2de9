import { readFileSync } from "node:fs";
import { dirname, relative, sep } from "node:path";
import { type Plugin, build } from "esbuild";

/**
 * Replaces the compiled command with a bundle of it, in the same place. Node takes over a millisecond to load each of
 * our several hundred modules, and the broker has to listen within half a second.
 */
export async function bundleCommand(main: string): Promise<void> {
  await build({
    entryPoints: [main],
    outdir: dirname(main),
    allowOverwrite: true,
    bundle: true,
    // What is imported on demand stays so, with the packages that it needs.
    splitting: true,
    chunkNames: "main-[hash]",
    packages: "external",
    external: ["#manifest"],
    platform: "node",
    format: "esm",
    target: "node20",
    tsconfigRaw: {},
    plugins: [keepPlaces(dirname(main))],
    logLevel: "warning",
  });
}

/** A module that finds files beside itself must still find them from the bundle's folder. */
function keepPlaces(folder: string): Plugin {
  return {
    name: "keep-places",
    setup({ onLoad }) {
      onLoad({ filter: /\.js$/ }, ({ path }) => {
        const place = JSON.stringify(`./${relative(folder, path).replaceAll(sep, "/")}`);
        const source = readFileSync(path, "utf8");
        if (/\bimport\.meta\.(?!url\b)/.test(source)) throw new Error(`${path}: of import.meta, only url can be bundled.`);
        return { contents: source.replaceAll("import.meta.url", `new URL(${place}, import.meta.url).href`) };
      });
    },
  };
}
