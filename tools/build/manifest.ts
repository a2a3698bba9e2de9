import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

interface Manifest {
  readonly version: string;
  readonly imports: unknown;
  readonly exports: Record<string, string | { readonly import: string }>;
}

const root = JSON.parse(readFileSync("package.json", "utf8")) as Manifest;

/** Where each of the package's `exports` lies in a folder of compiled source, which is laid out like the repository. */
export const ENTRY_POINTS: Record<string, string> = Object.fromEntries(
  Object.entries(root.exports).flatMap(([name, target]) =>
    typeof target === "string" ? [] : [[name, target.import.replace("./dist/esm/", "./")]],
  ),
);

/**
 * Gives a folder of compiled source its own package.json, because Node and bundlers resolve the module format and
 * the `#` imports from the nearest one.
 */
export function writeManifest(folder: string, fields: Record<string, unknown>): void {
  const imports: unknown = JSON.parse(JSON.stringify(root.imports).replaceAll('.ts"', '.js"'));
  writeFileSync(join(folder, "package.json"), JSON.stringify({ version: root.version, ...fields, imports }, null, 2));
}
