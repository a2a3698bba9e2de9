// What several files of cases do.
import type { Connection } from "../peer/connection.js";
import type { Frame } from "../peer/frames.js";
import type { Delivery, Receiver, Sender } from "../peer/links.js";
import { labelled, labelOf, large, numbered } from "../peer/messages.js";
import type { Session } from "../peer/session.js";
import { amqp } from "../peer/values.js";
import { attempt, check, checkNone, skip } from "../peer/verdicts.js";
import type { Scene, Setup } from "../scene/scene.js";

export const FRAMING_ERROR = "amqp:connection:framing-error";
export const OUR_ERROR = {
  kind: "error",
  condition: "amqp:internal-error",
  description: "a conformance test",
} as const;
export const BEGIN = { kind: "begin", nextOutgoingId: 0, incomingWindow: 100, outgoingWindow: 100 } as const;
export const SMALL_FRAMES: Setup = { open: { maxFrameSize: 512 } };

/** A performative that the standard does not have. */
export const NONSENSE = amqp.described(amqp.ulong(0x1f), amqp.list([]));

/** The last serial number before zero comes again. */
export const LAST_SERIAL = 2 ** 32 - 1;

/** Has the target send every kind of frame that it can be made to, and gives them. */
export async function converse(t: Scene): Promise<Frame[]> {
  const sender = await t.sender();
  await sender.outcome(await sender.send(labelled("1")));
  if (await t.relays()) await t.arrivals(1);
  await sender.detach();
  await sender.session.end();
  sender.session.connection.sendClose();
  await sender.session.connection.closed();
  return t.frames;
}

/** A receiver on which this many numbered messages have arrived. */
export async function received(t: Scene, count: number, setup?: Setup): Promise<[Receiver, Delivery[]]> {
  const receiver = await t.receiver(setup);
  await t.feed(...numbered(count));
  receiver.grant(count);
  return [receiver, await receiver.receive(count)];
}

/** A receiver on which three messages have arrived, each in several frames. */
export async function receivedInPieces(t: Scene, setup?: Setup): Promise<[Receiver, Delivery[]]> {
  const receiver = await t.receiver({ ...SMALL_FRAMES, ...setup });
  await t.feed(...["1", "2", "3"].map((label) => large(label, 2000)));
  receiver.grant(3);
  return [receiver, await receiver.receive(3)];
}

/** Checks that just this many messages have come, once the target has had time to send more. */
export async function expectJust(t: Scene, receiver: Receiver, count: number): Promise<void> {
  await receiver.receive(count);
  await t.quiet();
  const { length } = receiver.deliveries;
  check(length === count, `${count} deliveries`, `${length}`);
}

export function labelsOf(deliveries: readonly Delivery[]): (string | undefined)[] {
  return deliveries.map(({ payload }) => labelOf(payload));
}

/** Checks that the target takes a message, and that it comes out again. */
export async function expectPassage(t: Scene, payload: Buffer): Promise<Buffer | undefined> {
  await (await t.sender()).deliver(payload);
  return (await t.relays()) ? (await t.arrivals(1))[0] : undefined;
}

/** Checks that the target objects to what `offend` does, at whichever level. */
export async function expectRefusal(
  t: Scene,
  offend: (sender: Sender) => Promise<unknown>,
  setup?: Setup,
): Promise<void> {
  const sender = await t.sender(setup);
  const { connection } = sender.session;
  await attempt(offend(sender));
  // Once the target has accepted it, waiting out the whole time would only hold up the next case.
  const isAccepted = (): boolean => sender.deliveries[0]?.state?.kind === "accepted";
  await attempt(sender.until("an answer", () => sender.deliveries[0]?.state));
  if (isAccepted()) await t.quiet();
  check(
    connection.complaints[0] ?? sender.deliveries[0]?.state?.kind === "rejected",
    "an error, in a close, end, detach or rejection",
    sender.deliveries[0]?.dispositions[0] ?? connection.wire.stopped ?? "no answer",
  );
}

/** A connection that the target has closed with an error, and we have not. */
export async function failedConnection(t: Scene, setup?: Setup): Promise<[Connection, Frame]> {
  const connection = await t.open(setup);
  // Most targets object to one of the two.
  connection.send(NONSENSE);
  connection.send({ ...BEGIN, remoteChannel: 3 });
  const close = await attempt(connection.closed());
  return close?.error
    ? [connection, close]
    : skip("neither an unknown performative nor a stray begin makes the target close with an error");
}

/** A session that the target has ended with an error, and we have not. */
export async function failedSession(t: Scene): Promise<Session> {
  const { session } = await t.link();
  session.flow({ handle: 7, deliveryCount: 0, linkCredit: 1 });
  const end = await attempt(session.ended());
  return end?.error
    ? session
    : skip("a flow for an unattached handle does not make the target end the session with an error");
}

/** Checks that a frame of the target's was its last on that connection. */
export async function expectLast(t: Scene, { wire }: Connection, frame: Frame): Promise<void> {
  await t.quiet();
  checkNone(wire.received.slice(wire.received.indexOf(frame) + 1), `nothing after the ${frame.kind}`);
  check(wire.unread.length === 0, `nothing after the ${frame.kind}`, wire.unread);
}
