// Shows that the checks can fail, by spoiling a run that has passed them.
import { CHECKS, staleWrites } from "./checks.js";
import { readHistory } from "./history.js";

const OWNER = "(select owner from linkwire.definitions where queue is not null order by queue limit 1)";
const advance = (epoch) => `update linkwire.members set outcome = outcome where epoch = ${epoch};`;
const store = (id) => `
  insert into linkwire.entries (queue, lane, rank, position, size, expires_at, delivery_count, format, envelope, bytes)
  select min(queue), 0, -txid_current(), 0, 0, 0, 0, 0, '', '<<${id}>>' from linkwire.definitions;`;

/** Real writes that go round the store's fences. */
const STALE_WRITES = {
  unleased: store("unleased"),
  foreign: advance(`(select max(epoch) from linkwire.members where epoch <> ${OWNER})`) + store("foreign"),
  expelled: `${advance(OWNER)} delete from linkwire.members where epoch = ${OWNER}; ${store("expelled")}`,
};

/** No node may be running. */
export async function plantStaleWrites(t, database) {
  for (const statements of Object.values(STALE_WRITES)) await database.query(statements);
  t.strictSame(
    staleWrites({ history: await readHistory(database) }).map((breach) => breach.replace(/^.*?\(|by \d+, /g, "")),
    ["unleased) without a lease in force", "foreign) not its owner", "expelled) without a lease in force"],
    "stale writes that are planted in the database are found",
  );
}

export function plantBreaches(t, run) {
  const { sent, deliveries, transactions, history } = run;
  const { id } = [...sent.values()].find(({ confirmedAt, queues, sends }) => {
    return confirmedAt !== undefined && queues[0] === "ordered" && sends === 1;
  });
  const committed = transactions.find(({ told }) => told === "committed");
  const copy = `${committed.id}:${committed.sources[0]}`;
  const plants = [
    ["no confirmed message is lost", { history: history.filter(({ detail }) => detail !== id) }],
    ["no confirmed message is lost", { deliveries: deliveries.filter((delivery) => delivery.id !== id) }],
    [
      "no message is stored more often than it was sent",
      { history: [...history, history.find(({ detail }) => detail === id)] },
    ],
    ["each publisher's order is kept", { deliveries: deliveries.toReversed() }],
    [
      "transactions are all or nothing",
      { history: history.filter(({ queue, detail }) => queue !== "left" || detail !== copy) },
    ],
    ["transactions ended as their clients were told", { transactions: [{ ...committed, told: "rolled-back" }] }],
    ["nothing is confirmed while it cannot be made safe", { outages: [{ from: 0, to: Infinity }] }],
  ];
  const missed = plants.filter(([claim, spoilt]) => CHECKS[claim]({ ...run, ...spoilt }).length === 0);
  t.strictSame(
    missed.map(([claim]) => claim),
    [],
    "breaches that are planted in the record are found",
  );
}
