import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { cached } from "./cache.js";
import { run } from "./child.js";
import { defineProgram, PEER_SOURCES, type Program } from "./program.js";
import { requireTools } from "./toolchain.js";

/** One Go module holds every Go peer, and its go.mod pins the versions. */
const MODULE = join(PEER_SOURCES, "go");

/** The program in conformance/interop/peers/go/NAME/, which uses Azure's go-amqp. */
export async function goProgram(name: string): Promise<Program> {
  await requireTools({ name: "Go", probe: ["go", "version"] });
  const sources = readdirSync(MODULE, { recursive: true, encoding: "utf8" })
    .filter((file) => /\.(go|mod|sum)$/.test(file))
    .sort()
    .map((file) => readFileSync(join(MODULE, file), "utf8"));
  const folder = await cached("go", [name, ...sources], (folder) =>
    run(["go", "build", "-buildvcs=false", "-o", join(folder, "program"), `./${name}`], { cwd: MODULE }),
  );
  const version = /go-amqp v(\S+)/.exec(readFileSync(join(MODULE, "go.mod"), "utf8"))![1]!;
  return defineProgram("go-amqp", version, [join(folder, "program")]);
}
