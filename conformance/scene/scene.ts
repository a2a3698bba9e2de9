import { setTimeout as sleep } from "node:timers/promises";
import type { Transport } from "../../src/transport/transport.js";
import type { Fields, Style } from "../peer/composites.js";
import { Connection } from "../peer/connection.js";
import type { Frame } from "../peer/frames.js";
import { type Link, Receiver, type Sender } from "../peer/links.js";
import { labelOf } from "../peer/messages.js";
import type { Session } from "../peer/session.js";
import { attempt, checkEqual, Unusable } from "../peer/verdicts.js";
import { type Line, Wire } from "../peer/wire.js";

/** How long something must fail to happen. A slow target can pass by this, and never fail. */
const QUIET_MS = 100;
const QUIET_STEPS = 25;
/** How long tidying up waits for each answer. */
const FAREWELL_MS = 1000;

/** Where a case departs from an ordinary start. Each set of fields is laid over those of the runner's own frame. */
export interface Setup {
  readonly open?: Fields;
  readonly begin?: Fields;
  readonly attach?: Fields;
  /** Of the terminus at the target's node. */
  readonly terminus?: Fields;
  readonly channel?: number;
  readonly style?: Style;
  /** What a client is told to do. */
  readonly task?: "relay" | "at-most-once" | "exactly-once" | "dynamic" | "filter" | "transact" | "close";
}

/**
 * One case's way to the target. A server is reached at its address, and a client relays from one link to another, so
 * both look like a node that messages go into and come out of, and most cases need not know which they have.
 */
export abstract class Scene {
  /** What the target is. */
  abstract readonly side: "server" | "client";
  readonly timeoutMs: number;
  protected readonly lines: Line[] = [];
  protected readonly connections: Connection[] = [];
  #over = false;

  constructor(timeoutMs: number) {
    this.timeoutMs = timeoutMs;
  }

  get transcript(): readonly Line[] {
    return this.lines;
  }

  /** What the target has sent on every connection, after the logins. */
  get frames(): Frame[] {
    return this.connections.flatMap(({ frames }) => frames);
  }

  /** A connection on which we have sent nothing. */
  abstract connect(setup?: Setup): Promise<Connection>;
  /** A connection that is past its login and our protocol header, with our open still to send. */
  abstract greet(setup?: Setup): Promise<Connection>;
  /** Attaches a link of ours to the target's node. */
  abstract attachSender(session: Session, setup?: Setup): Promise<Sender>;
  abstract attachReceiver(session: Session, setup?: Setup): Promise<Receiver>;
  /** A link that has credit, and whose messages somebody takes. */
  abstract sender(setup?: Setup): Promise<Sender>;
  /** A link with no credit yet, on which the messages given to `feed` will come. */
  abstract receiver(setup?: Setup): Promise<Receiver>;
  /** Gives the target messages to send. */
  abstract feed(...payloads: Buffer[]): Promise<void>;
  /** Whether what is sent on `sender()` comes back to `arrivals()`. */
  abstract relays(): Promise<boolean>;
  /** The links on which it does. */
  protected abstract outlets(): Receiver[];
  /** Drops a link's connection, and attaches the link on a new one. Our unsettled map is in `attach`. */
  abstract resume<L extends Link>(link: L, attach: Fields, open?: Fields): Promise<L>;
  /** Leaves nothing of the case at the target. */
  abstract tidy(): Promise<void>;

  async open(setup: Setup = {}): Promise<Connection> {
    const connection = await this.greet(setup);
    await connection.open(setup.open);
    return connection;
  }

  async begin(setup: Setup = {}): Promise<Session> {
    return (await this.open(setup)).begin(setup.begin, setup.channel);
  }

  /** A link for a case that moves no messages, and so can run beside others. */
  async link(setup: Setup = {}): Promise<Sender> {
    return this.attachSender(await this.begin(setup), setup);
  }

  /** The first `count` messages to come out of the target. */
  async arrivals(count: number, ms?: number): Promise<Buffer[]> {
    const expected = `${count === 1 ? "a message" : `${count} messages`} to come out of the target`;
    const enough = (): Buffer[] | false => this.#arrived().length >= count && this.#arrived().slice(0, count);
    return this.outlets().at(-1)!.until(expected, enough, ms);
  }

  /** Checks that just the messages with these labels have come out of the target, where that can be seen. */
  async expectArrivals(...labels: string[]): Promise<void> {
    if (!(await this.relays())) return;
    await this.arrivals(labels.length);
    await this.quiet();
    checkEqual("the messages that came out of the target", this.#arrived().map(labelOf).sort(), labels.toSorted());
  }

  /** In steps, so that time in which this process was too busy to send or read does not pass for silence. */
  async quiet(): Promise<void> {
    for (let step = 0; step < QUIET_STEPS; step++) await sleep(QUIET_MS / QUIET_STEPS);
  }

  /** Drops every connection, and makes a case that is still running fail. */
  abandon(): void {
    this.#over = true;
    for (const connection of this.connections) drop(connection);
  }

  protected adopt(transport: Transport, setup: Setup): Connection {
    const number = this.connections.length + 1;
    const wire = new Wire(transport, this.timeoutMs, this.lines, `${number} `);
    const connection = new Connection(wire, this.side === "server");
    connection.style = setup.style;
    this.connections.push(connection);
    if (this.#over) drop(connection);
    this.checkRunning();
    return connection;
  }

  protected checkRunning(): void {
    if (this.#over) throw new Unusable("The run has ended.");
  }

  /** Accepts what has come and closes in good order, so that the target has let go before the next case starts. */
  protected async dismiss(connection: Connection): Promise<void> {
    const { wire } = connection;
    if (connection.remote && connection.sentOpen && !connection.sentClose && wire.stopped === undefined) {
      const sessions = connection.sessions.filter(
        ({ sentBegin, sentEnd, remoteEnd }) => sentBegin && !sentEnd && !remoteEnd,
      );
      const links = sessions.flatMap(({ links }) => links).filter((link) => link.sentAttach && !link.sentDetach);
      for (const link of links) closeLink(link);
      const answered = (): boolean => links.every((link) => link.over || link.session.remoteEnd);
      await attempt(wire.until("detaches", answered, undefined, FAREWELL_MS));
      connection.sendClose();
      await attempt(wire.until("a close", () => connection.all("close")[0], undefined, FAREWELL_MS));
    }
    drop(connection);
  }

  #arrived(): Buffer[] {
    const messages = this.outlets().flatMap(({ messages }) => messages);
    return messages.filter(({ first }) => !first.resume).map(({ payload }) => payload);
  }
}

function closeLink(link: Link): void {
  if (link instanceof Receiver && !link.remoteDetach) {
    for (const delivery of link.messages) if (!delivery.decidedByUs) link.accept(delivery);
  }
  link.sendDetach();
}

export function drop(connection: Connection): void {
  connection.fallSilent();
  connection.wire.destroy();
}
