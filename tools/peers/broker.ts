// What every real broker has in common, whoever makes it.
import { randomInt } from "node:crypto";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Child } from "./child.js";

export const HOST = "127.0.0.1";

export interface Broker extends AsyncDisposable {
  readonly name: string;
  readonly version: string;
  /** With the login in it. */
  readonly url: string;
  readonly host: string;
  readonly port: number;
  readonly username: string;
  readonly password: string;
  /** The current process, for its `pid` and `log`. */
  readonly process: Child;
  /** Stops it, gracefully unless `kill` is set, and starts it on the same port and data. Resolves once it listens. */
  restart(options?: { readonly kill?: boolean; readonly downMs?: number }): Promise<void>;
  /** Ends it and deletes its data. */
  stop(): Promise<void>;
}

export interface BrokerRecipe extends Pick<Broker, "name" | "version" | "port" | "username" | "password"> {
  /** An amqp URL with the login, by default. */
  readonly url?: string;
  /** What ends it gracefully, and what at once. SIGTERM and SIGKILL by default. */
  readonly signals?: { readonly stop: NodeJS.Signals; readonly kill: NodeJS.Signals };
  launch(): Child;
  /** The line that says it listens, on standard output unless `readyOn` says otherwise. */
  readonly ready: RegExp;
  readonly readyOn?: "stdout" | "stderr";
  cleanUp(): void | Promise<void>;
}

const START_TIMEOUT_MS = 120_000;

/** A free port below the range that the system hands out, so that no other socket takes it during a restart. */
export async function freePort(): Promise<number> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = randomInt(10_000, 32_000);
    const free = await new Promise<boolean>((resolve) => {
      const server = createServer().on("error", () => resolve(false));
      server.listen(port, HOST, () => server.close(() => resolve(true)));
    });
    if (free) return port;
  }
  throw new Error(`Found no free port on ${HOST}.`);
}

export async function startBroker(recipe: BrokerRecipe): Promise<Broker> {
  const { name, version, port, username, password, signals = { stop: "SIGTERM", kill: "SIGKILL" } } = recipe;
  let child = recipe.launch();
  let stopped = false;
  const listening = (): Promise<string> =>
    child.line(recipe.ready, { stream: recipe.readyOn, timeoutMs: START_TIMEOUT_MS });

  async function stop(): Promise<void> {
    stopped = true;
    await child.stop(signals.kill);
    await recipe.cleanUp();
  }

  try {
    await listening();
  } catch (error) {
    await stop();
    throw error;
  }
  return {
    name,
    version,
    url: recipe.url ?? `amqp://${username}:${password}@${HOST}:${port}`,
    host: HOST,
    port,
    username,
    password,
    get process() {
      return child;
    },
    async restart({ kill = false, downMs = 0 } = {}) {
      await child.stop(kill ? signals.kill : signals.stop);
      await sleep(downMs);
      if (stopped) throw new Error(`${name} has been stopped for good.`);
      child = recipe.launch();
      await listening();
    },
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
