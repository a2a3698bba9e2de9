import type { Socket } from "node:net";
import type { Client } from "pg";

/** A row's columns, as `pg` parses them. A bigint is a string. */
export type Row = readonly unknown[];

export interface Statement {
  readonly text: string;
  readonly values?: readonly unknown[];
}

/** The server has refused a statement for good, and has rolled it back. After any other error, nobody knows. */
export class Refusal extends Error {
  override readonly name = "Refusal";
  readonly sqlState: string;

  constructor(message: string, sqlState: string) {
    super(message);
    this.sqlState = sqlState;
  }
}

/** A lost connection, a deadlock, a cancellation or shutdown, a demoted primary, a lock's timeout, no free slot. */
const PASSING = /^(?:08|40|57|25006|55P03|53300)/;

/** What `pg` says itself, with no code, when a password is missing or the server has no TLS, and Node of a certificate. */
const MISCONFIGURED = /^SASL|does not support SSL|certificate/;

/** The fields of what the server sends as an error or a notice. */
interface Report {
  readonly severity?: string | undefined;
  readonly code?: string | undefined;
  readonly file?: string | undefined;
  readonly message?: string | undefined;
}

/** Keeps only the message, because the details can quote a row, and so a user's message or a password's hash. */
function classify(error: unknown): unknown {
  const { severity, code = "", message = "" } = error as Report;
  if (severity === undefined) return error;
  return PASSING.test(code) ? new Error(message) : new Refusal(message, code);
}

/** One connection, which runs one statement at a time. */
export class Session {
  readonly #client: Client;
  readonly #prepared = new Map<string, string>();
  #warning: string | undefined = undefined;
  /** Of its process on the server. */
  pid = 0;
  isBroken = false;

  constructor(client: Client) {
    this.#client = client;
    client.on("error", () => this.destroy());
    client.on("notice", ({ code, file, message }: Report) => {
      // The server warns of a coming wraparound in every transaction, and that casts no doubt on any.
      if (code?.startsWith("01") && file !== "varsup.c") this.#warning = message;
    });
  }

  get #socket(): Socket {
    return this.#client.connection.stream as Socket;
  }

  async connect(): Promise<void> {
    try {
      await this.#client.connect();
    } catch (error) {
      throw error instanceof Error && MISCONFIGURED.test(error.message)
        ? new Refusal(error.message, "")
        : classify(error);
    }
  }

  /** One without values may be several statements, and then gives no rows. */
  async query({ text, values }: Statement): Promise<Row[]> {
    this.#warning = undefined;
    const named = values && { name: this.#nameOf(text), values: values as unknown[] };
    try {
      return (await this.#client.query({ text, rowMode: "array", ...named })).rows;
    } catch (error) {
      const failure = classify(error);
      // A server that panics in a commit also sends an error. Only one that goes on has rolled the statement back.
      if (failure instanceof Refusal)
        await this.#client.query(";").catch(() => Promise.reject(new Error(failure.message)));
      throw failure;
    }
  }

  /** A commit whose wait for the standby is cancelled succeeds, with only a warning to show that it is in doubt. */
  async write(statement: Statement): Promise<Row[]> {
    const rows = await this.query(statement);
    if (this.#warning !== undefined) throw new Error(`a commit is in doubt: ${this.#warning}`);
    return rows;
  }

  /** Calls back, once, when no byte has moved for so long. Returns a function that cancels that. */
  onSilence(ms: number, listener: () => void): () => void {
    const socket = this.#socket;
    socket.setTimeout(ms, listener);
    return () => void socket.setTimeout(0, listener);
  }

  /** Fails the statement that is running, though the server may yet carry it out. */
  destroy(reason?: Error): void {
    this.isBroken = true;
    this.#socket.destroy(reason);
  }

  /** Says goodbye, which keeps the server's log clean, but waits for no answer. */
  end(): void {
    this.isBroken = true;
    this.#client.end().catch(() => {});
    setImmediate(() => this.destroy());
  }

  #nameOf(text: string): string {
    let name = this.#prepared.get(text);
    if (name === undefined) this.#prepared.set(text, (name = `s${this.#prepared.size}`));
    return name;
  }
}
