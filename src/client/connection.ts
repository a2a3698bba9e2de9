import { AmqpError } from "../errors/amqp-error.js";
import type { Remote } from "../link/remote.js";
import { formatUrl } from "../transport/url.js";
import { ClientLink } from "./client-link.js";
import { type ConnectOptions, checkConnectOptions } from "./connect-options.js";
import { Counterpart } from "./dialects/counterpart.js";
import type { DialectName } from "./dialects/dialect.js";
import type { Closable } from "./handle.js";
import { LinkHost, type Links, MAX_MESSAGE_BYTES, type Opening } from "./links.js";
import * as check from "./options.js";
import { Runtime } from "./runtime.js";
import { SessionSlot } from "./session-slot.js";
import { type Session, SessionHandle } from "./session.js";
import type { ConnectionStatus } from "./status.js";
import { type Tenant, Uplink } from "./uplink.js";
import { type WaitOptions, throwIfAborted } from "./waiting.js";

/** What the peer said about itself when the connection last opened. */
export interface PeerInfo extends Pick<Remote, "containerId" | "certificate"> {
  readonly properties: Readonly<Record<string, unknown>>;
  readonly offeredCapabilities: readonly string[];
}

/** A client's connection. It, and the links opened on it, outlive the sockets that they run over. */
export interface Connection extends Links, Closable {
  readonly containerId: string;
  /** The server that is connected, or was last, without credentials. */
  readonly url: string;
  readonly remote: PeerInfo;
  /** How addresses are spelt for that server. */
  readonly dialect: DialectName;
  readonly state: ConnectionStatus["state"];
  /** The changes of `state` from now on, ending with `"closed"`. */
  status(options?: WaitOptions): AsyncIterableIterator<ConnectionStatus>;
  /** Links that are opened on the connection itself share one session. This makes another. */
  openSession(options?: WaitOptions): Promise<Session>;
}

/**
 * Connects to a broker or a listening peer. With several URLs it uses the first that answers, and fails over. An Azure
 * Service Bus connection string can take the place of a URL.
 *
 * @example
 * await using connection = await connect("amqp://localhost:5672");
 * await using jobs = await connection.openSender("jobs");
 * await jobs.send({ body: { id: 7 } });
 */
export async function connect(url: string | readonly string[], options: ConnectOptions = {}): Promise<Connection> {
  checkConnectOptions(options, "connect options");
  throwIfAborted(options.signal);
  const uplink = new Uplink(new Runtime("client", options.logger), url, options);
  const connection = new ConnectionHandle(uplink, options);
  await uplink.start(options.signal);
  return connection;
}

class ConnectionHandle extends LinkHost implements Connection, Tenant {
  readonly #uplink: Uplink;
  readonly #maxMessageBytes: number;
  readonly #slot: SessionSlot;
  readonly #counterpart: Counterpart;

  constructor(uplink: Uplink, options: ConnectOptions) {
    const { maxMessageBytes = MAX_MESSAGE_BYTES } = options;
    super(uplink.runtime, maxMessageBytes);
    this.#uplink = uplink;
    this.#maxMessageBytes = maxMessageBytes;
    this.#slot = new SessionSlot(uplink);
    this.#counterpart = new Counterpart(uplink, options);
    uplink.tenants.add(this);
  }

  get containerId(): string {
    return this.#uplink.dialer.containerId;
  }

  get url(): string {
    return formatUrl(this.#uplink.last.server.endpoint);
  }

  get remote(): PeerInfo {
    const { wire, remote } = this.#uplink.last;
    const { containerId, properties = {}, offeredCapabilities } = wire.engine.remote!;
    return { containerId, certificate: remote.certificate, properties, offeredCapabilities };
  }

  get dialect(): DialectName {
    return this.#counterpart.dialect.name;
  }

  get state(): ConnectionStatus["state"] {
    return this.#uplink.feed.current.state;
  }

  status(options?: WaitOptions): AsyncIterableIterator<ConnectionStatus> {
    return this.#uplink.feed.watch(options);
  }

  async openSession(options: WaitOptions = {}): Promise<Session> {
    check.waitOptions(options, "openSession options");
    throwIfAborted(options.signal);
    if (this.closing) throw new AmqpError("closed", "No session can be opened after close()");
    const session = new SessionHandle(this.#uplink, this.#counterpart, this.#maxMessageBytes, this);
    await session.open(options.signal);
    return session;
  }

  onConnected(): void {
    // Its links and sessions are tenants themselves.
  }

  onFailed(error: AmqpError): void {
    if (error.code !== "closed") this.markClosed(error);
    else if (!this.closing) void this.close();
  }

  protected override attach(opening: Opening): Promise<void> {
    const link = new ClientLink(this.#uplink, this.#slot, true, opening, this.#counterpart);
    this.adopt(opening.handle);
    return link.open();
  }

  protected override async shutDown(deadline: AbortSignal): Promise<void> {
    const linksClosed = this.closeLinks(deadline);
    this.#uplink.stopDialing();
    await linksClosed;
    await this.#uplink.close();
  }
}
