import { IncomingLink } from "../../engine/incoming-link.js";
import { OutgoingLink } from "../../engine/outgoing-link.js";
import type { Session } from "../../engine/session.js";
import type { LinkOwner } from "../../engine/wire-link.js";
import { AmqpError } from "../../errors/amqp-error.js";
import { Link } from "../../link/link.js";
import type { Message } from "../../message/message.js";
import { termsFor } from "../link-options.js";
import { randomId } from "../random-id.js";
import { ReceiverHandle } from "../receiver.js";
import type { Runtime } from "../runtime.js";
import { SenderHandle } from "../sender.js";
import { type Deferred, deferred, ignore, onTimeout } from "../waiting.js";
import type { Token } from "./tokens.js";

const ADDRESS = "$cbs";
const MAX_REPLY_BYTES = 64 * 1024;
const REPLY_TIMEOUT_MS = 30_000;

/** The pair of links to the node that takes tokens. They have their own session, and end with it. */
export class CbsNode {
  readonly #session: Session;
  readonly #requests: SenderHandle<string>;
  readonly #replyTo = `cbs-${randomId()}`;
  readonly #awaited = new Map<unknown, Deferred<Message>>();
  #count = 0;
  /** Set once it is of no more use. */
  failure: AmqpError | undefined = undefined;

  constructor(runtime: Runtime, session: Session) {
    const { scheduler } = runtime;
    const owner: LinkOwner = {
      onAttached: ignore,
      onDetached: ({ error }) => this.#fail(error),
      onClosed: (error) => this.#fail(error),
    };
    const common = { scheduler, owner, incarnation: undefined };
    // Azure's libraries differ in whether reply-to is the link's name or its target, so it is both.
    const replyOptions = { name: this.#replyTo, target: { address: this.#replyTo }, sndSettleMode: "mixed" } as const;
    const replyTerms = termsFor("receiver", ADDRESS, replyOptions, MAX_REPLY_BYTES);
    const requestTerms = termsFor("sender", ADDRESS, {}, Infinity);
    const replies = new ReceiverHandle(runtime, replyTerms, {}, MAX_REPLY_BYTES);
    const incoming = new IncomingLink({ ...common, terms: replyTerms }, MAX_REPLY_BYTES);
    const outgoing = new OutgoingLink({ ...common, terms: requestTerms }, undefined);
    this.#session = session;
    this.#requests = new SenderHandle(runtime, requestTerms, {});
    new Link(scheduler, incoming, replies);
    new Link(scheduler, this.#requests, outgoing);
    // The way back comes first, so that it exists by the time a request can be sent.
    session.handles.attach(incoming);
    session.handles.attach(outgoing);
    replies.consume(({ message }) => this.#awaited.get(message.correlationId)?.resolve(message)).catch(ignore);
  }

  /** Resolves when the service has taken the token for this audience. */
  async put(audience: string, token: Token): Promise<void> {
    const messageId = `put-token-${++this.#count}`;
    const applicationProperties = { operation: "put-token", name: audience, type: token.type };
    const request = { durable: false, messageId, to: ADDRESS, replyTo: this.#replyTo, applicationProperties };
    const reply = deferred<Message>();
    const cancelTimer = onTimeout(REPLY_TIMEOUT_MS, () => {
      const message = `The ${ADDRESS} node did not answer within ${REPLY_TIMEOUT_MS} ms`;
      this.#fail(new AmqpError("timeout", message, { retryable: true }));
    });
    this.#awaited.set(messageId, reply);
    this.#requests.send({ ...request, body: token.text }).catch((error: AmqpError) => this.#fail(error));
    try {
      const refusal = refusalIn(await reply.promise, audience, token);
      if (refusal !== undefined) throw refusal;
    } finally {
      cancelTimer();
      this.#awaited.delete(messageId);
    }
  }

  #fail(cause = new AmqpError("link-detached", "The peer closed the link", { retryable: true })): void {
    if (this.failure !== undefined) return;
    const { code, message, retryable, condition, description } = cause;
    const details = { retryable, condition, description, cause };
    this.failure = new AmqpError(code, `No token could be put to ${ADDRESS}: ${message}`, details);
    for (const reply of this.#awaited.values()) reply.reject(this.failure);
    // The engine may be in the middle of taking this very session apart.
    queueMicrotask(() => this.#session.end());
  }
}

/** Replies speak in the status codes of HTTP. */
const CONDITIONS: Readonly<Record<number, string>> = {
  400: "com.microsoft:argument-error",
  401: "amqp:unauthorized-access",
  403: "amqp:resource-limit-exceeded",
  404: "amqp:not-found",
  408: "com.microsoft:timeout",
  503: "com.microsoft:server-busy",
};

function refusalIn({ applicationProperties = {} }: Message, audience: string, token: Token): AmqpError | undefined {
  const status = Number(applicationProperties["status-code"]);
  if (status >= 200 && status < 300) return undefined;
  const subject = `the token for ${JSON.stringify(audience)}`;
  if (!Number.isInteger(status)) return new AmqpError("protocol-error", `The answer to ${subject} has no status-code`);
  const given = applicationProperties["status-description"];
  const description = typeof given === "string" ? without(token, given) : undefined;
  const reason = description === undefined ? "" : `: ${JSON.stringify(description)}`;
  return new AmqpError(
    status === 404 ? "link-refused" : "authentication-failed",
    `The service refused ${subject} with status ${status}${reason}`,
    { condition: CONDITIONS[status], description, retryable: status === 408 || status === 429 || status >= 500 },
  );
}

/** A service may quote what it refuses. */
function without(token: Token, text: string): string {
  return text.replaceAll(token.text, "[token]").replace(/\bsig=[^&\s]+/g, "sig=[signature]");
}
