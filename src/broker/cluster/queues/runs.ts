import type { HeldMessage } from "../../../nodes/held/held-message.js";
import type { Queue } from "../../../nodes/queue/queue.js";
import type { StoredRecord } from "../../../nodes/store.js";
import { type Receipt, Work } from "../../../nodes/work.js";
import type { Roster } from "../members/roster.js";

/** Its key is the queue, "/" and the sender's epoch. Its value is the series, the first and the last, as doubles. */
export const RUN_RECORD = "run";
const VALUE_BYTES = 24;

/** The latest parcels of one sender that a queue has taken without a gap. */
interface Run {
  readonly series: number;
  readonly first: number;
  last: number;
  /** The commit that its record is in, and that record's value, which is kept up to date until the commit starts. */
  recordedIn: number;
  value: DataView | undefined;
}

/**
 * Keeps a queue from taking a parcel twice. A member sends again what it has no answer for, to this owner or the next,
 * so what has been taken is stored along with the messages.
 */
export class Runs {
  readonly #queue: Queue;
  readonly #queues: readonly [Queue];
  readonly #roster: Roster;
  readonly #byEpoch = new Map<number, Run>();

  constructor(queue: Queue, roster: Roster, records: readonly StoredRecord[]) {
    this.#queue = queue;
    this.#queues = [queue];
    this.#roster = roster;
    for (const { key, value } of records) {
      const view = new DataView(value.buffer, value.byteOffset, VALUE_BYTES);
      const run = { series: view.getFloat64(0), first: view.getFloat64(8), last: view.getFloat64(16) };
      this.#byEpoch.set(Number(key.split("/")[1]), { ...run, recordedIn: 0, value: undefined });
    }
    this.forgetGone();
  }

  post(epoch: number, series: number, sequence: number, message: HeldMessage, receipt: Receipt): void {
    const work = new Work(this.#queue.context);
    let run = this.#byEpoch.get(epoch);
    if (run?.series !== series) run = undefined;
    if (run !== undefined && sequence >= run.first && sequence <= run.last) {
      // The first may still be on its way to the store.
      work.followStore();
      return work.submit(receipt);
    }
    const refusal = work.add(message, this.#queues);
    if (refusal !== undefined) {
      this.#queue.admission.deadLetterIfTurnedAway(message);
      return receipt.onPosted(refusal);
    }
    if (run?.last !== sequence - 1) {
      this.#byEpoch.set(epoch, (run = { series, first: sequence, last: sequence, recordedIn: 0, value: undefined }));
    }
    run.last = sequence;
    if (!work.stores) return work.submit(receipt);
    this.#record(work, epoch, run);
    work.submit({
      onPosted: (failure) => {
        // No series has this number, so nothing is taken for a repeat of what has failed.
        if (failure !== undefined) this.#byEpoch.set(epoch, { ...run, series: 0 });
        receipt.onPosted(failure);
      },
    });
  }

  forgetGone(): void {
    for (const epoch of this.#byEpoch.keys()) {
      if (!this.#roster.hasGone(epoch)) continue;
      this.#byEpoch.delete(epoch);
      this.#queue.context.journal.insist({ kind: "delete", record: this.#nameFor(epoch) });
    }
  }

  #record(work: Work, epoch: number, run: Run): void {
    const { serial } = this.#queue.context.journal;
    if (run.recordedIn !== serial) {
      const value = new Uint8Array(VALUE_BYTES);
      run.recordedIn = serial;
      run.value = new DataView(value.buffer);
      run.value.setFloat64(0, run.series);
      run.value.setFloat64(8, run.first);
      work.change({ kind: "put", record: { ...this.#nameFor(epoch), value } });
    }
    run.value!.setFloat64(16, run.last);
  }

  #nameFor(epoch: number): Omit<StoredRecord, "value"> {
    const { number } = this.#queue;
    return { kind: RUN_RECORD, key: `${number}/${epoch}`, queue: number };
  }
}
