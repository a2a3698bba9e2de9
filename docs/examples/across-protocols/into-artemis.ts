// amqplib publishes into Artemis, which does not speak its protocol. The broker in between forwards.
import amqplib from "amqplib";
import { connect } from "linkwire";
import { createBroker } from "linkwire/broker";

const artemisUrl = process.argv[2] ?? "amqp://localhost:61616";

// With `linkwire broker`, the same keys go in its configuration file.
await using broker = await createBroker({
  port: 0,
  queues: [{ name: "parcels" }],
  forwards: [{ queue: "parcels", to: { queue: "parcels" }, url: artemisUrl }],
});

// The RabbitMQ application, with nothing changed but its URL.
const publisher = await amqplib.connect(broker.url);
const channel = await publisher.createConfirmChannel();
for (const city of ["Oslo", "Lima", "Pune"]) {
  channel.sendToQueue("parcels", Buffer.from(`a parcel for ${city}`), { persistent: true, headers: { city } });
}
await channel.waitForConfirms();
await publisher.close();

// Any client of Artemis. Headers have become properties, which its selectors can read.
await using artemis = await connect(artemisUrl);
const parcels = await artemis.openReceiver({ queue: "parcels" }, { selector: "city IS NOT NULL" });
for (const parcel of await parcels.receiveBatch({ max: 3 })) {
  console.log(`Artemis has ${parcel.message.text()}`);
  await parcel.accept();
}
