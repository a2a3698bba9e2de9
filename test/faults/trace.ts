import { appendFileSync } from "node:fs";

/** With FAULTS_LOG=file, what the nodes log, what is done to them and what clients hear goes there, in one timeline. */
export function trace(who, text) {
  if (!process.env.FAULTS_LOG || text.includes("connect ECONNREFUSED")) return;
  appendFileSync(process.env.FAULTS_LOG, `${new Date().toISOString().slice(11, 23)} ${who} ${text}\n`);
}

/** For figures, which the runner would not show as TAP comments. */
export function report(text) {
  process.stderr.write(`    ${text}\n`);
}
