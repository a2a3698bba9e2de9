"""Moves messages in Proton's transactions, and prints what the queues hold after each step."""
import sys

from proton import Message
from proton.handlers import TransactionHandler
from proton.utils import BlockingConnection

address, user, password = sys.argv[1:]
connection = BlockingConnection(address, user=user, password=password, timeout=30)


class Transaction(TransactionHandler):
    def __init__(self):
        self.state = "declaring"
        self.inner = connection.container.declare_transaction(connection.conn, handler=self)
        self.reach("open")

    def reach(self, state):
        connection.wait(lambda: self.state == state)

    def on_transaction_declared(self, event):
        self.state = "open"

    def on_transaction_committed(self, event):
        self.state = "committed"

    def on_transaction_aborted(self, event):
        self.state = "rolled back"

    def on_transaction_commit_failed(self, event):
        self.state = event.delivery.remote.condition.name

    def send(self, address, body):
        connection.wait(lambda: senders[address].credit > 0)
        self.inner.send(senders[address].link, Message(body=body, durable=True))

    def end(self, commit):
        self.inner.commit() if commit else self.inner.abort()
        connection.wait(lambda: self.state != "open")
        return self.state


def drain(address):
    receiver = connection.create_receiver(address, credit=None, name=f"drain-{address}")
    receiver.link.drain(100)
    connection.wait(lambda: receiver.link.credit == 0)
    bodies = [receiver.fetcher.pop().body for _ in range(receiver.fetcher.has_message)]
    for _ in bodies:
        receiver.accept()
    receiver.close()
    return " ".join(bodies)


def report(step):
    print(f"{step}: left [{drain('left')}] right [{drain('right')}]")


senders = {name: connection.create_sender(name) for name in ["source", "left", "right", "small"]}
for body in "12":
    senders["source"].send(Message(body=body, durable=True))

for commit in [False, True]:
    source = connection.create_receiver("source")
    transaction = Transaction()
    for _ in range(2):
        body = source.receive().body
        transaction.inner.accept(source.fetcher.unsettled.popleft())
        transaction.send("left", body)
        transaction.send("right", body)
    report("open")
    report(transaction.end(commit))
    source.close()
print(f"source [{drain('source')}]")

transaction = Transaction()
for name in ["left", "small", "small"]:
    transaction.send(name, "3")
report(transaction.end(True))
connection.close()
