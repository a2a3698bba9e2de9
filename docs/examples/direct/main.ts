// Runs the worker and the producer as two processes, with no broker between them.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

function start(script: string, ...args: string[]): AsyncIterable<string> {
  const path = fileURLToPath(new URL(script, import.meta.url));
  const child = spawn(process.execPath, [path, ...args], { stdio: ["ignore", "pipe", "inherit"] });
  child.on("exit", (code) => (process.exitCode ||= code ?? 1));
  return createInterface(child.stdout).on("line", (line) => console.log(line));
}

for await (const line of start("worker.js")) {
  const url = /amqp:\S+/.exec(line)?.[0];
  if (url !== undefined) start("producer.js", url);
}
