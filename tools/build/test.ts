// Runs a suite of compiled tap tests: `test.js SUITE [WORD...]`. Words select the files whose path has one.
// Each file is a plain Node process. The loaders of tap's own runner would add a second to each, and to each one's children.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { readFindings, report } from "./report.js";

interface Suite {
  readonly folders: readonly string[];
  readonly takes: (file: string) => boolean;
  /** How many files run at once. */
  readonly jobs: number;
  /** For each file. */
  readonly timeoutMs: number;
  readonly coverage?: true;
}

/** These install the package from a tarball and from git, which is slow and needs the npm registry. */
const isInstallTest = (file: string): boolean => file.startsWith("test/packaging/install");

const isEnduranceTest = (file: string): boolean => file.startsWith("test/endurance/");

/** Each of their steps starts a process, which together would take a sixth of the time that `npm test` has. */
const isCommandTest = (file: string): boolean => file.startsWith("test/cli/");

const isClusterTest = (file: string): boolean => file.startsWith("test/cluster/");

const isConformanceRun = (file: string): boolean => file.startsWith("test/conformance/");

const isInteropTest = (file: string): boolean => file.startsWith("conformance/interop/");

/** The first test to need a peer also downloads and builds it. */
const LONG = { jobs: 2, timeoutMs: 600_000 };

const SUITES: Record<string, Suite> = {
  unit: {
    // The short files come last, so that no core idles at the end.
    folders: ["test", "conformance", "src"],
    takes: (file) =>
      ![isInstallTest, isCommandTest, isClusterTest, isEnduranceTest, isInteropTest, isConformanceRun].some((is) =>
        is(file),
      ),
    // One more than CI has cores, because scenarios wait for timers.
    jobs: 3,
    timeoutMs: 90_000,
    coverage: true,
  },
  command: { jobs: 3, timeoutMs: 120_000, folders: ["test/cli"], takes: isCommandTest },
  cluster: { jobs: 3, timeoutMs: 180_000, folders: ["test/cluster"], takes: isClusterTest },
  interop: { ...LONG, folders: ["conformance/interop"], takes: isInteropTest },
  endurance: { ...LONG, folders: ["test/endurance"], takes: isEnduranceTest },
  conformance: { jobs: 3, timeoutMs: 180_000, folders: ["test/conformance"], takes: isConformanceRun },
  packaging: { ...LONG, folders: ["test/packaging"], takes: isInstallTest },
};

/** How long a file that has timed out gets to say what it was waiting for. */
const LAST_WORDS_MS = 5000;

/** Where c8 looks. */
const COVERAGE = resolve("coverage/tmp");

const COVERED = {
  LINKWIRE_COVERAGE: COVERAGE,
  NODE_OPTIONS: `${process.env["NODE_OPTIONS"] ?? ""} --import=${new URL("cover.js", import.meta.url).href}`,
  // These tests bring their own authorities, and Node reads the machine's anew in every process.
  NODE_EXTRA_CA_CERTS: undefined,
};

const totals = { passed: 0, failed: 0, skipped: 0 };

async function runFile(source: string, { timeoutMs, coverage }: Suite): Promise<void> {
  const compiled = join("build", source.replace(/\.ts$/, ".js"));
  const startedAt = performance.now();
  const child = spawn(process.execPath, ["--enable-source-maps", compiled], {
    env: { ...process.env, ...(coverage && COVERED), TAP_TIMEOUT: String(timeoutMs / 1000) },
    stdio: ["ignore", "pipe", "inherit"],
    // tap answers this signal with the handles that are still open.
    timeout: timeoutMs,
    killSignal: "SIGALRM",
  });
  const killer = setTimeout(() => {
    child.kill("SIGKILL");
    child.stdout.push(null);
  }, timeoutMs + LAST_WORDS_MS);
  const [findings] = await Promise.all([readFindings(child.stdout), once(child, "exit")]);
  clearTimeout(killer);
  child.stdout.destroy();
  if (child.killed) findings.failures.unshift(`it did not end within ${timeoutMs / 1000} s`);
  else if (child.exitCode !== 0 && findings.failures.length === 0) {
    findings.failures.push(`the process ended with ${child.signalCode ?? child.exitCode}`);
  }
  report(source, compiled, findings, performance.now() - startedAt);
  totals.passed += findings.passed;
  totals.failed += findings.failures.length;
  totals.skipped += findings.skips.length;
}

const [name = "", ...words] = process.argv.slice(2);
const suite = SUITES[name];
if (!suite) throw new Error(`Name a suite: ${Object.keys(SUITES).join(", ")}.`);

const files = suite.folders
  .filter((folder) => existsSync(folder))
  .flatMap((folder) =>
    readdirSync(folder, { recursive: true, encoding: "utf8" })
      .map((file) => join(folder, file))
      .sort(),
  )
  .filter((file) => file.endsWith(".test.ts") && suite.takes(file))
  .filter((file) => words.length === 0 || words.some((word) => file.includes(word)));
if (files.length === 0) {
  console.error(`No ${name} test file matches ${words.join(" or ")}.`);
  process.exit(2);
}

if (suite.coverage) {
  rmSync(COVERAGE, { recursive: true, force: true });
  mkdirSync(COVERAGE, { recursive: true });
}
const waiting = files.values();
await Promise.all(
  Array.from({ length: suite.jobs }, async () => {
    for (const file of waiting) await runFile(file, suite);
  }),
);
if (suite.coverage && spawnSync("c8", ["report"], { stdio: "inherit" }).status !== 0) {
  console.log("c8 could not report the coverage.");
  totals.failed++;
}
console.log(`${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ""}`);
process.exitCode = totals.failed === 0 ? 0 : 1;
