// Joins Linkwire to another library's peer, with either side listening. peers/python/peer.py and peers/rhea/peer.ts
// take their settings as an argument, then these commands:
//
//   link { role, address, settled, second, credit }   opens it as a client, or expects it as a listener → ready, attached
//   send { address, subject, text | size, replyTo, messageId }   → queued { sha256 }, outcome { subject, outcome, settled }
//   drain { address, credit }                         → drained
//   close                                             → closed
//
// They report each `message`, give it the outcome that its subject names, and answer it in capitals if it has a
// reply-to address. In settle mode second they report when the sender has `settled`.
import { connect, listen } from "linkwire";
import type { Test } from "tap";
import type { Program } from "../../../tools/peers/program.js";
import { Controlled } from "./controlled.js";
import { wiretap } from "./wiretap.js";

export const ROLES = ["client", "listener"] as const;
export const LOGIN = { user: "ada", password: "open sesame" };

export interface Settings {
  /** No SASL layer without it. */
  sasl?: "ANONYMOUS" | "PLAIN" | "SCRAM-SHA-256";
  websocket?: boolean;
  /** These two are set on both sides. */
  maxFrameBytes?: number;
  idleTimeoutMs?: number;
  env?: Record<string, string>;
}

/** `role` is Linkwire's. */
export async function pair(t: Test, program: Program, role: (typeof ROLES)[number], settings: Settings = {}) {
  const { sasl, websocket, maxFrameBytes, idleTimeoutMs, env } = settings;
  const login = sasl === undefined || sasl === "ANONYMOUS" ? undefined : LOGIN;
  const start = (url?: string) => {
    const peer = new Controlled(program.start([JSON.stringify({ ...settings, ...login, url })], { env }));
    t.teardown(() => peer[Symbol.asyncDispose]());
    return peer;
  };
  let tap;
  const urlOf = async (port: number) => {
    if (websocket) return `ws://127.0.0.1:${port}`;
    tap = await wiretap(port);
    t.teardown(tap.close);
    return `amqp://127.0.0.1:${tap.port}`;
  };

  let linkwire, other: Controlled;
  const logins = [];
  if (role === "client") {
    other = start();
    const credentials = login && { username: login.user, password: login.password };
    const options = { maxFrameBytes, idleTimeoutMs, sasl: sasl ? [sasl] : false, reconnect: false, ...credentials };
    linkwire = await connect(await urlOf((await other.next("listening")).port), options);
  } else {
    const authenticate = (attempt) => {
      logins.push(attempt);
      return attempt.mechanism === "PLAIN" && attempt.password !== LOGIN.password
        ? false
        : (attempt.username ?? "guest");
    };
    const scram = (user) => (user === LOGIN.user ? LOGIN.password : undefined);
    linkwire = await listen({ port: 0, maxFrameBytes, idleTimeoutMs, ...(login && { authenticate, scram }) });
    other = start(await urlOf(linkwire.port));
  }
  t.teardown(() => linkwire.close({ timeoutMs: 0 }));
  const connected = await other.next("connected");

  /** Has the other side open or expect its end of a link, around the opening of ours. */
  async function join(theirs, open) {
    other.tell("link", theirs);
    await other.next("ready");
    const handle = await open();
    while ((await other.next("attached")).address !== theirs.address);
    return handle;
  }
  const modes = ({ settled, second }) => ({
    ...(settled && { guarantee: "at-most-once" }),
    ...(second && role === "client" && { rcvSettleMode: "second" }),
  });

  return {
    linkwire,
    other,
    connected,
    logins,
    join,
    ours: role === "client" ? tap?.fromClient : tap?.fromServer,
    theirs: role === "client" ? tap?.fromServer : tap?.fromClient,
    sender: (address, link = {}, options = {}) =>
      join({ role: "receiver", address, ...link }, () => linkwire.openSender(address, { ...modes(link), ...options })),
    receiver: (address, link = {}, options = {}) =>
      join({ role: "sender", address, ...link }, () => linkwire.openReceiver(address, { ...modes(link), ...options })),
  };
}
