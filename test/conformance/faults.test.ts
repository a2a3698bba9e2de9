// The suite can fail: each planted fault is caught by its case, which passes through the same proxy without it.
import tap from "tap";
import { CASES } from "../../conformance/cases/cases.js";
import { runCases } from "../../conformance/run.js";
import { startBroker } from "../broker/start.js";
import { FAULTS } from "./faults.js";
import { startProxy } from "./tampering-proxy.js";

const broker = await startBroker(tap, { limits: { maxMessageBytes: 2 ** 20 } });

async function runThroughProxy(id, tampering, address) {
  let armed = false;
  const proxy = await startProxy(Number(new URL(broker.url).port), () => (armed ? tampering : {}));
  const original = CASES.find((candidate) => candidate.id === id);
  // The runner's survey and its tidying see a sound server, so that only the case can be what finds the fault.
  const run = async (t) => {
    await t.server.traits();
    armed = true;
    await original.run(t).finally(() => (armed = false));
  };
  const { cases } = await runCases(proxy.url, [{ ...original, run }], {
    addresses: [address],
    timeoutMs: 4000,
  });
  proxy.close();
  return cases[0];
}

tap.jobs = 8;
for (const [index, fault] of FAULTS.entries()) {
  tap.test(`a server that ${fault.name} fails ${fault.caughtBy}`, async (t) => {
    t.match(await runThroughProxy(fault.caughtBy, {}, `sound-${index}`), { status: "passed" });
    t.match(await runThroughProxy(fault.caughtBy, fault, `faulty-${index}`), {
      status: "failed",
      expected: fault.expected,
    });
  });
}
