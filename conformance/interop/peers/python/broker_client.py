"""Uses a broker's queues, topics, selectors and subscriptions with Proton, and prints what it receives."""
import sys

from proton import Message, int32, symbol
from proton.reactor import Container, DurableSubscription, LinkOption, Selector
from proton.utils import BlockingConnection

address, user, password = sys.argv[1:]


class Topic(LinkOption):
    def apply(self, link):
        (link.target if link.is_sender else link.source).capabilities.put_object(symbol("topic"))


def connect():
    container = Container()
    container.container_id = "proton"
    return BlockingConnection(address, container=container, user=user, password=password, timeout=30)


def send(connection, address, options=None):
    sender = connection.create_sender(address, options=options)
    for n in range(1, 5):
        sender.send(Message(body=str(n), properties={"n": int32(n)}, durable=True))
    sender.close()


def report(step, receiver, count):
    bodies = []
    for _ in range(count):
        bodies.append(receiver.receive().body)
        receiver.accept()
    print(f"{step}:", *bodies)
    receiver.close()


def subscribe(connection):
    options = [Topic(), DurableSubscription(), Selector("n > 2")]
    return connection.create_receiver("orders", name="audit", options=options)


connection = connect()
send(connection, "jobs")
report("selector", connection.create_receiver("jobs", name="some", options=Selector("n > 2")), 2)
report("queue", connection.create_receiver("jobs", name="rest"), 2)

everything = connection.create_receiver("news", name="everything", options=Topic())
chosen = connection.create_receiver("news", name="chosen", options=[Topic(), Selector("n > 2")])
send(connection, "news", Topic())
report("topic", everything, 4)
report("topic with selector", chosen, 2)

subscription = subscribe(connection)
subscription.link.detach()
connection.wait(lambda: connection.conn.transport.pending() == 0)
connection.conn.close()
connection.wait(lambda: connection.conn.state & connection.conn.REMOTE_CLOSED)

connection = connect()
send(connection, "orders", Topic())
report("subscription", subscribe(connection), 2)
connection.close()
