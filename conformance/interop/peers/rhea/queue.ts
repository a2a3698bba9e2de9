// A queue on a rhea listener, for the conformance runner. It leaves everything that it can to the library.
import rhea from "rhea";

const container = rhea.create_container({ treat_modified_as_released: true });
container.sasl_server_mechanisms.enable_anonymous();

const waiting: Buffer[] = [];
const consumers = new Map<rhea.Sender, Map<rhea.Delivery, Buffer>>();
const draining = new Set<rhea.Sender>();
let pumping = false;

// rhea lowers a link's credit only when it writes, so each link gets one message in a turn.
function pump() {
  if (pumping) return;
  pumping = true;
  setImmediate(() => {
    pumping = false;
    for (const [sender, unsettled] of consumers) {
      if (!sender.is_open() || !sender.connection.is_open()) {
        waiting.unshift(...unsettled.values());
        consumers.delete(sender);
        pump();
      } else if (waiting.length > 0 && sender.sendable()) {
        const payload = waiting.shift()!;
        const delivery = sender.send(payload, undefined, 0);
        if (!delivery.settled) unsettled.set(delivery, payload);
        pump();
      } else if (waiting.length === 0 && draining.delete(sender)) {
        sender.set_drained(true);
        sender.connection._register();
      }
    }
  });
}

// rhea keeps no message's bytes, and would change the types in one that it encodes again.
const { decode } = rhea.message;
rhea.message.decode = (payload) => Object.assign(decode(payload), { payload });

container.on("receiver_open", ({ receiver }) => {
  if (receiver.target?.address) receiver.set_target({ address: receiver.target.address });
  else receiver.close({ condition: "amqp:not-implemented" });
});
container.on("sender_open", ({ sender }) => {
  if (!sender.source?.address) return sender.close({ condition: "amqp:not-implemented" });
  sender.set_source({ address: sender.source.address });
  sender.local.attach.snd_settle_mode = sender.snd_settle_mode;
  consumers.set(sender, new Map());
});
container.on("message", ({ message }) => message.payload && waiting.push(message.payload));
container.on("sender_draining", ({ sender }) => draining.add(sender));
for (const outcome of ["accepted", "rejected", "released"]) {
  container.on(outcome, ({ sender, delivery }) => {
    const payload = consumers.get(sender)?.get(delivery);
    consumers.get(sender)?.delete(delivery);
    if (payload && outcome === "released") waiting.unshift(payload);
  });
}
const CHANGES = [
  "message",
  "sendable",
  "sender_draining",
  "released",
  "sender_close",
  "session_close",
  "connection_close",
  "disconnected",
];
for (const event of CHANGES) container.on(event, pump);
for (const event of ["error", "protocol_error"]) container.on(event, () => {});
// Some bad input makes rhea throw from a socket's callback. The later cases should still have a target.
process.on("uncaughtException", (error) => console.error(error));

const server = container.listen({ host: "127.0.0.1", port: 0, tcp_no_delay: true });
server.on("listening", () => console.log(server.address().port));
