import { connect } from "amqplib";
import { CREDIT, type Relay, backlogOf, check, createBody, idOf, propertiesOf, queueArgumentsOf } from "./job.js";

/** With publisher confirms, and an acknowledgement for each message. */
export const relay: Relay = async (workload, { url, queue }, meter) => {
  const { bodyBytes, inFlight, durable } = workload;
  const backlog = backlogOf(workload);
  const body = createBody(bodyBytes);
  const [from, to] = [await connect(url, { noDelay: true }), await connect(url, { noDelay: true })];
  const [publisher, consumer] = [await from.createConfirmChannel(), await to.createChannel()];
  let [sent, confirmed, received] = [0, 0, 0];
  const onConfirm = (error: unknown): void => {
    if (error) throw new Error("A message was not confirmed.", { cause: error });
    confirmed++;
    fill();
  };
  const fill = (): void => {
    for (; sent - confirmed < inFlight && sent - received < backlog; sent++) {
      const options = { persistent: durable, messageId: idOf(sent), headers: propertiesOf(sent) };
      publisher.sendToQueue(queue, body, options, onConfirm);
    }
  };
  await consumer.assertQueue(queue, { durable: true, arguments: queueArgumentsOf(workload) });
  await consumer.prefetch(CREDIT);
  await consumer.consume(queue, (message) => {
    const { properties, content } = message!;
    check(received++, body, properties.messageId, properties.headers, content);
    consumer.ack(message!);
    meter.count();
    fill();
  });
  fill();
};
