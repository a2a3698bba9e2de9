import { AmqpError } from "../../errors/amqp-error.js";

const DEFAULT_SCHEMA = "linkwire";
/** PostgreSQL cuts longer names short, so that two could name the same schema. */
const MAX_NAME_BYTES = 63;
/** PostgreSQL's, but for those that try with TLS and without, which `pg` cannot. */
const SSL_MODES = ["disable", "require", "verify-ca", "verify-full"];
const PARTS = /^postgres(?:ql)?:\/\/([^/?#]*@)?([^/?#@]*)(\/[^?#@]*)?(\?[^#@]*)?$/i;

export interface Address {
  /** One for each host, for `pg`. They hold the password. */
  readonly urls: readonly string[];
  readonly schema: string;
  /** For logs and errors. */
  readonly shown: string;
}

/** No error quotes the URL: in one that is malformed, the password could be anywhere. */
export function parseAddress(url: string): Address {
  const [whole, login = "", hosts = "", path = "", query] = PARTS.exec(url) ?? [];
  const parameters = new URLSearchParams(query);
  const schema = parameters.get("schema") ?? DEFAULT_SCHEMA;
  parameters.delete("schema");
  const sslMode = parameters.get("sslmode");
  // Otherwise what a mode means would depend on the version of `pg`.
  if (sslMode !== null) parameters.set("uselibpqcompat", "true");
  const list = hosts.split(",");
  const urls = list.map((host) => `postgres://${login}${host}${path}?${parameters}`);
  // The URL of a Unix socket has no host.
  const isHost = (host: string): boolean => (host === "" ? list.length === 1 : URL.canParse(`postgres://${host}`));
  if (whole === undefined || !list.every(isHost)) {
    throw new AmqpError(
      "invalid-argument",
      "The store's URL must look like postgres://USER:PASSWORD@HOST:PORT,HOST:PORT/DATABASE?schema=NAME, " +
        'with any "/", "?", "#" or "@" inside a part percent-encoded',
    );
  }
  if (schema === "" || schema.includes("\0") || Buffer.byteLength(schema) > MAX_NAME_BYTES) {
    throw new AmqpError("invalid-argument", `The store's schema needs a name of 1 to ${MAX_NAME_BYTES} bytes`);
  }
  if (sslMode !== null && !SSL_MODES.includes(sslMode)) {
    throw new AmqpError("invalid-argument", `The store's sslmode must be one of ${SSL_MODES.join(", ")}`);
  }
  const suffix = schema === DEFAULT_SCHEMA ? "" : `?schema=${encodeURIComponent(schema)}`;
  return { urls, schema, shown: `postgres://${hosts}${path}${suffix}` };
}
