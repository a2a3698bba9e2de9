import { setTimeout as sleep } from "node:timers/promises";
import type { Database, Purpose } from "./database.js";
import { Refusal, type Session } from "./session.js";

/** Long enough for a database that is starting too, and short enough to report a wrong address. */
const PATIENCE_MS = 10_000;
const PAUSE_MS = 250;

/** Does something once, on a connection of its own. Unlike a `Line`, it gives up on a database that stays away. */
export async function reach<T>(
  database: Database,
  purpose: Purpose,
  signal: AbortSignal | undefined,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  let session: Session | undefined;
  let stopWatching: (() => void) | undefined;
  const abort = (): void => {
    database.close();
    session?.destroy();
  };
  signal?.addEventListener("abort", abort);
  try {
    for (const deadline = performance.now() + PATIENCE_MS; !session;) {
      signal?.throwIfAborted();
      try {
        session = await database.connect(purpose);
      } catch (error) {
        if (error instanceof Refusal || performance.now() > deadline) throw error;
        database.noteFailure(purpose, error);
        await sleep(PAUSE_MS, undefined, { signal });
      }
    }
    database.noteSuccess(purpose);
    stopWatching = database.watch(session, purpose);
    return await work(session);
  } finally {
    signal?.removeEventListener("abort", abort);
    stopWatching?.();
    session?.end();
  }
}
