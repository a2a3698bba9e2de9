"""Qpid Proton, for `linkwire conformance --listen`. docs/conformance.md has the contract."""

import sys

from proton import Link, Message
from proton.handlers import MessagingHandler, TransactionHandler
from proton.reactor import AtMostOnce, Container, LinkOption

UNSUPPORTED = 3
url, task = sys.argv[1:3]


class SettleSecond(LinkOption):
    def apply(self, link):
        link.rcv_settle_mode = Link.RCV_SECOND


class Relay(MessagingHandler, TransactionHandler):
    def __init__(self):
        super().__init__(auto_accept=False)
        self.waiting = []

    def on_start(self, event):
        self.container = event.container
        self.connection = self.container.connect(url, reconnect=None if task == "exactly-once" else False)
        options = {"at-most-once": AtMostOnce(), "exactly-once": SettleSecond()}.get(task)
        source = None if task == "dynamic" else "in"
        self.receiver = self.container.create_receiver(self.connection, source, dynamic=not source, options=options)
        self.sender = self.container.create_sender(self.connection, "out", options=options)

    def on_message(self, event):
        copy = Message(body=event.message.body, inferred=event.message.inferred)
        if task == "transact":
            self.waiting.append((copy, event.delivery))
            self.container.declare_transaction(self.connection, handler=self)
            return
        self.sender.send(copy)
        event.delivery.update(event.delivery.ACCEPTED)
        if task != "exactly-once":
            event.delivery.settle()

    def on_transaction_declared(self, event):
        copy, delivery = self.waiting.pop(0)
        event.transaction.send(self.sender, copy)
        event.transaction.accept(delivery)
        event.transaction.commit()

    def on_link_flow(self, event):
        if event.link.is_sender and event.link.drain_mode:
            event.link.drained()

    def on_settled(self, event):
        if task == "exactly-once":
            event.delivery.settle()
        elif task == "close" and event.link.is_sender:
            for endpoint in (self.receiver, self.sender, self.connection):
                endpoint.close()

    def on_accepted(self, event):
        if task == "exactly-once":
            event.delivery.settle()

    def on_link_remote_detach(self, event):
        event.link.detach()

    # By default, each of these closes the whole connection.
    def on_link_error(self, event):
        print(event.link.remote_condition, file=sys.stderr)

    def on_session_error(self, event):
        print(event.session.remote_condition, file=sys.stderr)


if url.startswith("ws"):
    sys.exit("Proton has no WebSocket.")
# Proton leaves checking a filter to its application.
if task == "filter":
    sys.exit(UNSUPPORTED)
Container(Relay()).run()
