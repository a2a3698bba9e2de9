// A gateway that devices dial in to. It needs no list of them or of their addresses: a certificate says who each is.
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { listen, type IncomingReceiver, type IncomingSender, type Remote, type Sender } from "linkwire";

const [port = "5671", idleTimeoutMs = "30000"] = process.argv.slice(2);

const devices = new WeakSet<Remote>();
const commandLinks = new Map<string | undefined, Sender<string>>();

function log(event: string, device: string | undefined, details: object = {}): void {
  console.log(JSON.stringify({ event, device, ...details }));
}

/** Heartbeats end the connection of a device that falls silent, and its `closed` says why. */
async function watch(device: Remote): Promise<void> {
  if (devices.has(device)) return;
  devices.add(device);
  log("online", device.user);
  const error = await device.closed;
  log("offline", device.user, { reason: error?.message });
}

async function takeReadings(link: IncomingSender): Promise<void> {
  const readings = await link.accept({ credit: 10, maxMessageBytes: 4096 });
  await readings.consume(({ message, remote }) => {
    log("reading", remote?.user, { address: link.address, value: message.text() });
  });
}

/** Every device asks for the same address, and each gets a link of its own. */
async function offerCommands(link: IncomingReceiver): Promise<void> {
  if (link.address !== "commands") return link.refuse("devices receive only from commands");
  const { user } = link.remote;
  const commands = await link.accept<string>({ sendTimeoutMs: 10_000 });
  commandLinks.set(user, commands);
  await commands.closed;
  // The device may have dialled in again meanwhile.
  if (commandLinks.get(user) === commands) commandLinks.delete(user);
}

/** Resolves when the device itself has accepted the command. */
async function command(device: string | undefined, text: string): Promise<void> {
  const commands = commandLinks.get(device);
  if (commands === undefined) throw new Error("The device is offline");
  await commands.send({ body: text });
  log("obeyed", device, { command: text });
}

// With `ca`, every client must show a certificate that it signed, whose common name becomes `remote.user`.
await using gateway = await listen({
  port: Number(port),
  idleTimeoutMs: Number(idleTimeoutMs),
  tls: { ca: await readFile("ca.pem"), cert: await readFile("gateway.pem"), key: await readFile("gateway.key") },
});
log("listening", undefined, { url: gateway.url });

// The operator types "DEVICE COMMAND". The end of the input closes the gateway.
createInterface(process.stdin)
  .on("line", (line) => {
    const [device, ...words] = line.split(" ");
    command(device, words.join(" ")).catch((error: Error) => log("command failed", device, { reason: error.message }));
  })
  .on("close", () => void gateway.close());

for await (const link of gateway.links()) {
  void watch(link.remote);
  const served = link.role === "sender" ? takeReadings(link) : offerCommands(link);
  served.catch((error: Error) => log("link failed", link.remote.user, { reason: error.message }));
}
