// The client's side of the SASL mechanisms that the runner can log in with.
import { createHash, createHmac, pbkdf2Sync, randomUUID } from "node:crypto";
import type { Frame } from "./frames.js";
import { check } from "./verdicts.js";
import type { Wire } from "./wire.js";

export interface Login {
  readonly username?: string | undefined;
  readonly password?: string | undefined;
}

export interface Mechanism {
  readonly name: string;
  readonly initialResponse: Buffer;
  readonly respond: (challenge: Buffer) => Buffer;
}

const NOTHING = Buffer.alloc(0);
const MAX_ITERATIONS = 1_000_000;

/** The cheapest offered mechanism that fits the login, since every case logs in anew. */
export function chooseMechanism(offered: readonly string[], { username, password = "" }: Login): Mechanism | undefined {
  const names =
    username === undefined ? ["ANONYMOUS", "EXTERNAL"] : ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "SCRAM-SHA-1"];
  const name = names.find((candidate) => offered.includes(candidate));
  if (name === undefined) return undefined;
  if (name.startsWith("SCRAM")) return scram(name, username!, password);
  const initialResponse = Buffer.from({ PLAIN: `\0${username}\0${password}`, ANONYMOUS: "anonymous" }[name] ?? "");
  return { name, initialResponse, respond: () => initialResponse };
}

/** RFC 5802, without checking the server's proof: the runner entrusts nothing to its target. */
function scram(name: string, username: string, password: string): Mechanism {
  const hash = name.replace("SCRAM-SHA-", "sha");
  const hmac = (key: Buffer, text: string): Buffer => createHmac(hash, key).update(text).digest();
  const first = `n=${username.replaceAll("=", "=3D").replaceAll(",", "=2C")},r=${randomUUID()}`;
  const respond = (challenge: Buffer): Buffer => {
    const [, nonce, salt, iterations] = /^r=([^,]+),s=([^,]+),i=([1-9]\d*)/.exec(challenge.toString()) ?? [];
    // Some servers send their proof as one more challenge.
    if (salt === undefined) return NOTHING;
    check(Number(iterations) <= MAX_ITERATIONS, `at most ${MAX_ITERATIONS} SCRAM iterations`, iterations);
    const length = createHash(hash).digest().length;
    const key = hmac(pbkdf2Sync(password, Buffer.from(salt, "base64"), Number(iterations), length, hash), "Client Key");
    const final = `c=biws,r=${nonce}`;
    const signature = hmac(createHash(hash).update(key).digest(), `${first},${challenge.toString()},${final}`);
    return Buffer.from(`${final},p=${Buffer.from(key.map((byte, at) => byte ^ signature[at]!)).toString("base64")}`);
  };
  return { name, initialResponse: Buffer.from(`n,,${first}`), respond };
}

/** Answers challenges until the outcome comes. */
export async function awaitOutcome(wire: Wire, mechanism: Mechanism): Promise<Frame> {
  for (let answered = 0; ; answered++) {
    const turns = (): Frame[] =>
      wire.received.filter(({ kind }) => kind === "sasl-challenge" || kind === "sasl-outcome");
    const frame = await wire.until("a sasl-outcome", () => turns()[answered]);
    if (frame.kind === "sasl-outcome") return frame;
    wire.send({ kind: "sasl-response", response: mechanism.respond(frame.challenge ?? NOTHING) });
  }
}
