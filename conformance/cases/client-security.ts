// Part 5, for a client.
import { once } from "node:events";
import type { AddressInfo, Socket } from "node:net";
import { createServer } from "node:tls";
import type { Case } from "../case.js";
import type { Connection } from "../peer/connection.js";
import { type Frame, protocolHeader, SASL_FRAME } from "../peer/frames.js";
import { amqp, type Encoded } from "../peer/values.js";
import { attempt, check, checkEqual, checkNone, skip } from "../peer/verdicts.js";
import type { ClientScene } from "../scene/client-scene.js";
import { checkSaslFrames } from "./security.js";
import { selfSigned } from "./self-signed.js";

async function offer(t: ClientScene, saslServerMechanisms: readonly string[] | Encoded): Promise<[Connection, Frame]> {
  const connection = await t.startSasl();
  connection.send({ kind: "sasl-mechanisms", saslServerMechanisms });
  return [connection, await connection.wire.expect("sasl-init")];
}

/** Checks that the client leaves without trying to open. */
async function expectGivesUp(connection: Connection): Promise<void> {
  await connection.wire.expectHangUp();
  checkNone(connection.all("open"), "no open");
}

export const CLIENT_SECURITY: readonly Case[] = [
  {
    id: "tls/client-validates",
    section: "5.2",
    level: "MUST",
    covers: ["5.2#2"],
    only: "client",
    rule: "A client does not go on with a server whose certificate nobody vouches for.",
    async run(t) {
      const { host } = t.client.endpoint;
      const server = createServer(selfSigned(host));
      const sockets: Socket[] = [];
      const spoke = new Promise<boolean>((resolve) => {
        server.on("connection", (socket: Socket) => sockets.push(socket.on("close", () => resolve(false))));
        server.on("secureConnection", (socket) => socket.on("error", () => {}).on("data", () => resolve(true)));
      });
      try {
        await once(server.listen(0, host), "listening");
        t.start({ scheme: "amqps", host, port: (server.address() as AddressInfo).port, path: "" });
        const result = await attempt(t.awaitCommand("the client to connect", spoke));
        if (sockets.length === 0) skip("the client has no TLS");
        check(result !== true, "the client to leave", "bytes sent over that TLS session");
      } finally {
        server.close();
        for (const socket of sockets) socket.destroy();
      }
    },
  },
  {
    id: "sasl/client-chooses-from-offer",
    section: "5.3.2",
    level: "MUST",
    covers: ["5.3.2#2", "5.3.2#3"],
    only: "client",
    rule: "A client chooses among the mechanisms that were offered, passing over those that it does not know.",
    async run(t) {
      checkEqual("the mechanism", (await offer(t, ["UNHEARD-OF", "PLAIN"]))[1].mechanism, "PLAIN");
    },
  },
  {
    id: "sasl/client-takes-single-mechanism",
    section: "5.3.3.1",
    level: "MUST",
    covers: ["5.3.2#2"],
    only: "client",
    rule: "A client understands an offer of one mechanism that is not in an array.",
    async run(t) {
      checkEqual("the mechanism", (await offer(t, amqp.symbol("PLAIN")))[1].mechanism, "PLAIN");
    },
  },
  {
    id: "sasl/client-chooses-strongest",
    section: "5.3.3.2",
    level: "MUST",
    covers: ["5.3.3.2#2"],
    only: "client",
    rule: "A client that has a password uses it, though the server would also let it in anonymously.",
    async run(t) {
      checkEqual("the mechanism", (await offer(t, ["ANONYMOUS", "PLAIN"]))[1].mechanism, "PLAIN");
    },
  },
  {
    id: "sasl/client-has-no-mechanism",
    section: "5.3.2",
    level: "MUST",
    covers: ["5.3.2#2"],
    only: "client",
    rule: "A client that knows none of the mechanisms tries no other, and leaves.",
    async run(t) {
      const connection = await t.startSasl();
      connection.send({ kind: "sasl-mechanisms", saslServerMechanisms: ["UNHEARD-OF"] });
      await expectGivesUp(connection);
      checkNone(connection.all("sasl-init"), "no sasl-init");
    },
  },
  {
    id: "sasl/client-sends-sound-frames",
    section: "5.3.1",
    level: "MUST",
    covers: ["5.3.1#1", "5.3.1#2"],
    only: "client",
    rule: "Each frame of a client's login has type 1, at most 512 bytes, and one SASL performative.",
    run: async (t) => checkSaslFrames((await offer(t, ["PLAIN"]))[0]),
  },
  {
    id: "sasl/client-header-after-outcome",
    section: "5.3.3.5",
    level: "MUST",
    covers: ["5.3.3.5#1"],
    only: "client",
    rule: "After a successful outcome, the client's next bytes are an AMQP header.",
    async run(t) {
      const [connection, init] = await offer(t, ["PLAIN"]);
      const { wire } = connection;
      connection.send({ kind: "sasl-outcome", code: 0 });
      const next = await wire.until("the AMQP header", () => wire.received[wire.received.indexOf(init) + 1]);
      check(next.payload.equals(protocolHeader()), "the AMQP header", next);
    },
  },
  {
    id: "sasl/client-leaves-after-failure",
    section: "5.1",
    level: "MUST",
    covers: ["5.1#1"],
    only: "client",
    rule: "After a failed login the client closes the socket.",
    async run(t) {
      const [connection] = await offer(t, ["PLAIN"]);
      connection.send({ kind: "sasl-outcome", code: 1 });
      await connection.wire.expectHangUp();
    },
  },
  {
    id: "sasl/client-refuses-empty-frame",
    section: "5.3.1",
    level: "SHOULD",
    covers: ["5.3.1#1"],
    only: "client",
    rule: "An empty SASL frame is an error that ends the login.",
    async run(t) {
      const connection = await t.startSasl();
      connection.send(undefined, { type: SASL_FRAME });
      await expectGivesUp(connection);
    },
  },
  {
    id: "sasl/client-refuses-empty-offer",
    section: "5.3.3.1",
    level: "SHOULD",
    covers: ["1.4#2"],
    only: "client",
    rule: "An offer of no mechanism at all is refused.",
    async run(t) {
      const connection = await t.startSasl();
      connection.send({ kind: "sasl-mechanisms", saslServerMechanisms: [] });
      await expectGivesUp(connection);
    },
  },
];
