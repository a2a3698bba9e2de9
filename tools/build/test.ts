// Runs a suite of compiled tests under tap: `test.js SUITE [WORD...]`. Words select the files whose path has one.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { createReport } from "./report.js";

interface Suite {
  readonly command: readonly [string, ...string[]];
  readonly folders: readonly string[];
  readonly takes: (file: string) => boolean;
}

/** These install the package from a tarball and from git, which is slow and needs the npm registry. */
const isInstallTest = (file: string): boolean => file.startsWith("test/packaging/install");

const isEnduranceTest = (file: string): boolean => file.startsWith("test/endurance/");

const isInteropTest = (file: string): boolean => file.startsWith("conformance/interop/");

const SUITES: Record<string, Suite> = {
  unit: {
    command: ["c8", "tap"],
    folders: ["src", "test", "conformance"],
    takes: (file) => !isInstallTest(file) && !isEnduranceTest(file) && !isInteropTest(file),
  },
  interop: {
    // The first test to need a peer also downloads and builds it.
    command: ["tap", "--timeout=600"],
    folders: ["conformance/interop"],
    takes: isInteropTest,
  },
  endurance: { command: ["tap", "--timeout=600"], folders: ["test/endurance"], takes: isEnduranceTest },
  packaging: { command: ["tap", "--timeout=600"], folders: ["test/packaging"], takes: isInstallTest },
};

const [name = "", ...words] = process.argv.slice(2);
const suite = SUITES[name];
if (!suite) throw new Error(`Name a suite: ${Object.keys(SUITES).join(", ")}.`);

const files = suite.folders
  .filter((folder) => existsSync(folder))
  .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: "utf8" }).map((file) => join(folder, file)))
  .filter((file) => file.endsWith(".test.ts") && suite.takes(file))
  .filter((file) => words.length === 0 || words.some((word) => file.includes(word)))
  .map((file) => join("build", file.replace(/\.ts$/, ".js")))
  .sort();
if (files.length === 0) {
  console.error(`No ${name} test file matches ${words.join(" or ")}.`);
  process.exit(2);
}

const totals = { passed: 0, failed: 0, skipped: 0 };
const [program, ...options] = suite.command;
const runner = spawn(program, [...options, "--reporter=tap", ...files], { stdio: ["ignore", "pipe", "inherit"] });
runner.stdout.pipe(createReport(files, totals));
const [status] = (await once(runner, "close")) as [number | null];

if (status !== 0 && totals.failed === 0) {
  console.log(`${program} failed with status ${status}.`);
  totals.failed++;
}
console.log(`${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ""}`);
process.exitCode = totals.failed === 0 ? 0 : 1;
