import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { basename } from "node:path";
import { createInterface } from "node:readline";
import type { Writable } from "node:stream";
import { afterExit } from "./cleanup.js";

/** A program and its arguments. */
export type Command = readonly [string, ...string[]];

export interface ChildOptions {
  readonly cwd?: string;
  /** Added to this process's environment. */
  readonly env?: Readonly<Record<string, string>>;
  /** The id of the user and the group to run as. */
  readonly user?: number | undefined;
}

const LOG_CHARACTERS = 8_000;
const STOP_TIMEOUT_MS = 30_000;

/** A running program. Neither it nor its own children outlive this process. */
export class Child {
  /** The exit status, or the signal that ended it. Never rejects. */
  readonly exited: Promise<number | string>;
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #name: string;
  readonly #lines = { stdout: [] as string[], stderr: [] as string[] };
  #status: number | string | undefined;
  #log = "";
  #changed: (() => void)[] = [];

  constructor([program, ...args]: Command, { cwd, env, user }: ChildOptions = {}) {
    this.#name = basename(program);
    // Detached, it leads a process group, so one signal reaches everything that it starts.
    const child = spawn(program, args, { cwd, env: { ...process.env, ...env }, detached: true, uid: user, gid: user });
    this.#process = child;
    const cancel = child.pid === undefined ? undefined : afterExit(`kill -s KILL -- "-$1"`, String(child.pid));
    const note = (line: string): void => {
      this.#log = `${this.#log}${line}\n`.slice(-LOG_CHARACTERS);
      for (const wake of this.#changed.splice(0)) wake();
    };

    for (const stream of ["stdout", "stderr"] as const) {
      createInterface({ input: child[stream] }).on("line", (line) => {
        this.#lines[stream].push(line);
        note(line);
      });
    }
    child.on("error", (error) => note(error.message));
    child.stdin.on("error", (error) => note(error.message));
    child.on("exit", () => this.#killGroup());
    this.exited = new Promise((resolve) => {
      child.on("close", (code, signal) => {
        cancel?.();
        this.#status = signal ?? code!;
        note(`(ended with ${this.#status})`);
        resolve(this.#status);
      });
    });
  }

  get pid(): number | undefined {
    return this.#process.pid;
  }

  get stdin(): Writable {
    return this.#process.stdin;
  }

  /** The end of what it has written to both streams. */
  get log(): string {
    return this.#log;
  }

  /** Takes the next line that matches, dropping those before it. Fails, with the log, if none comes. */
  async line(
    pattern = /^/,
    { stream = "stdout", timeoutMs = 60_000 }: { stream?: "stdout" | "stderr"; timeoutMs?: number } = {},
  ): Promise<string> {
    let late = false;
    const timer = setTimeout(() => {
      late = true;
      for (const wake of this.#changed.splice(0)) wake();
    }, timeoutMs);
    try {
      for (;;) {
        const line = this.#lines[stream].shift();
        if (line === undefined) {
          if (this.#status !== undefined) throw this.#failure(`ended before a line like ${pattern}`);
          if (late) throw this.#failure(`wrote no line like ${pattern} in ${timeoutMs} ms`);
          await new Promise<void>((resolve) => this.#changed.push(resolve));
        } else if (pattern.test(line)) {
          return line;
        }
      }
    } finally {
      clearTimeout(timer);
    }
  }

  /** Waits for a successful exit, and gives the standard output that `line()` has not taken. */
  async output(): Promise<string> {
    if ((await this.exited) !== 0) throw this.#failure("failed");
    return this.#lines.stdout.join("\n");
  }

  /** Sends the signal and waits for the end. A program that ignores it is killed after 30 s. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    this.#process.kill(signal);
    const timer = setTimeout(() => this.#process.kill("SIGKILL"), STOP_TIMEOUT_MS);
    await this.exited;
    clearTimeout(timer);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop("SIGKILL");
  }

  #killGroup(): void {
    try {
      process.kill(-this.#process.pid!, "SIGKILL");
    } catch {
      // It left nothing behind.
    }
  }

  #failure(what: string): Error {
    return new Error(`${this.#name} ${what}:\n${this.#log}`);
  }
}

/** Runs a command to its end and gives its standard output. Fails, with its log, unless it exits with 0. */
export function run(command: Command, options: ChildOptions & { readonly input?: string } = {}): Promise<string> {
  const child = new Child(command, options);
  child.stdin.end(options.input);
  return child.output();
}
