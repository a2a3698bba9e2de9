// `npm run test:newest-node -- SUITE [WORD...]`: a suite, on the newest Node that conda-forge has.
import { spawnSync } from "node:child_process";
import { delimiter, join } from "node:path";
import { condaPrefix } from "../peers/conda.js";

const bin = join(await condaPrefix("node", ["nodejs"]), "bin");
const env = { ...process.env, PATH: bin + delimiter + process.env["PATH"] };
const node = (...args: string[]): number => spawnSync(join(bin, "node"), args, { env, stdio: "inherit" }).status ?? 1;

node("--version");
process.exitCode = node(join(import.meta.dirname, "test.js"), ...process.argv.slice(2));
