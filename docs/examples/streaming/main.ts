// Copies a file of any size as one message, which neither side ever holds whole.
//
//     npm run compile && node build/docs/examples/streaming/main.js FROM TO
import { createReadStream, createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { connect, listen, stream } from "linkwire";

const [from, to] = process.argv.slice(2);
if (from === undefined || to === undefined) throw new Error("Name the file to read and the file to write");

await using peer = await listen({ port: 0 });
await using inbox = await peer.openReceiver("files", { streaming: true });

async function store(path: string): Promise<void> {
  // The delivery comes as soon as its headers have. The sender goes only as fast as its body is read.
  const delivery = await inbox.receive();
  console.log(`receiving ${delivery.message.subject}`);
  await pipeline(delivery.message.body, createWriteStream(path));
  await delivery.accept();
}

await using connection = await connect(peer.url);
await using files = await connection.openSender("files", { streaming: true });

await Promise.all([store(to), files.send({ subject: from, body: stream(createReadStream(from)) })]);
console.log(`stored as ${to}`);
