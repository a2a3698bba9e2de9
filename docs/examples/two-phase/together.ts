// Two-phase commit over the broker and PostgreSQL, with no log of its own: the database's commit is the decision.
import { randomUUID } from "node:crypto";
import { AmqpError, type Connection, type Transaction } from "linkwire";
import type { Client } from "pg";

export interface Resources {
  readonly broker: Connection;
  readonly database: Client;
  /** Starts every global id, so that recovery leaves the transactions of other programs alone. */
  readonly name: string;
  readonly onStep: (step: string) => Promise<void>;
}

/** What `work` does in the database and in `transaction` commits together. If this rejects, call `recover`. */
export async function together(
  { broker, database, name, onStep }: Resources,
  work: (transaction: Transaction) => Promise<void>,
): Promise<void> {
  const globalId = `${name}:${randomUUID()}`;
  await using transaction = await broker.beginTransaction({ globalId });
  await database.query("BEGIN");
  await onStep("begun");
  await work(transaction);

  // The order is what lets recovery tell: the database prepares first, and commits first.
  await database.query(`PREPARE TRANSACTION ${database.escapeLiteral(globalId)}`);
  await onStep("database prepared");
  await transaction.prepare();
  await onStep("broker prepared");
  await database.query(`COMMIT PREPARED ${database.escapeLiteral(globalId)}`);
  await onStep("database committed");
  await transaction.commit();
  await onStep("broker committed");
}

/** Finishes whatever was cut short. Call it at the start, and while no `together` is running. */
export async function recover({ broker, database, name }: Resources): Promise<void> {
  await database.query("ROLLBACK");
  // Held until the session ends. It waits for an earlier run, whose last statement may still be running.
  await database.query("SELECT pg_advisory_lock(hashtext($1))", [name]);

  // Still prepared in the database, so it was never decided. The broker goes first, in case this is cut short too.
  const undecided = await database.query<{ gid: string }>(
    "SELECT gid FROM pg_prepared_xacts WHERE database = current_database() AND starts_with(gid, $1)",
    [`${name}:`],
  );
  for (const { gid } of undecided.rows) {
    await broker.rollbackPrepared(gid).catch(unlessUnknown);
    await database.query(`ROLLBACK PREPARED ${database.escapeLiteral(gid)}`);
  }

  // Prepared only at the broker, so the database has committed.
  for (const { globalId } of await broker.preparedTransactions()) {
    if (globalId.startsWith(`${name}:`)) await broker.commitPrepared(globalId).catch(unlessUnknown);
  }
}

function unlessUnknown(error: unknown): void {
  if (!(error instanceof AmqpError && error.code === "transaction-unknown")) throw error;
}
