import type { Test } from "tap";
import { MissingToolchain } from "../../../tools/peers/toolchain.js";
import { record } from "./record.js";

/**
 * Sets up a peer, runs one test with it, and then stops it if it is a broker or a browser.
 * Where the peer's toolchain is missing the test is skipped with the reason, but under CI=true it fails.
 *
 *     await withPeer(t, "RabbitMQ", startRabbitMq, async (t, broker) => { ... });
 *     await withPeer(t, "Proton", () => protonScript("echo.py"), async (t, echo) => { ... });
 */
export async function withPeer<Peer extends object>(
  t: Test,
  name: string,
  setUp: () => Promise<Peer>,
  body: (t: Test, peer: Peer) => Promise<unknown>,
): Promise<void> {
  let peer: Peer & Partial<AsyncDisposable>;
  try {
    peer = await setUp();
  } catch (error) {
    const skip = error instanceof MissingToolchain && process.env.CI !== "true" && error.message;
    await t.test(name, { skip }, () => Promise.reject(error));
    return;
  }
  try {
    const result = await t.test(name, (t) => body(t, peer));
    const { name: product, version } = peer as { name?: unknown; version?: unknown };
    if (typeof product === "string" && typeof version === "string") {
      record({ peer: product, version, what: name, result: result?.ok ? "passed" : "failed" });
    }
  } finally {
    await peer[Symbol.asyncDispose]?.();
  }
}
