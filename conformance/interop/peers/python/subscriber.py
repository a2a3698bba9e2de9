"""Subscribes twice to the topic "news", once with a selector, publishes to it, and prints what each link got."""

import sys

from proton import Message, symbol
from proton.reactor import LinkOption, Selector
from proton.utils import BlockingConnection


class Topic(LinkOption):
    def apply(self, link):
        (link.source if link.is_receiver else link.target).capabilities.put_object(symbol("topic"))


connection = BlockingConnection(sys.argv[1], timeout=10)
everything = connection.create_receiver("news", name="all", options=Topic())
large = connection.create_receiver("news", name="large", options=[Topic(), Selector("n > 1")])
sender = connection.create_sender("news", options=Topic())
for n in range(4):
    sender.send(Message(body=n, properties={"n": n}))
for receiver, count in (everything, 4), (large, 2):
    print([int(receiver.receive().body) for _ in range(count)])
connection.close()
