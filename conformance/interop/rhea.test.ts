import { once } from "node:events";
import { createRequire } from "node:module";
import { join } from "node:path";
import { connect, listen } from "linkwire";
import rhea from "rhea";
import t from "tap";
import { defineProgram } from "../../tools/peers/program.js";
import { pair, ROLES } from "./direct/pair.js";
import { exchange, scenarios } from "./direct/scenarios.js";
import { withPeer } from "./support/with-peer.js";

const { version } = createRequire(import.meta.url)("rhea/package.json");
const setUp = async () =>
  defineProgram("rhea", version, [process.execPath, join(import.meta.dirname, "peers/rhea/peer.js")]);

await withPeer(t, "rhea", setUp, async (t, program) => {
  await scenarios(t, program, ["ANONYMOUS", "PLAIN"]);

  for (const role of ROLES) {
    for (const sasl of [undefined, "PLAIN"]) {
      await t.test(`Linkwire as the ${role} over WebSocket, ${sasl ? "with" : "without"} SASL`, async (t) => {
        await exchange(t, await pair(t, program, role, { websocket: true, sasl }));
      });
    }
  }

  await t.test("rhea's listener, with no options on either side", async (t) => {
    const container = rhea.create_container();
    const server = container.listen({ host: "127.0.0.1", port: 0 });
    t.teardown(() => server.close());
    await once(server, "listening");
    container.once("sendable", ({ sender }) => sender.send({ body: "from rhea" }));
    const [arrived, accepted] = [once(container, "message"), once(container, "accepted")];

    await using connection = await connect(`amqp://127.0.0.1:${server.address().port}`);
    await (await connection.openSender("out")).send({ body: "from Linkwire" });
    t.equal((await arrived)[0].message.body, "from Linkwire");
    const delivery = await (await connection.openReceiver("in")).receive();
    t.equal(delivery.message.body, "from rhea");
    await delivery.accept();
    await t.resolves(accepted);
  });

  await t.test("rhea's client, with no options on either side", async (t) => {
    await using peer = await listen({ port: 0 });
    const connection = rhea.create_container().connect({ host: "127.0.0.1", port: peer.port });
    connection.open_receiver("out");
    connection.open_sender("in").once("sendable", ({ sender }) => sender.send({ body: "from rhea" }));
    const [arrived, accepted] = [once(connection, "message"), once(connection, "accepted")];

    await (await peer.openSender("out")).send({ body: "from Linkwire" });
    t.equal((await arrived)[0].message.body, "from Linkwire");
    const delivery = await (await peer.openReceiver("in")).receive();
    t.equal(delivery.message.body, "from rhea");
    await delivery.accept();
    await t.resolves(accepted);
    connection.close();
    await once(connection, "connection_close");
  });
});
