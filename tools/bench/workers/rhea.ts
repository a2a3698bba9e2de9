import { once } from "node:events";
import type { AddressInfo } from "node:net";
import rhea, { type EventContext, type Message } from "rhea";
import { ADDRESS, check, createBody, CREDIT, HOST, idOf, propertiesOf, type Codec, type Endpoints } from "./job.js";

// Without this a round trip takes 44 ms.
const NO_DELAY = { tcp_no_delay: true };

// Large messages go faster with fewer in flight: at 16 KiB, 100 beat 1,000 by half or more.
const BEST_BYTES_IN_FLIGHT = 100 * 16_384;

function messageOf(n: number, body: Buffer): Message {
  const section: unknown = rhea.message.data_section(body);
  return { durable: true, message_id: idOf(n), application_properties: propertiesOf(n), body: section };
}

function checkMessage(message: Message, n: number, body: Buffer): void {
  check(n, body, message.message_id, message.application_properties, (message.body as { content: Buffer }).content);
}

export const endpoints: Endpoints = {
  async receive({ bodyBytes, tls }, meter) {
    const body = createBody(bodyBytes);
    const container = rhea.create_container({ credit_window: CREDIT, autoaccept: true });
    container.on("message", ({ message }: EventContext) => {
      checkMessage(message!, meter.messages, body);
      meter.count();
    });
    const options = { host: HOST, port: 0, ...NO_DELAY };
    const server = container.listen(tls ? { ...options, transport: "tls", cert: tls.cert, key: tls.key } : options);
    await once(server, "listening");
    return (server.address() as AddressInfo).port;
  },

  async send({ bodyBytes, inFlight, tls }, port, meter) {
    const body = createBody(bodyBytes);
    const options = { host: HOST, port, reconnect: false, ...NO_DELAY };
    const sender = rhea
      .create_container()
      .connect(tls ? { ...options, transport: "tls", ca: tls.ca, servername: "localhost" } : options)
      .open_sender(ADDRESS);
    const window = Math.min(inFlight, BEST_BYTES_IN_FLIGHT / bodyBytes);
    let n = 0;
    const fill = (): void => {
      while (n - meter.messages < window && sender.sendable()) sender.send(messageOf(n++, body));
    };
    sender.on("sendable", fill);
    sender.on("accepted", () => {
      meter.count();
      fill();
    });
    await once(sender, "sender_open");
  },
};

export const codec: Codec = {
  encode: (n, body) => rhea.message.encode(messageOf(n, body)),
  decode: (bytes, n, body) => checkMessage(rhea.message.decode(bytes) as unknown as Message, n, body),
};
