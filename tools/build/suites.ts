import { readdirSync } from "node:fs";
import { join } from "node:path";

export interface Suite {
  /** How the paths of its files begin. */
  readonly path: string;
  /** For each file. */
  readonly timeoutMs: number;
  /** Whether the lines that it runs count as covered. Counting slows the code. */
  readonly isCounted?: true;
  /** Whether it may need a package registry. The first test to need a peer downloads and builds it. */
  readonly downloads?: true;
}

/** A file belongs to the first suite that takes it. */
export const SUITES: Readonly<Record<string, Suite>> = {
  packaging: { path: "test/packaging/install", timeoutMs: 600_000, downloads: true },
  cluster: { path: "test/cluster/", timeoutMs: 300_000, isCounted: true },
  conformance: { path: "test/conformance/", timeoutMs: 300_000, isCounted: true },
  interop: { path: "conformance/interop/", timeoutMs: 600_000, downloads: true },
  endurance: { path: "test/endurance/", timeoutMs: 600_000 },
  faults: { path: "test/faults/", timeoutMs: 1_800_000 },
  fuzz: { path: "test/fuzz/", timeoutMs: 300_000 },
  command: { path: "test/cli/", timeoutMs: 180_000, isCounted: true },
  unit: { path: "", timeoutMs: 90_000, isCounted: true },
};

/** The short files of src/ come last, so that no core idles at the end. */
const FOLDERS = ["test", "conformance", "src"];

/** The sources of a suite's test files, in the order in which to start them. */
export function filesOf(suite: Suite): string[] {
  return FOLDERS.flatMap((folder) =>
    readdirSync(folder, { recursive: true, encoding: "utf8" })
      .map((file) => join(folder, file))
      .sort(),
  )
    .filter((file) => file.endsWith(".test.ts"))
    .filter((file) => Object.values(SUITES).find(({ path }) => file.startsWith(path)) === suite);
}
