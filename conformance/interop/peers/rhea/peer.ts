// rhea under remote control. direct/pair.ts describes the settings, the commands and the events.
import { createHash, randomBytes } from "node:crypto";
import { createInterface } from "node:readline";
import rhea from "rhea";
import { WebSocket, WebSocketServer } from "ws";

const { url, sasl, user, password, maxFrameBytes, idleTimeoutMs, websocket } = JSON.parse(process.argv[2]);
const container = rhea.create_container({ autoaccept: false, credit_window: 0, treat_modified_as_released: false });
const options = { max_frame_size: maxFrameBytes, idle_time_out: idleTimeoutMs, tcp_no_delay: true, reconnect: false };
const [credits, senders, receivers, queues, subjects] = [new Map(), new Map(), new Map(), new Map(), new Map()];

const report = (event, fields = {}) => console.log(JSON.stringify({ event, ...fields }));
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const addresses = new Map();

function connect() {
  const { hostname: host, port } = new URL(url);
  const login = { PLAIN: { username: user, password }, ANONYMOUS: { username: "anonymous" } }[sasl];
  const route = websocket ? { connection_details: container.websocket_connect(WebSocket)(url, ["amqp"]) } : {};
  return container.connect({ host, port, ...options, ...login, ...route });
}

function listen() {
  if (sasl === "ANONYMOUS") container.sasl_server_mechanisms.enable_anonymous();
  if (sasl === "PLAIN") container.sasl_server_mechanisms.enable_plain((u, p) => u === user && p === password);
  const where = { host: "127.0.0.1", port: 0 };
  const server = websocket ? new WebSocketServer(where) : container.listen({ ...where, ...options });
  if (websocket) server.on("connection", (socket) => container.websocket_accept(socket, options));
  server.on("listening", () => report("listening", { port: server.address().port }));
}

const connection = url === undefined ? listen() : connect();

function onAttached(link) {
  let address = link.source?.address ?? link.target?.address;
  if (connection === undefined) {
    address ??= `dynamic-${link.name}`;
    link.set_source({ address, dynamic: link.source?.dynamic });
    link.set_target({ address });
    link.local.attach.snd_settle_mode = link.snd_settle_mode;
    link.local.attach.rcv_settle_mode = link.rcv_settle_mode;
  }
  addresses.set(link, address);
  (link.is_sender() ? senders : receivers).set(address, link);
  if (link.is_receiver()) link.add_credit(credits.get(address) ?? 100);
  report("attached", { address });
}

function enqueue(address, message) {
  queues.set(address, [...(queues.get(address) ?? []), message]);
  if (senders.has(address)) pump(senders.get(address));
}

// rhea lowers its credit only when it writes, and a send without credit would hold up the whole session.
const sent = new Map();
function pump(sender) {
  const queue = queues.get(addresses.get(sender)) ?? [];
  while (
    queue.length > 0 &&
    Math.max(sent.get(sender) ?? 0, sender.delivery_count) < sender.delivery_count + sender.credit
  ) {
    const message = queue.shift();
    sent.set(sender, Math.max(sent.get(sender) ?? 0, sender.delivery_count) + 1);
    subjects.set(sender.send(message), message.subject);
  }
}

const commands = {
  link({ role, address, settled = false, second = false, credit = 100 }) {
    credits.set(address, credit);
    const terminus = { [role === "sender" ? "target" : "source"]: address ?? { dynamic: true } };
    connection?.[`open_${role}`]({ ...terminus, snd_settle_mode: +settled, rcv_settle_mode: +second });
    report("ready");
  },
  send({ address, subject, text, size, replyTo, messageId }) {
    const bytes = size === undefined ? undefined : randomBytes(size);
    const body = bytes === undefined ? text : rhea.message.data_section(bytes);
    enqueue(address, { subject, body, reply_to: replyTo, message_id: messageId });
    report("queued", { sha256: bytes && sha256(bytes) });
  },
  drain({ address, credit }) {
    receivers.get(address).add_credit(credit);
    receivers.get(address).drain_credit();
  },
  close: () => connection.close(),
};

function decide(delivery, subject) {
  const changes = { delivery_failed: true, undeliverable_here: true, message_annotations: { "x-opt-reason": "busy" } };
  if (subject === "rejected") delivery.reject({ condition: "example:invalid", description: "not today" });
  else if (subject === "released") delivery.release();
  else if (subject === "modified") delivery.modified(changes);
  else delivery.accept();
}

container.on("message", ({ message, delivery, receiver }) => {
  const { subject, body, reply_to: replyTo, correlation_id: correlationId } = message;
  const bytes = body.multiple ? Buffer.concat(body.content) : body.content;
  const content = typeof body === "string" ? { text: body } : { size: bytes.length, sha256: sha256(bytes) };
  report("message", { settled: delivery.remote_settled === true, subject, correlationId, ...content });
  if (replyTo !== undefined) {
    if (!senders.has(replyTo) && !queues.has(replyTo)) commands.link({ role: "sender", address: replyTo });
    enqueue(replyTo, { correlation_id: message.message_id, body: body.toUpperCase() });
  }
  decide(delivery, subject);
  if (credits.get(addresses.get(receiver)) !== 0) receiver.add_credit(1);
});

for (const outcome of ["accepted", "rejected", "released", "modified"]) {
  container.on(outcome, ({ delivery }) => {
    const { error, delivery_failed, undeliverable_here, message_annotations } = delivery.remote_state;
    const details = {
      rejected: { condition: error?.condition, description: error?.description },
      modified: { failed: delivery_failed, undeliverable: undeliverable_here, notes: message_annotations },
    }[outcome];
    report("outcome", { subject: subjects.get(delivery), outcome, settled: delivery.remote_settled, ...details });
    delivery.update(true);
  });
}

container.on("settled", ({ receiver }) => receiver && report("settled"));
container.on("connection_open", () => report("connected"));
container.on("connection_close", () => report("closed"));
container.on("sender_open", ({ sender }) => onAttached(sender));
container.on("receiver_open", ({ receiver }) => onAttached(receiver));
container.on("sendable", ({ sender }) => pump(sender));
container.on("sender_draining", ({ sender }) => {
  pump(sender);
  sender.set_drained(true);
});
container.on("receiver_drained", () => report("drained"));
container.on("disconnected", () => report("disconnected"));
for (const event of ["sender_error", "receiver_error", "session_error", "connection_error"]) {
  container.on(event, (context) => {
    const { condition, description } = context.error ?? context[event.split("_")[0]].error;
    report("error", { condition, description });
  });
}

for await (const line of createInterface(process.stdin)) {
  const command = JSON.parse(line);
  commands[command.do](command);
}
process.exit();
