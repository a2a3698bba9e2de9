import tap from "tap";
import { run } from "../../tools/peers/child.js";

const SCRIPT = `
  import { get } from "node:http";
  import { createBroker } from "${new URL("../../src/broker.js", import.meta.url)}";
  const broker = await createBroker({ port: 0, http: { port: 0 } });
  for (const path of ["/", "/healthz", "/readyz", "/api/overview", "/api/queues", "/metrics", "/nowhere"]) {
    await new Promise((done) => get(broker.httpUrl + path, (response) => response.resume().on("end", done)));
  }
  await broker.close();
  if (process.argv[1] === "control") structuredClone(0, { transfer: [new ArrayBuffer(8)] });
`;

const trace = (mode) =>
  run([process.execPath, "--trace-protector-invalidation", "--input-type=module", "--eval", SCRIPT, mode]);

tap.test("requests detach no ArrayBuffer, which would slow every later message", async (t) => {
  t.notMatch(await trace("requests"), /ArrayBufferDetaching/);
  t.match(await trace("control"), /ArrayBufferDetaching/);
});
