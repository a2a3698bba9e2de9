import { join } from "node:path";
import { ROOT } from "./cache.js";
import { Child, run, type ChildOptions, type Command } from "./child.js";

/** Where the programs written against other AMQP libraries live. */
export const PEER_SOURCES = join(ROOT, "conformance/interop/peers");

/** A program written against another AMQP library, ready to run. */
export interface Program {
  /** The library's name. */
  readonly name: string;
  readonly version: string;
  readonly command: Command;
  /** Starts it, to talk to it while it runs. */
  start(args?: readonly string[], options?: ChildOptions): Child;
  /** Runs it to a successful end, and gives its standard output. */
  run(args?: readonly string[], options?: ChildOptions & { readonly input?: string }): Promise<string>;
}

export function defineProgram(name: string, version: string, command: Command): Program {
  return {
    name,
    version,
    command,
    start: (args = [], options) => new Child([...command, ...args], options),
    run: (args = [], options) => run([...command, ...args], options),
  };
}
