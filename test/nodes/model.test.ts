import FakeTimers from "@sinonjs/fake-timers";
import tap from "tap";
import { runModel } from "./model.js";

const SEEDS = Number(process.env.SEEDS ?? 10);

await tap.test(
  "a queue keeps order, counts and every accepted message through paging, failed writes and crashes",
  async (t) => {
    for (let seed = 1; seed <= SEEDS; seed++) {
      const clock = FakeTimers.install({ now: 1e12, toFake: ["setTimeout", "clearTimeout", "Date"] });
      const run = runModel(seed, 120, () => clock.tick(1001)).finally(() => clock.uninstall());
      await t.resolves(run, `seed ${seed}`);
    }
  },
);
