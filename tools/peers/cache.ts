import { createHash } from "node:crypto";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { lock } from "proper-lockfile";

/** The repository, as seen from this file's compiled place under build/. */
export const ROOT = resolve(import.meta.dirname, "../../..");

const CACHE = resolve(process.env.LINKWIRE_CACHE || join(ROOT, ".cache"));

/** Runs `work` while no other process that shares the cache works under the same name. */
export async function exclusively(name: string, work: () => Promise<void>): Promise<void> {
  mkdirSync(CACHE, { recursive: true });
  const retries = { retries: 2_400, minTimeout: 250, maxTimeout: 250 };
  const release = await lock(join(CACHE, name), { realpath: false, stale: 30_000, retries });
  try {
    await work();
  } finally {
    await release();
  }
}

/** Gives the folder that `fill` has filled for this recipe (versions, source text), calling it only the first time. */
export async function cached(
  name: string,
  recipe: readonly string[],
  fill: (folder: string) => Promise<unknown>,
): Promise<string> {
  const digest = createHash("sha256").update(JSON.stringify(recipe)).digest("hex");
  const entry = `${name}-${digest.slice(0, 12)}`;
  const folder = join(CACHE, entry);
  const complete = join(folder, ".complete");
  if (existsSync(complete)) return folder;

  await exclusively(entry, async () => {
    if (existsSync(complete)) return;
    console.error(`Setting up ${name} in ${folder}`);
    rmSync(folder, { recursive: true, force: true });
    mkdirSync(folder);
    await fill(folder);
    writeFileSync(complete, "");
  });
  return folder;
}
