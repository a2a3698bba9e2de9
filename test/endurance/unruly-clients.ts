// Clients that write bytes as they please, and what they say in each protocol.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { connect as connectTcp } from "node:net";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { connect as connectTls } from "node:tls";
import { encodeMessage } from "linkwire/codec";
import { contentHeader, frame, method, publication } from "../amqp091/raw-client.js";
import { AMQP_HEADER, encodeFrame } from "../support/mock-peer.js";

const KIB = 1024;
/** A socket that takes nothing for so long is not being read. */
const STALLED_MS = 200;

export const UPGRADE = Buffer.from(
  "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n" +
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: amqp\r\n\r\n",
);

/** A binary WebSocket message, under a mask of zeros. */
function webSocketMessage(bytes) {
  const head = Buffer.alloc(14).fill(Buffer.of(0x82, 0xff), 0, 2);
  head.writeUInt32BE(bytes.length, 6);
  return Buffer.concat([head, bytes]);
}

export class Unruly {
  #heard = "";
  #wrap = (bytes) => bytes;

  /** `url` must be one that the test's own server has reported. */
  constructor(url, ca) {
    const where = { host: "127.0.0.1", port: Number(new URL(url).port), ca };
    this.isWebSocket = url.startsWith("ws");
    this.socket = (/^(amqps|wss)/.test(url) ? connectTls : connectTcp)(where).setNoDelay(true);
    this.socket.on("error", () => {}).on("data", (bytes) => (this.#heard += bytes.toString("latin1")));
    this.closed = new Promise((resolve) => this.socket.once("close", resolve));
  }

  /** Says each step, and waits for an answer that has its text. */
  async converse(steps, { trickle = false } = {}) {
    for (const [bytes, answer] of this.isWebSocket ? [[UPGRADE, "\r\n\r\n"], ...steps] : steps) {
      const wrapped = this.#wrap(bytes);
      if (!trickle) this.socket.write(wrapped);
      else
        for (const byte of wrapped)
          await new Promise((done) => this.socket.write(Buffer.of(byte), done)).then(nextTurn);
      await this.hear(answer);
      if (bytes === UPGRADE) this.#wrap = webSocketMessage;
    }
    return this;
  }

  async hear(text) {
    while (!this.#heard.includes(text)) {
      if (this.socket.closed)
        throw new Error(`Closed before ${JSON.stringify(text)}: ${JSON.stringify(this.#heard.slice(-200))}`);
      await Promise.race([once(this.socket, "data"), this.closed]).catch(() => {});
    }
    this.#heard = "";
  }

  /** Stops reading, and writes until the server takes no more, or has taken `maxBytes`. Gives how much that was. */
  async flood(bytesOf, maxBytes) {
    this.socket.pause();
    let bytes = 0;
    for (let turn = 0; bytes < maxBytes; turn++) {
      const chunk = this.#wrap(bytesOf(turn));
      const written = new Promise((resolve) => this.socket.write(chunk, (error) => resolve(!error)));
      if (!(await Promise.race([written, sleep(STALLED_MS, false)]))) break;
      bytes += chunk.length;
    }
    return bytes;
  }
}

const WINDOWS = { nextOutgoingId: 0, incomingWindow: 1e6, outgoingWindow: 1e6 };

export function attach(handle, role, address, fields = {}) {
  const terminus = role === "sender" ? "target" : "source";
  const terms = { name: `link-${handle};`, handle, role, initialDeliveryCount: 0, ...fields };
  return encodeFrame("attach", { ...terms, [terminus]: { kind: terminus, address, capabilities: ["topic"] } });
}

export const credit = (handle) => encodeFrame("flow", { ...WINDOWS, handle, deliveryCount: 0, linkCredit: 1e6 });

export function transfer(handle, deliveryId, payload, fields = {}) {
  const first = { deliveryId, deliveryTag: Buffer.from(`${deliveryId}`), messageFormat: 0 };
  return encodeFrame("transfer", { handle, ...first, ...fields }, { payload });
}

const code = (...bytes) => String.fromCharCode(...bytes);
const FLOW = code(0, 0x53, 0x13);
const LONG_NAME = "n".repeat(60 * KIB);
const RETURNED = publication(1, { routingKey: "nowhere", mandatory: true }, Buffer.alloc(60 * KIB));
const request = (line, headers = "") => `${line} HTTP/1.1\r\nHost: localhost\r\n${headers}\r\n`;

/** For each protocol: the steps that open a connection, those that send a message, and what asks for a large answer. */
export const SCRIPTS = {
  "1.0": {
    opening: () => [
      [AMQP_HEADER, "AMQP"],
      [
        Buffer.concat([encodeFrame("open", { containerId: randomUUID() }), encodeFrame("begin", WINDOWS)]),
        code(0, 0x53, 0x11),
      ],
      [attach(0, "sender", "unruly"), FLOW],
    ],
    sending: [[transfer(0, 0, encodeMessage({ body: "drop by drop" })), code(0, 0x53, 0x24)]],
    asking: (turn) =>
      Buffer.concat([
        attach(1, "sender", "unruly", { name: `${turn}${LONG_NAME}` }),
        encodeFrame("detach", { handle: 1, closed: true }),
      ]),
  },
  "0-9-1": {
    opening: () => [
      [Buffer.from("AMQP\0\0\x09\x01"), "en_US"],
      [
        method(0, "ConnectionStartOk", {
          clientProperties: {},
          mechanism: "PLAIN",
          response: Buffer.from("\0guest\0guest"),
        }),
        code(0, 10, 0, 30),
      ],
      [
        Buffer.concat([method(0, "ConnectionTuneOk"), method(0, "ConnectionOpen"), method(1, "ChannelOpen")]),
        code(0, 20, 0, 11),
      ],
    ],
    sending: [
      [method(1, "ConfirmSelect"), code(0, 85, 0, 11)],
      [publication(1, { exchange: "amq.fanout" }, "drop by drop"), code(0, 60, 0, 80)],
    ],
    asking: () => RETURNED,
  },
  HTTP: {
    opening: () => [[Buffer.from(request("GET /api/overview")), "queue_totals"]],
    sending: [
      [Buffer.from(`${request("POST /api/exchanges/%2F/amq.fanout/route", "Content-Length: 2\r\n")}{}`), "queues"],
    ],
    asking: () => Buffer.from(request("GET /main.js").repeat(1000)),
  },
};

/** For each protocol, the start of a large message on a link or channel of its own. */
export const UNFINISHED = {
  "1.0": (number) => [
    [attach(number, "sender", "unruly"), FLOW],
    [transfer(number, number, Buffer.alloc(100 * KIB), { more: true }), ""],
  ],
  "0-9-1": (number) => [
    [method(number + 1, "ChannelOpen"), code(0, 20, 0, 11)],
    [
      Buffer.concat([
        method(number + 1, "BasicPublish"),
        contentHeader(number + 1, 1e8),
        frame(3, number + 1, Buffer.alloc(100 * KIB)),
      ]),
      "",
    ],
  ],
};
