// The controller's end of a control link, for the cases that test a transactional resource.
import { type Composite, type CompositeInit, encodeComposite, type Fields } from "../peer/composites.js";
import type { Delivery, Sender } from "../peer/links.js";
import { message, section } from "../peer/messages.js";
import type { Session } from "../peer/session.js";
import { attempt, check, skip } from "../peer/verdicts.js";
import type { ServerScene } from "../scene/server-scene.js";

export const LOCAL = "amqp:local-transactions";
export const ROLLBACK = "amqp:transaction:rollback";

export function command(body: CompositeInit): Buffer {
  return message(section("amqp-value", encodeComposite(body)));
}

export function within(txnId: Buffer, outcome?: CompositeInit): CompositeInit {
  return { kind: "transactional-state", txnId, outcome };
}

export async function requestCoordinator(t: ServerScene, session: Session, attach: Fields = {}): Promise<Sender> {
  const link = await session.nextSender();
  await attempt(t.request(link, { attach: { target: { kind: "coordinator", capabilities: [LOCAL] }, ...attach } }));
  return link;
}

export class Controller {
  readonly link: Sender;

  constructor(link: Sender) {
    this.link = link;
  }

  /** Skips the case if the target has no coordinator. */
  static async on(t: ServerScene, session: Session, attach?: Fields): Promise<Controller> {
    const link = await requestCoordinator(t, session, attach);
    return link.remoteTerminus?.kind === "coordinator"
      ? new Controller(link)
      : skip("the target has no transaction coordinator");
  }

  offers(capability: string): boolean {
    return this.link.remoteTerminus!.capabilities?.includes(capability) === true;
  }

  async declare(): Promise<Buffer> {
    const outcome = await this.link.outcome(await this.link.send(command({ kind: "declare" })));
    check(outcome?.kind === "declared" && outcome.txnId, "the outcome declared, with a txn-id", outcome);
    return outcome.txnId;
  }

  discharge(txnId: Buffer, fail: boolean | undefined): Promise<Delivery> {
    return this.link.send(command({ kind: "discharge", txnId, fail }));
  }

  async commit(txnId: Buffer): Promise<Delivery> {
    const delivery = await this.discharge(txnId, false);
    await this.link.accepted(delivery);
    return delivery;
  }

  async rollBack(txnId: Buffer): Promise<void> {
    await this.link.accepted(await this.discharge(txnId, true));
  }

  /** The outcome of a command, or the detach that came in its place. */
  answer(delivery: Delivery): Promise<Pick<Composite, "error" | "closed"> & { kind: string }> {
    return this.link.until("an outcome, or a detach", () => delivery.state ?? this.link.remoteDetach);
  }
}
