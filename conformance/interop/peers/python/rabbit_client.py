"""pika takes the steps of rabbit-clients.test.ts."""

import sys

import pika

connection = pika.BlockingConnection(pika.URLParameters(sys.argv[1]))
channel = connection.channel()
channel.confirm_delivery()


def wait_for(arrivals):
    while not arrivals:
        connection.process_data_events(None)
    return arrivals.pop(0)


def consume(queue, **options):
    arrivals = []
    channel.basic_consume(queue, lambda _, *message: arrivals.append(message), **options)
    return lambda: wait_for(arrivals)


def count(queue):
    return channel.queue_declare(queue, passive=True).method.message_count


_, properties, body = channel.basic_get("inbox", auto_ack=True)
print("from 1.0:", body.decode(), properties.correlation_id, properties.headers["n"])
channel.basic_publish("", "outbox", body * 50_000, properties)

channel.exchange_declare("events", "topic")
dead = channel.queue_declare("", exclusive=True).method.queue
channel.queue_declare("work", durable=True, arguments={"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
channel.queue_bind("work", "events", "eu.*")
for n, key in enumerate(["eu.a", "us.a", "eu.b"], 1):
    try:
        channel.basic_publish("events", key, str(n), pika.BasicProperties(delivery_mode=2), mandatory=True)
    except pika.exceptions.UnroutableError as error:
        print("returned:", error.messages[0].body.decode(), error.messages[0].method.reply_code)

channel.basic_qos(prefetch_count=1)
work = consume("work")
method, _, body = work()
print(f"prefetch: {body.decode()}, {count('work')} waiting")
channel.basic_nack(method.delivery_tag)
method, _, body = work()
print("requeued:", body.decode(), str(method.redelivered).lower())
channel.basic_ack(method.delivery_tag)
channel.basic_reject(work()[0].delivery_tag, requeue=False)
_, properties, body = consume(dead, auto_ack=True)()
death = properties.headers["x-death"][0]
print("dead letter:", body.decode(), death["reason"], int(death["count"]))

replies = consume("amq.rabbitmq.reply-to", auto_ack=True)
channel.basic_publish("", "work", "ping", pika.BasicProperties(reply_to="amq.rabbitmq.reply-to"))
method, properties, _ = work()
channel.basic_publish("", properties.reply_to, "pong")
channel.basic_ack(method.delivery_tag)
print("reply:", replies()[2].decode())

cancellations = []
channel.add_on_cancel_callback(cancellations.append)
channel.queue_delete("work")
wait_for(cancellations)
print("cancelled")

try:
    count("work")
except pika.exceptions.ChannelClosedByBroker as error:
    print("error:", error.reply_code)

channel = connection.channel()
for queue in "ledger", "audit":
    channel.queue_declare(queue, durable=True)
channel.tx_select()
channel.basic_publish("", "ledger", "undone")
channel.tx_rollback()
channel.basic_publish("", "ledger", "done")
channel.tx_commit()
print("committed:", channel.basic_get("ledger")[2].decode())

# That message is still unacknowledged. It moves to the other queue entirely, or not at all.
for end in channel.tx_rollback, channel.tx_commit:
    channel.basic_recover(requeue=True)
    channel.tx_commit()
    method, _, body = channel.basic_get("ledger")
    channel.basic_publish("", "audit", body)
    channel.basic_ack(method.delivery_tag)
    end()
    print(f"{end.__name__}: {count('audit')} moved")
channel.close()
channel = connection.channel()
print("left:", count("ledger"))
connection.close()
