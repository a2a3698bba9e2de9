import type { Open } from "../engine/performatives.generated.js";
import { type AmqpError, invalidArgument } from "../errors/amqp-error.js";
import { type Endpoint, formatUrl, parseUrl } from "../transport/url.js";
import { isObject } from "./options.js";

/** One place to connect to. */
export interface Server {
  readonly endpoint: Endpoint;
  readonly username: string | undefined;
  readonly password: string | undefined;
  /** The virtual host that a redirect or a failover list named. */
  readonly hostname?: string | undefined;
}

const MAX_ANNOUNCED = 32;

export function isSecure({ scheme }: Pick<Endpoint, "scheme">): boolean {
  return scheme === "amqps" || scheme === "wss";
}

/** The servers that a client knows of: those that it was given, then those that the last one announced. */
export class Servers {
  readonly given: readonly Server[];
  #announced: Server[] = [];
  #lastUsed: string | undefined = undefined;

  constructor(urls: string | readonly string[]) {
    const list: readonly unknown[] = Array.isArray(urls) ? urls : [urls];
    if (list.length === 0) throw invalidArgument("connect needs at least one URL");
    this.given = list.map(parseUrl);
  }

  /** Each server once. The one that we just lost comes last, as the least likely to be up. */
  round(): Server[] {
    const byUrl = new Map([...this.#announced, ...this.given].map((server) => [formatUrl(server.endpoint), server]));
    const urls = [...new Set([...this.given, ...this.#announced].map(({ endpoint }) => formatUrl(endpoint)))];
    const start = this.#lastUsed === undefined ? 0 : urls.indexOf(this.#lastUsed) + 1;
    return [...urls.slice(start), ...urls.slice(0, start)].map((url) => byUrl.get(url)!);
  }

  onConnected(server: Server, { properties }: Open): void {
    this.#lastUsed = formatUrl(server.endpoint);
    const announced = properties?.["failover-server-list"];
    if (!Array.isArray(announced)) return;
    this.#announced = announced.slice(0, MAX_ANNOUNCED).flatMap((entry: unknown) => relocated(server, entry) ?? []);
  }
}

/** Where the peer sent us, if that is what the error says. */
export function redirectOf(from: Server, error: AmqpError): Server | undefined {
  return error.condition === "amqp:connection:redirect" ? relocated(from, error.info) : undefined;
}

/** Reads the fields of section 2.8.16. Our credentials go along, so a peer can never lead us out of TLS. */
function relocated(from: Server, fields: unknown): Server | undefined {
  if (!isObject(fields) || typeof fields["network-host"] !== "string") return undefined;
  const text = (key: string): string | undefined => (typeof fields[key] === "string" ? fields[key] : undefined);
  const { scheme: given = from.endpoint.scheme } = { scheme: text("scheme") };
  const scheme = (given === "tcp" ? "amqp" : given === "ssl" ? "amqps" : given) as Endpoint["scheme"];
  if (isSecure(from.endpoint) && !isSecure({ scheme })) return undefined;
  const port = Number(fields["port"] ?? from.endpoint.port);
  const url = formatUrl({ scheme, host: fields["network-host"], port, path: text("path") ?? from.endpoint.path });
  try {
    return { ...from, endpoint: parseUrl(url).endpoint, hostname: text("hostname") };
  } catch {
    return undefined;
  }
}
