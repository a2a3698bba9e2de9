// Part 5, for a server.
import { randomUUID } from "node:crypto";
import type { Case } from "../case.js";
import { type CompositeInit, encodeComposite, faultsOf } from "../peer/composites.js";
import type { Connection } from "../peer/connection.js";
import {
  encodeFrame,
  type Frame,
  type FrameOptions,
  protocolHeader,
  SASL_FRAME,
  SASL_ID,
  TLS_ID,
} from "../peer/frames.js";
import { awaitOutcome, chooseMechanism, type Mechanism } from "../peer/login.js";
import { amqp, hex } from "../peer/values.js";
import { attempt, check, checkEach, checkEqual, checkNone, skip } from "../peer/verdicts.js";
import type { ServerScene } from "../scene/server-scene.js";
import { isVersion1 } from "./headers.js";

const init = ({ name, initialResponse }: Mechanism): CompositeInit => ({
  kind: "sasl-init",
  mechanism: name,
  initialResponse,
});

/** Checks the frames of a login, in either role. */
export function checkSaslFrames({ wire }: Connection): void {
  const second = wire.received.findIndex(({ kind }, index) => index > 0 && kind === "protocol-header");
  const frames = wire.received.slice(1, second < 0 ? undefined : second);
  const isSound = ({ kind, type, payload, size }: Frame): boolean =>
    kind.startsWith("sasl-") && type === SASL_FRAME && payload.length === 0 && size <= 512;
  checkEach(frames, isSound, "a frame of type 1 and at most 512 bytes, with one SASL performative and nothing else");
  checkNone(
    frames.flatMap(({ performative }) => Object.values(faultsOf(performative!)).flat()),
    "sound fields",
  );
}

/** Checks that the login ends without success, and the socket with it. */
async function expectDenied({ wire }: Connection): Promise<void> {
  const outcome = await attempt(
    wire.until("the end of the login", () => wire.received.find(({ kind }) => kind === "sasl-outcome") ?? wire.hungUp),
  );
  check(outcome, "a failed sasl-outcome, or the socket to be closed", wire.stopped ?? "neither");
  if (outcome !== true) check(outcome.code !== 0, "the login to fail", outcome);
}

const denies =
  (bytes: (mechanism: Mechanism) => Buffer) =>
  async (t: ServerScene): Promise<void> => {
    const { connection, mechanism } = await t.startSasl();
    connection.wire.write(bytes(mechanism));
    await expectDenied(connection);
  };

const logsInWith =
  (options: FrameOptions) =>
  async (t: ServerScene): Promise<void> => {
    const { connection, mechanism } = await t.startSasl();
    connection.send(init(mechanism), options);
    checkEqual("the outcome's code", (await awaitOutcome(connection.wire, mechanism)).code, 0);
  };

/** The user is made up, so that no real account gets locked. */
async function failedLogin(t: ServerScene): Promise<[Connection, Frame]> {
  const { connection, offer } = await t.startSasl();
  const stranger = { username: `nobody-${randomUUID()}`, password: "wrong" };
  const mechanism = chooseMechanism(offer.saslServerMechanisms!, stranger) ?? skip("the target takes no passwords");
  connection.send(init(mechanism));
  const outcome = await awaitOutcome(connection.wire, mechanism);
  return outcome.code === 0 ? skip("the target lets anybody in") : [connection, outcome];
}

export const SECURITY: readonly Case[] = [
  {
    id: "tls/header-answered",
    section: "5.2",
    level: "MUST",
    covers: ["2.2#9", "5.2#1"],
    only: "server",
    rule: "A server answers the TLS header with the same one, or else with one that it takes, and closes the socket.",
    async run(t) {
      const { wire } = await t.connect();
      wire.write(protocolHeader(TLS_ID));
      const answer = await wire.expect("protocol-header");
      if (answer.payload.equals(protocolHeader(TLS_ID))) return;
      check(isVersion1(answer) || answer.payload.equals(protocolHeader(0, 0, 9, 1)), "a header that exists", answer);
      await wire.expectHangUp();
    },
  },
  {
    id: "sasl/server-announces",
    section: "5.3.2",
    level: "MUST",
    covers: ["1.4#2", "5.3#1", "5.3.2#1", "5.3.2#3"],
    only: "server",
    rule: "After the SASL header, the server is the one to speak, with a sasl-mechanisms that names at least one.",
    async run(t) {
      const { connection, offer } = await t.startSasl();
      const [header, first] = connection.wire.received;
      check(header!.payload.equals(protocolHeader(SASL_ID)), "the SASL header", header);
      check(first === offer && offer.saslServerMechanisms?.length, "a sasl-mechanisms that is not empty", first);
    },
  },
  {
    id: "sasl/server-sends-sound-frames",
    section: "5.3.1",
    level: "MUST",
    covers: ["5.3.1#1", "5.3.1#2"],
    only: "server",
    rule: "Each frame of a server's login has type 1, at most 512 bytes, and one SASL performative.",
    run: async (t) =>
      checkSaslFrames(
        await t.logIn().then((connection) => (t.server.logsIn ? connection : skip("the target has no SASL layer"))),
      ),
  },
  {
    id: "sasl/headers-after-outcome",
    section: "5.3.3.5",
    level: "MUST",
    covers: ["5.3.3.5#1"],
    only: "server",
    rule: "After a successful outcome, the server's next bytes are an AMQP header.",
    async run(t) {
      if (!t.server.logsIn) skip("the target has no SASL layer");
      const { received } = (await t.open()).wire;
      const next = received[received.findIndex(({ kind }) => kind === "sasl-outcome") + 1]!;
      check(next.payload.equals(protocolHeader()), "the AMQP header", next);
    },
  },
  {
    id: "sasl/ignores-channel-bytes",
    section: "5.3.1",
    level: "MUST",
    only: "server",
    rule: "Bytes 6 and 7 of a SASL frame are ignored.",
    run: logsInWith({ channel: 0xbeef }),
  },
  {
    id: "sasl/ignores-extended-header",
    section: "5.3.1",
    level: "MUST",
    only: "server",
    rule: "The extended header of a SASL frame is ignored.",
    run: logsInWith({ extendedHeader: hex("ffffffff") }),
  },
  {
    id: "sasl/unknown-mechanism",
    section: "5.3.3.2",
    level: "MUST",
    covers: ["5.3.2#2", "5.3.3.2#1"],
    only: "server",
    rule: "A mechanism that was not offered fails the login, and the connection is closed.",
    async run(t) {
      const { connection } = await t.startSasl();
      connection.send({ kind: "sasl-init", mechanism: "UNHEARD-OF", initialResponse: Buffer.of(1) });
      await expectDenied(connection);
      await connection.wire.expectHangUp();
    },
  },
  {
    id: "sasl/wrong-password",
    section: "5.3.3.5",
    level: "MUST",
    only: "server",
    rule: "A login that fails gets an outcome with a defined code, and no additional-data.",
    async run(t) {
      const [, outcome] = await failedLogin(t);
      check(
        outcome.code! <= 4 && outcome.additionalData === undefined,
        "a code from 1 to 4, and nothing else",
        outcome,
      );
    },
  },
  {
    id: "sasl/failure-ends-connection",
    section: "5.1",
    level: "MUST",
    covers: ["5.1#1"],
    only: "server",
    rule: "After a failed login the server closes the socket, and opens no connection for a client that goes on.",
    async run(t) {
      const [connection] = await failedLogin(t);
      connection.wire.write(Buffer.concat([protocolHeader(), encodeFrame(connection.openFrame())]));
      await connection.wire.expectHangUp();
      // An open with a close behind it is how a connection is refused.
      if (connection.complaints.length === 0) checkNone(connection.all("open"), "no open");
    },
  },
  {
    id: "sasl/refuses-empty-frame",
    section: "5.3.1",
    level: "SHOULD",
    covers: ["5.3.1#1"],
    only: "server",
    rule: "An empty SASL frame is an error that ends the login.",
    run: denies(() => encodeFrame(undefined, { type: SASL_FRAME })),
  },
  {
    id: "sasl/refuses-two-values",
    section: "5.3.1",
    level: "SHOULD",
    covers: ["5.3.1#1"],
    only: "server",
    rule: "A SASL frame with anything after its performative is refused.",
    run: denies((mechanism) => encodeFrame(init(mechanism), { payload: amqp.null.encoded })),
  },
  {
    id: "sasl/refuses-other-performative",
    section: "5.3.1",
    level: "SHOULD",
    covers: ["5.3.1#2"],
    only: "server",
    rule: "A SASL frame that holds an open is refused.",
    run: denies(() => encodeFrame(encodeComposite({ kind: "open", containerId: "too-early" }), { type: SASL_FRAME })),
  },
  {
    id: "sasl/refuses-response-first",
    // A listener of Proton 0.40 crashes.
    runsLast: true,
    section: "5.3.2",
    level: "SHOULD",
    only: "server",
    rule: "A sasl-response in place of the sasl-init is refused.",
    run: denies(({ initialResponse }) => encodeFrame({ kind: "sasl-response", response: initialResponse })),
  },
  {
    id: "sasl/refuses-swapped-roles",
    section: "5.3.2",
    level: "SHOULD",
    covers: ["5.3.2#3"],
    only: "server",
    rule: "A sasl-outcome from the client is refused.",
    run: denies(() => encodeFrame({ kind: "sasl-outcome", code: 0 })),
  },
];
