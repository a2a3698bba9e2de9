// The connecting service. Each send resolves when the worker itself has accepted the job.
import { connect } from "linkwire";
import type { Job } from "./worker.js";

await using connection = await connect(process.argv[2]!);
await using jobs = await connection.openSender<Job>("jobs");

for (const image of ["harbour.jpg", "glacier.jpg", "orchard.jpg"]) {
  await jobs.send({ subject: "resize", body: { image, width: 640 } });
  console.log(`producer ${image} was accepted`);
}
