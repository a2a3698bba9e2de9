import { writeFileSync } from "node:fs";
import { readDeclarations } from "./declarations.js";
import { SNAPSHOT, snapshotOf } from "./snapshot.js";

writeFileSync(SNAPSHOT, await snapshotOf(readDeclarations(process.cwd())));
