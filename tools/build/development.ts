// Compiles source, tests, tools and examples into build/ without checking types, which keeps test runs quick.
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { placeAdapters } from "./adapters.js";
import { ENTRY_POINTS, writeManifest } from "./manifest.js";

const entryPoints = ["src", "test", "tools", "conformance", "docs/examples"]
  .filter((folder) => existsSync(folder))
  .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: "utf8" }).map((file) => join(folder, file)))
  .filter((file) => file.endsWith(".ts") && !file.endsWith(".d.ts") && !file.startsWith(join("src", "console")));

rmSync("build", { recursive: true, force: true });
await build({ entryPoints, outbase: ".", outdir: "build", target: "node20", format: "esm", sourcemap: true });
placeAdapters("build");

// With this, `import "linkwire"` anywhere under build/ reaches the source compiled beside it.
writeManifest("build", { name: "linkwire", type: "module", exports: ENTRY_POINTS });
