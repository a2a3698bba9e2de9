import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import t from "tap";
import { readDirectly } from "./direct-reads.js";

async function connectPair(t) {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const writer = connect(server.address().port, "127.0.0.1");
  const [reader] = await once(server, "connection");
  server.close();
  t.teardown(() => [writer, reader].forEach((socket) => socket.destroy()));
  const [chunks, streamed] = [[], []];
  reader.on("data", (chunk) => [chunks, streamed].forEach((list) => list.push(chunk)));
  readDirectly(reader, (bytes) => chunks.push(bytes));
  return { writer, reader, chunks, streamed };
}

t.test("reads bypass the stream in this version of Node, and later reads do not write over them", async (t) => {
  const pairs = [await connectPair(t), await connectPair(t)];
  const sent = pairs.map(() => randomBytes(500_000));
  pairs.forEach(({ writer }, index) => writer.end(sent[index]));
  await Promise.all(pairs.map(({ reader }) => once(reader, "end")));
  for (const [index, { chunks, streamed }] of pairs.entries()) {
    t.ok(Buffer.concat(chunks).equals(sent[index]));
    t.equal(streamed.length, 0);
  }
});

t.test("what comes during a pause waits in the stream, and nothing overtakes it", async (t) => {
  const { writer, reader, chunks, streamed } = await connectPair(t);
  const sent = randomBytes(500_000);
  reader.pause().read(0);
  writer.end(sent);
  while (reader.readableLength === 0) await new Promise(setImmediate);
  t.equal(chunks.length, 0);
  await once(reader.resume(), "end");
  t.ok(Buffer.concat(chunks).equals(sent));
  t.ok(streamed.length > 0 && streamed.length < chunks.length);
});
