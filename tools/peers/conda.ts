import { join } from "node:path";
import { cached } from "./cache.js";
import { run } from "./child.js";
import { requireTools } from "./toolchain.js";

/** Installs packages from conda-forge, and gives the prefix that holds them. */
export async function condaPrefix(name: string, packages: readonly string[]): Promise<string> {
  await requireTools({ name: "micromamba", probe: ["micromamba", "--version"] });
  const create = ["micromamba", "create", "-y", "--override-channels", "-c", "conda-forge"] as const;
  const folder = await cached(name, packages, (folder) => run([...create, "-p", join(folder, "env"), ...packages]));
  return join(folder, "env");
}
