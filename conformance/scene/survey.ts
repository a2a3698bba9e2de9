// Finds out what a server offers, by trying it.
import type { Connection } from "../peer/connection.js";
import { lookUp } from "../peer/decode.js";
import { describe, printable } from "../peer/describe.js";
import { protocolHeader, readProtocolHeader, SASL_ID } from "../peer/frames.js";
import { type Link, type Receiver, RELEASED } from "../peer/links.js";
import { chooseMechanism } from "../peer/login.js";
import { labelled, MARK, numbered } from "../peer/messages.js";
import { attempt, Failure, Unusable } from "../peer/verdicts.js";
import { type NodeTraits, type Server, ServerScene } from "./server-scene.js";

/** How long the survey waits for what a target need not do at all. */
const PATIENCE_MS = 1500;
/** Enough to notice a consumer that competes with ours. */
const SAMPLES = 4;

const ANYTHING: NodeTraits = { takes: true, gives: true, relays: true, stores: false };

/** Runs `work` outside any case, at one address. */
async function visit<T>(server: Server, address: string, work: (scene: ServerScene) => Promise<T>): Promise<T> {
  const scene = new ServerScene({ ...server, address, traits: async () => ANYTHING }, async () => address);
  try {
    const result = await work(scene);
    await scene.tidy();
    return result;
  } catch (error) {
    await scene.tidy();
    throw error instanceof Failure ? new Unusable(error.message) : error;
  } finally {
    scene.abandon();
  }
}

/** Whether to start connections with SASL: if the server has it, unless we have no login that it could take. */
export function offersSasl(server: Server): Promise<boolean> {
  return visit(server, server.address, async (scene) => {
    const { wire } = await scene.connect();
    wire.write(protocolHeader(SASL_ID));
    const header = await attempt(wire.expect("protocol-header"));
    if (header === undefined || readProtocolHeader(header).id !== SASL_ID) return false;
    const { saslServerMechanisms = [] } = await wire.expect("sasl-mechanisms");
    if (server.login.username !== undefined || chooseMechanism(saslServerMechanisms, server.login)) return true;
    const plain = new ServerScene({ ...server, logsIn: false }, async () => server.address);
    const opened = await attempt(
      plain
        .open()
        .then((connection) => connection.finish())
        .then(() => true),
    );
    plain.abandon();
    if (opened) return false;
    throw new Unusable(`It needs a login, with one of ${describe(saslServerMechanisms)}. Put a user in the URL.`);
  });
}

/** Opens a connection, and says what answered. Throws `Unusable`. */
export function identify(server: Server): Promise<string | undefined> {
  return visit(server, server.address, async (scene) => productOf(await scene.open()));
}

export function productOf({ remote }: Connection): string | undefined {
  const parts = ["product", "version"].map((key) => lookUp(remote?.properties, key)?.scalar);
  return (
    printable(
      parts
        .filter((part) => typeof part === "string")
        .join(" ")
        .slice(0, 100),
    ) || undefined
  );
}

export async function surveyNodes(server: Server, addresses: readonly string[]): Promise<NodeTraits> {
  const [first] = await Promise.all(addresses.map((address) => visit(server, address, surveyNode)));
  return first!;
}

async function surveyNode(scene: ServerScene): Promise<NodeTraits> {
  const patienceMs = Math.min(PATIENCE_MS, scene.timeoutMs);
  const refusals: string[] = [];
  const tryTo = <L extends Link>(attach: Promise<L>): Promise<L | undefined> =>
    attach.catch((error: unknown) => {
      if (!(error instanceof Failure)) throw error;
      refusals.push(error.actual);
      return undefined;
    });
  const sender = await tryTo(scene.link());
  const receiver = await tryTo(scene.begin().then((session) => scene.attachReceiver(session)));
  if (!sender && !receiver) {
    throw new Unusable(
      `No link to the address ${describe(scene.address)} was accepted. The answer was ${refusals[0]}.`,
    );
  }
  if (receiver) await checkEmpty(scene, receiver, patienceMs);
  const takes = sender !== undefined && (await attempt(sender.credited())) === true;
  if (!takes || !receiver) return { takes, gives: receiver !== undefined, relays: false, stores: false };

  const left = receiver.messages.length;
  const samples = await sender.enqueue(numbered(SAMPLES));
  const arrived = await attempt(receiver.receive(left + SAMPLES, patienceMs * 2));
  if (!arrived) return { takes, gives: true, relays: false, stores: false };
  await attempt(sender.outcome(samples.at(-1)!, patienceMs));
  await attempt(receiver.detach());

  const alone = await scene.link();
  const credited = await attempt(alone.credited(patienceMs));
  const outcome = credited && (await attempt(alone.outcome(await alone.send(labelled("stored")), patienceMs)));
  const later = await scene.receiver();
  const stores = outcome?.kind === "accepted" && (await attempt(later.next())) !== undefined;
  return { takes, gives: true, relays: true, stores };
}

/** Cases take whatever they find at the address, so somebody's real messages must not be there. */
async function checkEmpty(scene: ServerScene, receiver: Receiver, patienceMs: number): Promise<void> {
  await attempt(receiver.drain(1000, patienceMs));
  await scene.quiet();
  if (receiver.deliveries.some(({ payload }) => !payload.includes(MARK))) {
    for (const delivery of receiver.deliveries) receiver.settle(delivery, RELEASED);
    await attempt(receiver.detach());
    throw new Unusable(`The address ${describe(scene.address)} holds messages, which were released. Use an empty one.`);
  }
  for (const delivery of receiver.messages) receiver.accept(delivery);
  receiver.obliging = true;
  receiver.grant(SAMPLES);
}
