import type { Task } from "../../link/scheduler.js";
import type { Modified, Outcome } from "../../message/delivery-state.js";
import type { NodeContext } from "../context.js";
import type { Filterable } from "../filters/filterable.js";
import type { DeathReason } from "../held/envelope.js";
import type { HeldMessage } from "../held/held-message.js";
import type { Caller } from "../host/caller.js";
import type { QueueDefinition } from "../host/definitions.js";
import { refused } from "../host/refusals.js";
import type { Binding } from "../routing/distributor.js";
import { type LaneSummary, type LoadedEntry, SCHEDULED_LANE, type StoredRecord } from "../store.js";
import { Work } from "../work.js";
import { Admission, ON_ARRIVAL } from "./admission.js";
import { Backlog } from "./backlog.js";
import { Consumer, type ConsumerOptions } from "./consumer.js";
import { noCounts } from "./counts.js";
import { addDeadLetter } from "./dead-letters.js";
import { Dispatcher } from "./dispatcher.js";
import type { Entry } from "./entry.js";
import { Expiry } from "./expiry.js";
import { Members } from "./members.js";
import { weightOf } from "./page-cache.js";
import { Pager } from "./pager.js";
import { Purge } from "./purge.js";
import { Schedule } from "./schedule.js";
import { type AppliedPolicy, type QueueSettings, parseSettings, withPolicy } from "./settings.js";

/** Beyond this, expiry and overflow wait: a slow or failing store would have them read the whole backlog in. */
const MAX_LEAVING_BYTES = 4 * 1024 * 1024;

/** A virtual host, as its queues see it. */
export interface Home {
  readonly name: string;
  route(message: HeldMessage, keys: readonly string[]): Queue[];
  removeQueue(queue: Queue): void;
}

/** A node that keeps each message until one receiver has accepted it. */
export class Queue implements Task {
  readonly context: NodeContext;
  readonly home: Home;
  readonly definition: QueueDefinition;
  /** Its arguments, merged with its policy. */
  settings: QueueSettings;
  policy: AppliedPolicy | undefined;
  /** What the store knows it by. */
  readonly number: number;
  /** Whether it, and so its durable messages, outlive the process. */
  readonly persistent: boolean;
  readonly admission: Admission;
  readonly members: Members;
  readonly #pager: Pager;
  readonly #backlog: Backlog;
  readonly #dispatcher: Dispatcher;
  readonly #expiry: Expiry;
  #schedule: Schedule | undefined = undefined;
  #purges: Purge[] = [];
  /** When the first message that may not wait at all became ready, since the queue last ran. */
  #arrivalTime = 0;
  #dispatching = false;
  /** What the dead letters weigh that the store has yet to take. */
  #leavingBytes = 0;
  /** The bindings that lead to it. */
  readonly bindings = new Set<Binding>();
  readonly counts = noCounts();
  /** The connection that made it, if it is exclusive or dynamic. */
  creator: Caller | undefined = undefined;
  /** For a subscription: which of its topic's messages it takes. */
  filter: ((message: Filterable) => boolean) | undefined = undefined;
  /** The last routing that reached it. */
  mark = 0;
  usesStore = false;
  deleted = false;
  scheduled = false;

  /** Throws if the definition's arguments are wrong. */
  constructor(context: NodeContext, home: Home, definition: QueueDefinition, number: number) {
    this.context = context;
    this.home = home;
    this.definition = definition;
    const own = parseSettings(definition.arguments);
    this.policy = context.policyFor(home.name, definition.name, own);
    this.settings = withPolicy(own, this.policy);
    this.number = number;
    this.persistent = definition.durable && !definition.exclusive && context.journal.persistent;
    this.#pager = new Pager(context, this);
    this.#backlog = new Backlog(context, this.#pager);
    this.#dispatcher = new Dispatcher(context, this, this.#backlog);
    this.#expiry = new Expiry(this, this.#backlog);
    this.admission = new Admission(this, this.#backlog);
    this.members = new Members(this, this.#dispatcher);
  }

  get name(): string {
    return this.definition.name;
  }

  /** How many messages wait for a receiver. */
  get messageCount(): number {
    return this.#backlog.ready + this.#dispatcher.kept;
  }

  get messageBytes(): number {
    return this.#backlog.readyBytes;
  }

  /** How many messages have their place, and will be ready once their commit has succeeded. */
  get pendingCount(): number {
    return this.#backlog.pending;
  }

  get unsettledCount(): number {
    return this.#backlog.taken - this.#dispatcher.kept;
  }

  get scheduledCount(): number {
    return this.#schedule?.count ?? 0;
  }

  get consumerCount(): number {
    return this.members.consumers.size;
  }

  get isEmpty(): boolean {
    const { pending, ready, taken } = this.#backlog;
    return pending + ready + taken + this.scheduledCount === 0;
  }

  get hasWaitingConsumer(): boolean {
    return this.#dispatcher.hungry;
  }

  recover(lanes: readonly LaneSummary[], sightings: readonly StoredRecord[]): void {
    for (const lane of lanes) {
      if (lane.lane === SCHEDULED_LANE) this.#openSchedule().recover(lane.count);
      else this.#backlog.recover(lane);
      this.admission.lastPosition = Math.max(this.admission.lastPosition, lane.lastPosition);
    }
    this.#pager.recoveredUpTo = this.admission.lastPosition;
    this.admission.duplicates?.recover(sightings);
    this.usesStore = this.#expiry.possible = true;
    this.wake();
  }

  /** Takes an entry that a prepared transaction has locked. If it did not survive, no other gets its position. */
  recoverTaken(position: number, loaded: LoadedEntry | undefined): Entry | undefined {
    this.admission.lastPosition = Math.max(this.admission.lastPosition, position);
    const entry = loaded && this.#pager.revive(loaded);
    if (entry !== undefined) this.#backlog.recoverTaken(entry);
    return entry;
  }

  /** Takes up the policy that matches it now. The messages that it has keep their expiry times. */
  reviewPolicy(): void {
    const own = parseSettings(this.definition.arguments);
    const policy = this.context.policyFor(this.home.name, this.name, own);
    if (policy === this.policy) return;
    const { expiresMs } = this.settings;
    this.policy = policy;
    this.settings = withPolicy(own, policy);
    if (this.settings.expiresMs !== expiresMs) this.members.touch();
    this.wake();
  }

  /** The sending end for a new link, which is to be joined at once. Throws if the queue will not have it. */
  consume(options: ConsumerOptions): Consumer {
    if (this.deleted) throw refused("not-found", `queue ${JSON.stringify(this.name)} has been deleted`);
    this.members.check(options);
    return new Consumer(this, this.#dispatcher, options);
  }

  /** Removes the messages that are ready, and says how many there were. */
  purge(): Promise<number> {
    this.#dispatcher.putBackAllKept();
    return new Promise((resolve) => {
      this.#purges.push(new Purge(this.#backlog, this.admission.lastPosition, resolve));
      this.run();
    });
  }

  /** For its virtual host to call. Handouts that are still out are settled into nothing. */
  delete(): void {
    this.deleted = true;
    this.members.closeAll(refused("resource-deleted", `queue ${JSON.stringify(this.name)} has been deleted`));
    this.#backlog.clear();
    this.#schedule?.clear();
    this.#expiry.stop();
    this.admission.duplicates?.clear();
    if (this.usesStore) this.context.journal.insist({ kind: "drop", queue: this.number });
    this.wake();
  }

  wake(): void {
    this.context.scheduler.defer(this);
  }

  run(): void {
    if (this.#purges.length > 0) {
      this.#purges = this.#purges.filter((purge) => !purge.proceed());
      this.#expiry.onFrontChanged();
    }
    if (this.deleted) return;
    const now = this.dispatch();
    this.#arrivalTime = 0;
    if (this.#leavingBytes < MAX_LEAVING_BYTES) {
      this.#expiry.check(now);
      this.#dropOverflow();
    }
    if (this.isEmpty) this.members.review();
  }

  /** Hands out what consumers can take now, and returns the time that it went by. */
  dispatch(): number {
    const now = this.#expiry.possible ? this.#arrivalTime || Date.now() : 0;
    // A dead letter can come round to the queue that is giving it up.
    if (this.#dispatching) return now;
    const { ready } = this.#backlog;
    this.#dispatching = true;
    try {
      this.#dispatcher.dispatch(now);
    } finally {
      this.#dispatching = false;
    }
    if (this.#backlog.ready !== ready) this.#expiry.onFrontChanged();
    return now;
  }

  onConsumerJoined(consumer: Consumer): void {
    this.members.add(consumer);
  }

  onConsumerLeft(consumer: Consumer): void {
    this.members.remove(consumer);
    this.wake();
  }

  // What a work calls, once its commit has succeeded or failed.

  activate(entry: Entry): void {
    if (this.deleted) return;
    if (entry.page === undefined) return this.#openSchedule().add(entry);
    if (entry.expiresAt !== 0) this.#expiry.possible = true;
    if (entry.expiresAt === ON_ARRIVAL) entry.expiresAt = this.#arrivalTime ||= Date.now();
    if (entry.page.lane.ready === 0) this.#expiry.onFrontChanged();
    this.counts.published++;
    this.#backlog.activate(entry);
    this.wake();
  }

  withdraw(entry: Entry): void {
    if (this.deleted) return;
    this.admission.forget(entry);
    if (entry.page !== undefined) this.#backlog.withdraw(entry);
    this.wake();
  }

  remove(entry: Entry): void {
    if (this.deleted) return;
    if (entry.page === undefined) return this.#schedule!.remove(entry);
    this.#backlog.remove(entry);
    if (this.#backlog.taken === 0 && this.#backlog.ready === 0) this.wake();
  }

  // What becomes of an entry that has been taken.

  /** `seen` says whether the receiver may have had the message. */
  applyOutcome(consumer: Consumer | undefined, entry: Entry, outcome: Outcome, seen: boolean): void {
    if (outcome.kind === "accepted") this.counts.accepted++;
    if (this.deleted || entry.state !== "taken") return;
    if (outcome.kind === "accepted") return this.remove(entry);
    if (outcome.kind === "rejected") return this.giveUp(entry, "rejected");
    if (consumer !== undefined) {
      this.#dispatcher.putBackKept(consumer);
      if (outcome.kind === "modified" && outcome.undeliverableHere === true) this.#dispatcher.shun(consumer, entry);
    }
    entry.redelivered ||= seen;
    this.putBack(entry, outcome.kind === "modified" ? outcome : undefined);
  }

  putBack(entry: Entry, { deliveryFailed, messageAnnotations }: Omit<Modified, "kind"> = {}): void {
    if (this.deleted) return;
    if (messageAnnotations !== undefined) this.#annotate(entry, messageAnnotations);
    const { deliveryLimit = -1 } = this.settings;
    if (deliveryFailed === true && ++entry.deliveryCount > deliveryLimit && deliveryLimit >= 0) {
      return this.giveUp(entry, "delivery_limit");
    }
    if (entry.stored && (deliveryFailed === true || messageAnnotations !== undefined)) {
      this.context.journal.insist({ kind: "update", entry, message: entry.message! });
    }
    this.counts.redelivered++;
    this.#backlog.putBack(entry);
    this.#expiry.onFrontChanged();
    this.wake();
  }

  /** Dead-letters the entry, in one commit with its removal, or drops it if the queue has no exchange for that. */
  giveUp(entry: Entry, reason: DeathReason): void {
    if (this.deleted) return;
    if (this.settings.deadLetterExchange === undefined) {
      this.counts.givenUp++;
      return this.remove(entry);
    }
    const weight = weightOf(entry.message!);
    const work = new Work(this.context);
    addDeadLetter(work, this, entry.message!, reason);
    work.remove(entry);
    this.#leavingBytes += weight;
    const retry = (): void => {
      this.#stopWaitingFor(weight);
      this.giveUp(entry, reason);
    };
    work.submit({
      onPosted: (failure) => {
        if (failure !== undefined) return this.context.journal.whenWritable(retry);
        this.counts.givenUp++;
        this.#stopWaitingFor(weight);
      },
    });
  }

  onDeadLetterLost(exchange: string): void {
    if (this.counts.lost++ > 0) return;
    this.warn({ exchange }, "a dead letter was dropped, because no queue took it from its exchange");
  }

  warn(details: object, message: string): void {
    this.context.log("warn", { virtualHost: this.home.name, queue: this.name, ...details }, message);
  }

  #stopWaitingFor(weight: number): void {
    if (this.#leavingBytes >= MAX_LEAVING_BYTES) this.wake();
    this.#leavingBytes -= weight;
  }

  #annotate(entry: Entry, annotations: NonNullable<Modified["messageAnnotations"]>): void {
    const { cache } = this.context;
    const message = entry.message!;
    try {
      entry.message = message.withEnvelope(message.envelope.annotated(annotations));
    } catch (err) {
      return this.warn({ err }, "a message came back without the annotations that its receiver added");
    }
    entry.message.origin = message.origin;
    cache.hold(entry.message);
    cache.letGo(message);
  }

  #dropOverflow(): void {
    const backlog = this.#backlog;
    while (this.admission.exceeds(backlog.ready, backlog.readyBytes)) {
      const entry = (this.settings.overflow ?? "drop-head") === "drop-head" ? backlog.head.peek() : undefined;
      if (entry === undefined) return;
      backlog.take(entry);
      this.giveUp(entry, "maxlen");
      this.#expiry.onFrontChanged();
      this.wake();
    }
  }

  #openSchedule(): Schedule {
    return (this.#schedule ??= new Schedule(this.context, this, this.#pager));
  }
}
