// What must hold of a run. Each check is given what the clients and the database recorded, and lists the breaches.
import { ORDERED, TARGETS } from "./load/topology.js";

function tally(keys) {
  const counts = new Map();
  for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
  return counts;
}

const storesIn = (history) => history.filter(({ kind }) => kind === "store");
const timesStored = (history) => tally(storesIn(history).map(({ queue, detail }) => `${queue} ${detail}`));
const timesDelivered = (deliveries) => tally(deliveries.map(({ queue, id }) => `${queue} ${id}`));
const copiesOf = ({ id, sources }) => TARGETS.flatMap((queue) => sources.map((source) => `${queue} ${id}:${source}`));

/** Those that were not made under a lease that was in force, and that owned the queue, when they were committed. */
export function staleWrites({ history }) {
  const leases = new Set();
  const owners = new Map();
  const breaches = [];
  for (const { kind, lease, queue, detail } of history) {
    if (kind === "join") leases.add(lease);
    else if (kind === "end") leases.delete(lease);
    else if (kind === "own") owners.set(queue, lease);
    else if (!leases.has(lease)) breaches.push(`${queue}: ${kind} (${detail}) without a lease in force`);
    else if (owners.get(queue) !== lease) breaches.push(`${queue}: ${kind} (${detail}) by ${lease}, not its owner`);
  }
  return breaches;
}

export function losses({ sent, rented, deliveries, history }) {
  const [stored, delivered] = [timesStored(history), timesDelivered(deliveries)];
  const owed = [...sent.values()].flatMap(({ id, queues, confirmedAt }) =>
    confirmedAt === undefined ? [] : queues.map((queue) => `${queue} ${id}`),
  );
  owed.push(...rented.map((queue) => `${queue} ${queue}`));
  return [
    ...owed.filter((key) => !stored.has(key)).map((key) => `${key} was confirmed, and not stored`),
    ...[...stored.keys()]
      .filter((key) => !delivered.has(key) && !key.startsWith("tenant"))
      .map((key) => `${key} was stored, and not delivered`),
  ];
}

/** Not asked of dead letters, which a crash may double, or of the tenant's messages, which it sends until confirmed. */
export function duplicates({ sent, transactions, history }) {
  const allowed = new Map(transactions.flatMap(copiesOf).map((key) => [key, 1]));
  for (const { id, queues, sends } of sent.values()) for (const queue of queues) allowed.set(`${queue} ${id}`, sends);
  return [...timesStored(history)]
    .filter(([key]) => !/^(dead|tenant)\b/.test(key))
    .filter(([key, times]) => times > (allowed.get(key) ?? 0))
    .map(([key, times]) => `${key} was sent ${allowed.get(key) ?? 0} times, and stored ${times} times`);
}

/** In the store, of every queue but that of dead letters. As the consumers first saw them, of the queues that have one active consumer. */
export function disorder({ sent, deliveries, history }) {
  const breachesIn = (what, arrivals) => {
    const seen = new Set();
    const latest = new Map();
    return arrivals.flatMap(({ queue, id }) => {
      if (queue === "dead" || !sent.has(id) || seen.size === seen.add(`${queue} ${id}`).size) return [];
      const { publisher, number } = sent.get(id);
      const before = latest.get(`${queue} ${publisher}`) ?? 0;
      latest.set(`${queue} ${publisher}`, number);
      return number > before ? [] : `${queue} ${id} was ${what} after number ${before}`;
    });
  };
  const stores = storesIn(history).map(({ queue, detail }) => ({ queue, id: detail }));
  const ordered = deliveries.filter(({ queue }) => ORDERED.includes(queue));
  return [...breachesIn("stored", stores), ...breachesIn("delivered", ordered)];
}

/** A transaction stores all of its copies or none, and each message of the inbox is taken by exactly one that does. */
export function partialTransactions({ transactions, history }) {
  const stored = timesStored(history);
  const breaches = [];
  const taken = [];
  for (const transaction of transactions) {
    const copies = copiesOf(transaction);
    const made = copies.filter((key) => stored.has(key)).length;
    if (made > 0) taken.push(...transaction.sources);
    if (made > 0 && made < copies.length) breaches.push(`${transaction.id} stored ${made} of ${copies.length} copies`);
  }
  const timesTaken = tally(taken);
  for (const { queue, detail: id } of storesIn(history)) {
    if (queue === "inbox" && timesTaken.get(id) !== 1)
      breaches.push(`${id} was moved ${timesTaken.get(id) ?? 0} times`);
  }
  return breaches;
}

export function wrongAnswers({ transactions, deliveries, history }) {
  const [stored, delivered] = [timesStored(history), timesDelivered(deliveries)];
  return transactions.flatMap((transaction) => {
    const { id, told } = transaction;
    const tookEffect = copiesOf(transaction).some((key) => stored.has(key) || delivered.has(key));
    if (told === "in-doubt" || tookEffect === (told === "committed")) return [];
    return `${id} was said to be ${told}, and took ${tookEffect ? "" : "no "}effect`;
  });
}

/** What was both sent and confirmed while no commit could be made safe. */
export function emptyPromises({ sent, transactions, outages }) {
  return [...sent.values(), ...transactions]
    .filter(({ sentAt, confirmedAt }) => outages.some(({ from, to }) => sentAt > from && confirmedAt < to))
    .map(({ id }) => `${id} was confirmed during an outage`);
}

/** A line that is not the logger's is Node's own, such as a warning or the trace of an unhandled rejection. */
export function complaints({ logs }) {
  return logs.filter((line) => !/^\{"level":"(info|warn)"/.test(line) || /internal error|unhandled/i.test(line));
}

/** These hold even if the database loses its latest commits. */
export const ALWAYS = {
  "no stale owner wrote": staleWrites,
  "no message is stored more often than it was sent": duplicates,
  "transactions are all or nothing": partialTransactions,
  "no node logs an error, or ends by itself": complaints,
};

export const CHECKS = {
  ...ALWAYS,
  "no confirmed message is lost": losses,
  "each publisher's order is kept": disorder,
  "transactions ended as their clients were told": wrongAnswers,
  "every node knows at once what was done through another": ({ surprises }) => surprises,
  "nothing is confirmed while it cannot be made safe": emptyPromises,
};
