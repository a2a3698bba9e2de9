import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

interface Manifest {
  readonly version: string;
  readonly imports: unknown;
}

/**
 * Gives a folder of compiled source its own package.json, because Node and bundlers resolve the module format and
 * the `#` imports from the nearest one.
 */
export function writeManifest(folder: string, sourcePrefix: string, fields: Record<string, unknown>): void {
  const root = JSON.parse(readFileSync("package.json", "utf8")) as Manifest;
  const imports: unknown = JSON.parse(
    JSON.stringify(root.imports).replace(/"\.\/src\/([^"]+)\.ts"/g, `"${sourcePrefix}$1.js"`),
  );
  writeFileSync(join(folder, "package.json"), JSON.stringify({ version: root.version, ...fields, imports }, null, 2));
}
