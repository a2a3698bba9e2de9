// Writes the *.generated.ts files. It runs before every build.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { emitAsciiReaders } from "./ascii.js";
import { modules } from "./composites.js";
import { emitConsole } from "./console.js";
import { emitModule } from "./emit.js";
import { emitNames } from "./names.js";

writeFileSync("src/codec/ascii.generated.ts", emitAsciiReaders());
writeFileSync("src/cli/frames/names.generated.ts", emitNames(modules));
writeFileSync("src/broker/http/console.generated.ts", await emitConsole());
for (const module of modules) {
  mkdirSync(dirname(module.path), { recursive: true });
  writeFileSync(module.path, emitModule(module));
}
