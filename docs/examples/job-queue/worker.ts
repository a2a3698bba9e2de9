import { parseArgs } from "node:util";
import amqplib from "amqplib";

const text = { type: "string" } as const;
const { values: flags } = parseArgs({ options: { url: text, "die-on": text, "stop-after": text } });

const connection = await amqplib.connect(flags.url ?? "amqp://localhost");
const channel = await connection.createChannel();
await channel.prefetch(1);

await channel.consume("jobs", (job) => {
  if (job === null) return;
  const image = job.content.toString();
  if (image === flags["die-on"]) process.kill(process.pid, "SIGKILL");
  console.log(`resized ${image}${job.fields.redelivered ? ", which another worker had begun" : ""}`);
  // Until now, the job would go back to the queue if this worker went away.
  channel.ack(job);
  if (image === flags["stop-after"]) void channel.close().then(() => connection.close());
});
