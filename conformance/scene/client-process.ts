import { type ChildProcess, spawn } from "node:child_process";
import { printable } from "../peer/describe.js";

const OUTPUT_CHARACTERS = 2000;
/** Only where there are process groups can one signal reach what a wrapper script has started. */
const GROUPED = process.platform !== "win32";

/** The user's command, running for one case. */
export class ClientProcess {
  /** Its exit status, or what else ended it. Never rejects. */
  readonly ended: Promise<number | string>;
  readonly #child: ChildProcess;
  #output = "";
  #killed = false;

  constructor([program, ...args]: readonly string[]) {
    const child = spawn(program!, args, { stdio: ["ignore", "pipe", "pipe"], detached: GROUPED });
    this.#child = child;
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => (this.#output = (this.#output + text).slice(-OUTPUT_CHARACTERS)));
    }
    this.ended = new Promise((resolve) => {
      child.on("error", (error) => resolve(error.message));
      child.on("exit", () => this.kill());
      child.on("close", (status, signal) => resolve(status ?? signal!));
    });
  }

  /** The end of what it has written. */
  get output(): string[] {
    return this.#output.split(/\r?\n/).filter(Boolean).map(printable);
  }

  kill(): void {
    const { pid } = this.#child;
    if (pid === undefined || this.#killed) return;
    this.#killed = true;
    try {
      process.kill(GROUPED ? -pid : pid, "SIGKILL");
    } catch {
      // It has ended, and left nothing behind.
    }
  }
}
