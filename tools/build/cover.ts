// Preloaded into each process of a test run. It does what NODE_V8_COVERAGE does, but only for our own source: Node would
// also parse and write out the source maps of tap, which doubles the cost of a small test file.
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { Session } from "node:inspector";
import { join } from "node:path";

const MEASURED = ["../../src/", "../../conformance/"].map((folder) => new URL(folder, import.meta.url).href);

const session = new Session();
session.connect();
session.post("Profiler.enable");
session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });

// A session in the same thread answers before `post` returns.
process.on("exit", () => {
  session.post("Profiler.takePreciseCoverage", (error, coverage) => {
    if (error) throw error;
    const result = coverage.result.filter(({ url }) => MEASURED.some((folder) => url.startsWith(folder)));
    writeFileSync(join(process.env["LINKWIRE_COVERAGE"]!, `${randomUUID()}.json`), JSON.stringify({ result }));
  });
});
