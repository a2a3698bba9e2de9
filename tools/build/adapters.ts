import { cpSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";

/** Completes the conformance runner's adapters in a folder of compiled source. */
export function placeAdapters(folder: string): void {
  const adapters = join(folder, "conformance/adapters");
  cpSync("conformance/adapters", adapters, { recursive: true, filter: (file) => !file.endsWith(".ts") });
  // It is started for each of over 200 cases, and as one file it starts in a third of the time.
  const outfile = join(adapters, "linkwire.js");
  const external = ["bignumber.js", "ws"];
  buildSync({
    entryPoints: [outfile],
    outfile,
    allowOverwrite: true,
    bundle: true,
    platform: "node",
    format: "esm",
    external,
  });
}
