import { randomUUID } from "node:crypto";
import type { Client } from "pg";
import { messageOf } from "../../errors/amqp-error.js";
import type { Log } from "../../nodes/context.js";
import { type Address, parseAddress } from "./address.js";
import { Refusal, Session } from "./session.js";

const CONNECT_MS = 3000;
const SILENCE_MS = 2000;

/** What a connection is for. A store has at most one of each. */
export interface Purpose {
  readonly name: string;
  /** Its commits wait for the disk and the standby, whatever the server's default. */
  readonly durable?: true;
  /** Its calls fail, and are not tried again, if they take longer than this. */
  readonly deadlineMs?: number;
}

const SETTINGS = {
  client_min_messages: "warning",
  bytea_output: "hex",
  extra_float_digits: "3",
  default_transaction_isolation: "read committed",
  statement_timeout: "0",
  idle_in_transaction_session_timeout: "60s",
  // A queue's table is empty one moment and huge the next, so plans must not follow its statistics.
  plan_cache_mode: "force_generic_plan",
  enable_seqscan: "off",
  enable_bitmapscan: "off",
  jit: "off",
  max_parallel_workers_per_gather: "0",
  // The server, too, should notice when the other end has vanished.
  tcp_keepalives_idle: "10",
  tcp_keepalives_interval: "5",
  tcp_keepalives_count: "4",
};

/** An earlier connection for the same purpose has been given up, but its process may still hold locks. */
const SET_UP = `
  select pg_backend_pid(), current_setting('transaction_read_only') = 'on',
    (select count(pg_terminate_backend(pid)) from pg_stat_activity
      where application_name = $1 and pid <> pg_backend_pid()),
    set_config('application_name', $1, false),
    set_config('search_path', quote_ident($2), false),
    set_config('synchronous_commit', case
      when not $3 then 'off' when current_setting('synchronous_commit') = 'remote_apply' then 'remote_apply' else 'on'
    end, false),
    (select count(set_config(key, value, false)) from json_each_text($4))`;

const ACTIVITY = `
  select coalesce(wait_event, '') from pg_stat_activity
  where pid = $1 and application_name = $2 and wait_event_type is distinct from 'Client'`;

/** Whichever of a URL's hosts is the primary. */
export class Database {
  /** Tells this store's connections and leases from all others. */
  readonly holder = randomUUID();
  readonly address: Address;
  readonly #Client: typeof Client;
  readonly #log: Log;
  readonly #connecting = new Set<Session>();
  /** The index of the host to try first. */
  #preferred = 0;
  /** The purposes whose last call failed. */
  readonly #failing = new Set<Purpose>();
  #isClosed = false;

  static async at(url: string, log: Log): Promise<Database> {
    const address = parseAddress(url);
    return new Database(address, (await import("pg")).Client, log);
  }

  private constructor(address: Address, client: typeof Client, log: Log) {
    this.address = address;
    this.#Client = client;
    this.#log = log;
  }

  /** Tries each host once. Throws a `Refusal` if one of them turned the login down. */
  async connect(purpose: Purpose): Promise<Session> {
    const { urls } = this.address;
    const failures: unknown[] = [];
    for (let index = this.#preferred; failures.length < urls.length; index = (index + 1) % urls.length) {
      try {
        const session = await this.#connectTo(urls[index]!, purpose);
        this.#preferred = index;
        return session;
      } catch (error) {
        failures.push(error);
      }
    }
    throw failures.find((error) => error instanceof Refusal) ?? new Error(failures.map(describe).join("; "));
  }

  /**
   * Breaks a connection that leads nowhere, until the returned function is called. A statement may wait for a standby
   * for any time, so silence alone does not show that: the primary is asked whether it is at work for the connection.
   */
  watch(session: Session, purpose: Purpose): () => void {
    let isOver = false;
    const check = async (): Promise<void> => {
      const activity = await this.#activityOf(session, purpose);
      if (isOver) return;
      if (activity === undefined) return session.destroy(new Error("the connection has gone silent"));
      if (activity === "SyncRep") this.noteFailure(purpose, "no synchronous standby has confirmed a commit");
      stopListening = listen();
    };
    const listen = (): (() => void) => session.onSilence(SILENCE_MS, () => void check());
    let stopListening = listen();
    return () => {
      isOver = true;
      stopListening();
    };
  }

  /** Logs the start and the end of an outage, once for all connections. */
  noteFailure(purpose: Purpose, error: unknown): void {
    if (this.#failing.size === 0 && !this.#isClosed) {
      this.#log("warn", { store: this.address.shown, reason: describe(error) }, "waiting for the database");
    }
    this.#failing.add(purpose);
  }

  noteSuccess(purpose: Purpose): void {
    if (!this.#failing.has(purpose)) return;
    this.#failing.clear();
    this.#log("info", { store: this.address.shown }, "the database is back");
  }

  close(): void {
    this.#isClosed = true;
    for (const session of this.#connecting) session.destroy();
  }

  async #connectTo(connectionString: string, purpose: Purpose): Promise<Session> {
    if (this.#isClosed) throw new Error("the store is closed");
    const session = new Session(this.#newClient(connectionString));
    const timer = setTimeout(() => session.destroy(new Error(`no answer within ${CONNECT_MS} ms`)), CONNECT_MS);
    this.#connecting.add(session);
    try {
      await session.connect();
      // An expulsion that waits for a lock must leave time for the next in line, which may be that of the lock's holder.
      const settings = JSON.stringify({ ...SETTINGS, lock_timeout: String((purpose.deadlineMs ?? 0) / 5) });
      const values = [this.#nameOf(purpose), this.address.schema, purpose.durable === true, settings];
      const [pid, isReadOnly] = (await session.query({ text: SET_UP, values }))[0]!;
      if (isReadOnly) throw new Error("the server is a standby, or read-only");
      session.pid = pid as number;
      return session;
    } catch (error) {
      session.end();
      throw error;
    } finally {
      clearTimeout(timer);
      this.#connecting.delete(session);
    }
  }

  /** What its process on the primary waits for, if anything. Undefined if that is idle, or is not there. */
  async #activityOf({ pid }: Session, purpose: Purpose): Promise<unknown> {
    let probe: Session | undefined;
    try {
      probe = await this.connect({ name: `${purpose.name}?` });
      probe.onSilence(CONNECT_MS, () => probe!.destroy());
      return (await probe.query({ text: ACTIVITY, values: [pid, this.#nameOf(purpose)] }))[0]?.[0];
    } catch {
      return undefined;
    } finally {
      probe?.end();
    }
  }

  /** This reads the certificates that the URL names. */
  #newClient(connectionString: string): Client {
    try {
      return new this.#Client({ connectionString, keepAlive: true, keepAliveInitialDelayMillis: 10_000 });
    } catch (error) {
      throw new Refusal(messageOf(error), "");
    }
  }

  #nameOf({ name }: Purpose): string {
    return `linkwire ${this.holder} ${name}`;
  }
}

/** A host with several addresses fails with an error that has no message of its own. */
function describe(error: unknown): string {
  return error instanceof AggregateError ? error.errors.map(messageOf).join("; ") : messageOf(error);
}
