// The conformance suite, through a member that does not own the queues.
import t from "tap";
import { LIMITS, expectConformance } from "../conformance/expect.js";
import { startGateway } from "./gateway.js";
import { startDatabase } from "./store-setup.js";

t.test("the broker", async (t) => {
  const gateway = await startGateway(t, await startDatabase(t), { limits: LIMITS });
  await expectConformance(t, "skips-broker.txt", gateway.url.replace("//", "//guest:guest@"));
  t.strictSame(new Set(Object.values(await gateway.owners())), new Set(["owner"]), "the other member has its queues");
});
