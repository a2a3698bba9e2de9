// The listening service. It takes jobs straight from whoever connects, and stops after three.
import { listen } from "linkwire";

export interface Job {
  readonly image: string;
  readonly width: number;
}

await using peer = await listen({ port: 0 });
await using jobs = await peer.openReceiver<Job>("jobs");
console.log(`worker   listening on ${peer.url}`);

let done = 0;
for await (const delivery of jobs) {
  const { image, width } = delivery.message.body;
  console.log(`worker   resizing ${image} to ${width} px`);
  await delivery.accept();
  if (++done === 3) break;
}
