import { inspect } from "node:util";
import t from "tap";
import { parseConnectionString } from "../../src/client/azure/connection-string.js";
import { connect } from "../../src/index.js";
import { formatUrl } from "../../src/transport/url.js";
import { run } from "../cli/command.js";
import { createAuthority } from "../support/certificates.js";
import { KEY, ORDERS_KEY, sign, startServiceBus } from "./stand-in.js";

const ENDPOINT = "Endpoint=sb://localhost/";
const POLICY = `SharedAccessKeyName=Root;SharedAccessKey=${KEY}`;

t.test("a connection string reads the same however it was pasted", async (t) => {
  for (const text of [
    `${ENDPOINT};${POLICY}`,
    `  ${ENDPOINT};${POLICY};;\r\n`,
    `"${ENDPOINT};${POLICY}"`,
    `sharedaccesskey = ${KEY} ;\n  ENDPOINT = SB://localhost ;\n  SharedAccessKeyname = Root`,
    `${ENDPOINT};${POLICY};TransportType=Amqp;OperationTimeout=00:01:00;UseDevelopmentEmulator=False`,
  ]) {
    t.strictSame(parseConnectionString(text), {
      endpoint: { scheme: "amqps", host: "localhost", port: 5671, path: "" },
      root: "sb://localhost/",
      entityPath: "",
      key: { name: "Root", secret: KEY },
      signature: undefined,
    });
  }
});

t.test("the emulator and the transport type choose the scheme and the port", async (t) => {
  const urlOf = (text) => formatUrl(parseConnectionString(text).endpoint);
  t.equal(urlOf(`${ENDPOINT};UseDevelopmentEmulator=True`), "amqp://localhost:5672");
  t.equal(urlOf(`${ENDPOINT};TransportType=amqpwebsockets`), "wss://localhost:443/$servicebus/websocket");
  t.equal(urlOf("Endpoint=sb://[::1]:1234;UseDevelopmentEmulator=true"), "amqp://[::1]:1234");
});

t.test("a wrong one is refused with the cause, before any dial, and without the key", async (t) => {
  const bus = await startServiceBus(t);
  const good = bus.connectionString;
  const azureCredential = () => bus.issue();
  for (const [text, message, options] of [
    [POLICY, /has no Endpoint/],
    [KEY.replace(/\W/g, "") + "=", /unknown name in part 1/],
    [bus.endpoint, /needs SharedAccessKeyName and SharedAccessKey, .* or the option azureCredential/],
    [`${bus.endpoint};SharedAccessKey=${KEY}`, /no SharedAccessKeyName/],
    [`${bus.endpoint};SharedAccessKeyName=Root`, /no SharedAccessKey\./],
    [`${bus.endpoint};SharedAccessKeyName=Root;${KEY}`, /unknown name in part 4/],
    [`${bus.endpoint};SharedAccessKeyName=Root;SharedAccessKey=`, /no value for SharedAccessKey/],
    [
      `${bus.endpoint};SharedAccessKeyName=Root SharedAccessKey=${KEY}`,
      /lacks a semicolon after its SharedAccessKeyName/,
    ],
    [`${good};EntityPath=orders,SharedAccessKey=${KEY}`, /lacks a semicolon after its EntityPath/],
    [`Endpoint=sb://127.0.0.1:${bus.port}/SharedAccessKey=${KEY}`, /needs an Endpoint like/],
    [`Endpoint=sb://127.0.0.1:99999;${POLICY}`, /host or port is malformed/],
    [`${good};sharedaccesskey=${KEY}`, /SharedAccessKey twice/],
    [`${good};TransportType=${KEY}`, /one of Amqp, AmqpTcp, AmqpWebSockets for TransportType/],
    [`${good};SharedAccessSignature=${sign("sb://127.0.0.1/", 0)}`, /both a key and/],
    [`${bus.endpoint};SharedAccessSignature=${KEY}`, /needs a SharedAccessSignature like/],
    [good, /password cannot be combined/, { password: KEY }],
    [good, /with a key or a signature cannot be combined/, { azureCredential }],
    [`amqp://u:p@127.0.0.1:${bus.port}`, /user in the URL cannot be combined/, { azureCredential }],
    [bus.endpoint, /azureCredential must be a credential/, { azureCredential: KEY }],
    [bus.endpoint, /must give \{ token, expiresOnTimestamp \}/, { azureCredential: () => KEY }],
  ]) {
    const error = await connect(text, options).catch((error) => error);
    t.match(error, { code: "invalid-argument", message, retryable: false });
    t.notMatch(inspect(error), KEY.slice(0, 12));
  }
  t.same(bus.events.all, []);
});

t.test("each kind of connection string carries a message", async (t) => {
  const authority = await createAuthority();
  const tls = await authority.issue({ commonName: "stand-in", hosts: ["127.0.0.1"] });
  const signature = sign("https://127.0.0.1/orders", Date.now() + 3_600_000);
  for (const [name, serving, textFor, options] of [
    ["TLS", { tls }, (bus) => `Endpoint=sb://127.0.0.1:${bus.port}/;${POLICY}`, { tls: { ca: authority.ca } }],
    ["WebSocket", { webSocket: true }, (bus) => `${bus.connectionString};TransportType=AmqpWebSockets`],
    ["a signature", {}, (bus) => `${bus.endpoint};SharedAccessSignature=${signature}`],
    [
      "a queue's key",
      {},
      (bus) => `${bus.endpoint};SharedAccessKeyName=Orders;SharedAccessKey=${ORDERS_KEY};EntityPath=orders`,
    ],
  ]) {
    const bus = await startServiceBus(t, serving);
    await using connection = await connect(textFor(bus), options);
    await (await connection.openSender("orders")).send({ body: name });
    t.equal((await (await connection.openReceiver("orders")).receive()).message.body, name);
  }
});

t.test("the command takes a connection string", async (t) => {
  const bus = await startServiceBus(t);
  const text = bus.connectionString;
  const results = [
    await run(t, ["send", text, "orders", "hello"]),
    await run(t, ["receive", text, "orders", "--count", "1"]),
    await run(t, ["send", text.replace("=Root", "=Nobody"), "orders", "hello"]),
    await run(t, ["receive", "--listen", text, "orders"]),
  ];
  t.match(results, [
    { code: 0 },
    { code: 0, stdout: "hello\n" },
    { code: 1, stderr: /refused the token/ },
    { code: 2, stderr: /--listen needs a URL/ },
  ]);
  t.notMatch(inspect(results), KEY);
  const { ready, locked } = bus.queues.get("orders");
  t.same([ready.length, locked.size], [0, 0]);
});
