// Section 2.3: framing.
import { setTimeout as sleep } from "node:timers/promises";
import type { Case } from "../case.js";
import { AMQP_FRAME, encodeFrame } from "../peer/frames.js";
import { amqp, hex } from "../peer/values.js";
import { checkEach } from "../peer/verdicts.js";
import type { Scene } from "../scene/scene.js";
import { converse, NONSENSE } from "./steps.js";

const PERFORMATIVES = ["open", "begin", "attach", "flow", "transfer", "disposition", "detach", "end", "close", "empty"];

const refuses =
  (bytes: Buffer) =>
  async (t: Scene): Promise<void> => {
    const connection = await t.open();
    connection.wire.write(bytes);
    await connection.complaint();
  };

export const FRAMES: readonly Case[] = [
  {
    id: "frame/sends-true-size",
    section: "2.3.1",
    level: "MUST",
    covers: ["2.3.1#1"],
    rule: "A frame's size counts its header and its body, and nothing else.",
    async run(t) {
      const frames = (await converse(t)).filter(({ kind }) => kind !== "transfer");
      checkEach(frames, ({ payload }) => payload.length === 0, "the frame to end with its performative");
    },
  },
  {
    id: "frame/sends-performatives",
    section: "2.3.2",
    level: "MUST",
    covers: ["2.2#2", "2.3.2#1"],
    rule: "After the AMQP header, each frame is of type 0, and is empty or holds one of the nine performatives.",
    async run(t) {
      const isSound = ({ kind, type }: { kind: string; type: number }): boolean =>
        type === AMQP_FRAME && PERFORMATIVES.includes(kind);
      checkEach(await converse(t), isSound, "an AMQP frame with a performative");
    },
  },
  {
    id: "frame/extended-header",
    section: "2.3.2",
    level: "MUST",
    covers: ["0.2#1"],
    rule: "An extended header is skipped.",
    async run(t) {
      const connection = await t.greet();
      connection.send(connection.openFrame(), { extendedHeader: hex("ffffffff 00531845") });
      await connection.opened();
      await connection.begin();
      await connection.finish();
    },
  },
  {
    id: "frame/in-pieces",
    section: "2.3.1",
    level: "MUST",
    covers: ["0.2#1", "0.2#4"],
    rule: "A frame is understood however the byte stream cuts it up.",
    async run(t) {
      const connection = await t.greet();
      const bytes = encodeFrame(connection.openFrame());
      for (const [from, to] of [
        [0, 1],
        [1, 4],
        [4, 7],
        [7, 8],
        [8, 11],
        [11, -1],
        [-1, undefined],
      ]) {
        connection.wire.write(bytes.subarray(from, to));
        await sleep(5);
      }
      await connection.opened();
      await connection.begin();
      await connection.finish();
    },
  },
  {
    id: "frame/refuses-short-size",
    section: "2.3.1",
    level: "SHOULD",
    covers: ["2.3.1#1"],
    rule: "A frame whose size is less than its own header is refused.",
    run: refuses(encodeFrame(undefined, { size: 7 })),
  },
  {
    id: "frame/refuses-short-offset",
    section: "2.3.1",
    level: "SHOULD",
    rule: "A frame whose body would start inside its header is refused.",
    run: refuses(encodeFrame(undefined, { doff: 1 })),
  },
  {
    id: "frame/refuses-long-offset",
    section: "2.3.1",
    level: "SHOULD",
    rule: "A frame whose body would start past its end is refused.",
    run: refuses(encodeFrame(undefined, { doff: 3 })),
  },
  {
    id: "frame/refuses-unknown-type",
    section: "2.3.1",
    level: "SHOULD",
    covers: ["2.2#2"],
    rule: "A frame of a type that is not defined is refused.",
    run: refuses(encodeFrame({ kind: "close" }, { type: 7 })),
  },
  {
    id: "frame/refuses-late-sasl",
    section: "2.3.1",
    level: "SHOULD",
    covers: ["2.2#2"],
    rule: "A SASL frame on an open connection is refused.",
    run: refuses(encodeFrame({ kind: "sasl-response", response: Buffer.alloc(0) })),
  },
  {
    id: "frame/refuses-unknown-performative",
    section: "2.3.2",
    level: "SHOULD",
    covers: ["2.3.2#1"],
    rule: "A frame with a performative that is not defined is refused.",
    run: refuses(encodeFrame(NONSENSE)),
  },
  {
    id: "frame/refuses-plain-body",
    section: "2.3.2",
    level: "SHOULD",
    covers: ["2.3.2#1"],
    rule: "A frame whose body is not a described value is refused.",
    run: refuses(encodeFrame(amqp.string("close"))),
  },
];
