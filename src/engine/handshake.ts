import type { Reader } from "../codec/reader.js";
import { AmqpError } from "../errors/amqp-error.js";
import type { FrameReader } from "./frame-reader.js";
import { AMQP_HEADER, SASL_HEADER, describeHeader, sameBytes } from "./framing.js";
import type { Output } from "./output.js";
import type { SaslFrame } from "./performatives.generated.js";
import { SaslExchange } from "./sasl-exchange.js";

export type Side = "client" | "server";

/** What comes before a connection's first AMQP frame: protocol headers (section 2.2), perhaps around a login. */
export class Handshake {
  readonly #side: Side;
  readonly #output: Output;
  readonly #mechanisms: readonly string[] | undefined;
  #sasl: SaslExchange | undefined = undefined;
  #sawSaslHeader = false;
  /** The peer's AMQP header has been read. */
  done = false;

  /** `mechanisms` are what a server offers to a client that starts with SASL. */
  constructor(side: Side, output: Output, mechanisms: readonly string[] | undefined) {
    this.#side = side;
    this.#output = output;
    this.#mechanisms = side === "server" ? mechanisms : undefined;
  }

  get loggingIn(): boolean {
    return this.#sasl?.done === false;
  }

  get ourTurn(): boolean {
    return this.#sasl?.ourTurn === true;
  }

  startSasl(): void {
    this.#sasl = new SaslExchange("client", this.#output);
    this.#output.raw(SASL_HEADER);
  }

  sendSasl(frame: SaslFrame): void {
    this.#sasl!.send(frame);
  }

  /** Reads one header or SASL frame. Undefined if it has not all arrived. */
  read(frames: FrameReader, reader: Reader): SaslFrame | "header" | undefined {
    if (this.#sawSaslHeader && this.loggingIn) return frames.nextFrame() ? this.#sasl!.read(frames, reader) : undefined;
    const header = frames.nextProtocolHeader();
    if (header === undefined) return undefined;
    this.#onHeader(header);
    return "header";
  }

  #onHeader(header: Uint8Array): void {
    const offer = this.#sasl === undefined && header[4] === SASL_HEADER[4] ? this.#mechanisms : undefined;
    const expected = this.loggingIn || offer !== undefined ? SASL_HEADER : AMQP_HEADER;
    // A server answers even a header that it cannot use, so that the client learns what it could.
    if (this.#side === "server") this.#output.raw(expected);
    if (!sameBytes(header, expected)) {
      const message = `The peer speaks ${describeHeader(header)}, not ${describeHeader(expected)}`;
      throw new AmqpError("protocol-error", message, { info: { protocolHeader: header } });
    }
    if (expected === AMQP_HEADER) this.done = true;
    else this.#sawSaslHeader = true;
    if (offer === undefined) return;
    this.#sasl = new SaslExchange("server", this.#output);
    this.#sasl.send({ kind: "sasl-mechanisms", saslServerMechanisms: offer });
  }
}

/** Whether the error says that the peer would have gone on without SASL. */
export function peerLacksSasl({ info }: AmqpError): boolean {
  const header = info?.["protocolHeader"];
  return header instanceof Uint8Array && sameBytes(header, AMQP_HEADER);
}
