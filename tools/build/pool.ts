import { cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

const FEWEST = 2;
/** Jobs that wait now may all compute later, and tests with deadlines must survive that. */
const MOST = 5;
const SAMPLE_MS = 400;
const SPARE_CORES = 0.3;

/** Gives a function that tells how many cores have been idle since this call, on average. */
export function watchIdleCores(): () => number {
  const read = (): { idle: number; all: number } => {
    const times = cpus().map((cpu) => cpu.times);
    return {
      idle: times.reduce((sum, { idle }) => sum + idle, 0),
      all: times.reduce((sum, { user, nice, sys, irq, idle }) => sum + user + nice + sys + irq + idle, 0),
    };
  };
  const before = read();
  return () => {
    const { idle, all } = read();
    return (cpus().length * (idle - before.idle)) / (all - before.all);
  };
}

/** Starts the jobs in order: two at a time, and more while those leave the processor idle. */
export async function runPooled(jobs: readonly (() => Promise<void>)[]): Promise<void> {
  const running = new Set<Promise<unknown>>();
  for (const job of jobs) {
    while (running.size >= FEWEST) {
      const idleCores = watchIdleCores();
      const isSampled = await Promise.race([sleep(SAMPLE_MS, true), ...running]);
      if (isSampled && running.size < MOST && idleCores() >= SPARE_CORES) break;
    }
    const run: Promise<unknown> = job().then(() => void running.delete(run));
    running.add(run);
  }
  await Promise.all(running);
}
