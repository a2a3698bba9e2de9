// rhea, for `linkwire conformance --listen`. docs/conformance.md has the contract.
import { createRequire } from "node:module";
import { join } from "node:path";
import process from "node:process";
import { URL } from "node:url";

// The copy to test is the one installed where the command is run.
const require = createRequire(join(process.cwd(), "index.js"));
const rhea = require("rhea");

const UNSUPPORTED = 3;
const [address, task] = process.argv.slice(2);
// rhea has no transactions, and leaves checking a filter to its application.
if (task === "transact" || task === "filter") process.exit(UNSUPPORTED);

const { protocol, hostname: host, port, username, password } = new URL(address);
const connection = rhea.connect({
  host,
  port,
  transport: protocol === "amqps:" ? "tls" : "tcp",
  tcp_no_delay: true,
  reconnect: task === "exactly-once" && 10,
  ...(username && { username: decodeURIComponent(username), password: decodeURIComponent(password) }),
  ...(protocol.startsWith("ws") && { connection_details: rhea.websocket_connect(require("ws"))(address, ["amqp"]) }),
});

const modes = { "at-most-once": { snd_settle_mode: 1 }, "exactly-once": { rcv_settle_mode: 1 } }[task];
const receiver = connection.open_receiver({ source: task === "dynamic" ? { dynamic: true } : "in", ...modes });
const sender = connection.open_sender({ target: "out", ...modes });
const waiting = [];

function pump() {
  while (waiting.length > 0 && sender.is_open() && sender.sendable()) sender.send({ body: waiting.shift() });
}

receiver.on("message", ({ message }) => {
  waiting.push(message.body);
  pump();
});
sender.on("sendable", pump);
sender.on("sender_draining", () => sender.set_drained(waiting.length === 0));
sender.on("settled", () => {
  if (task === "close") for (const endpoint of [receiver, sender, connection]) endpoint.close();
});
for (const event of ["error", "protocol_error"]) rhea.on(event, (error) => process.stderr.write(`${error.message}\n`));
