"""A queue on a Proton listener, for the conformance runner. It leaves everything that it can to the library."""

from collections import deque

from proton import Delivery, Endpoint, Link, Terminus
from proton.handlers import EndpointStateHandler
from proton.reactor import Container


class Queue:
    def __init__(self):
        self.handlers = [EndpointStateHandler(False, self)]
        self.waiting = deque()
        self.consumers = {}

    def on_reactor_init(self, event):
        print(event.container.listen("127.0.0.1:0")._selectable.getsockname()[1])

    def on_link_opening(self, event):
        link = event.link
        asked, ours = (link.remote_source, link.source) if link.is_sender else (link.remote_target, link.target)
        if not asked.address:
            ours.type = Terminus.UNSPECIFIED
            return
        ours.address = asked.address
        if link.is_sender:
            link.snd_settle_mode = link.remote_snd_settle_mode
            self.consumers[link] = {}
        else:
            # Not FlowController, which stops giving any link credit once one sender has advanced its count.
            link.flow(1000)

    def on_link_local_open(self, event):
        link = event.link
        if (link.source if link.is_sender else link.target).type == Terminus.UNSPECIFIED:
            link.close()

    def on_delivery(self, event):
        delivery, link = event.delivery, event.link
        if link.is_sender:
            if delivery.settled or delivery.remote_state in (Delivery.ACCEPTED, Delivery.REJECTED, Delivery.RELEASED):
                payload = self.consumers.get(link, {}).pop(delivery.tag, None)
                if payload and delivery.remote_state not in (Delivery.ACCEPTED, Delivery.REJECTED):
                    self.waiting.appendleft(payload)
                delivery.settle()
        elif delivery.aborted:
            delivery.settle()
        elif delivery.readable and not delivery.partial:
            # Proton's Message would not keep the bytes.
            self.waiting.append(link.recv(delivery.pending))
            link.advance()
            delivery.update(Delivery.ACCEPTED)
            delivery.settle()
        self.pump()

    def on_link_remote_detach(self, event):
        event.link.detach()
        self.forget(lambda link: link == event.link)

    def on_link_remote_close(self, event):
        self.forget(lambda link: link == event.link)

    def on_session_remote_close(self, event):
        self.forget(lambda link: link.session == event.session)

    def on_connection_remote_close(self, event):
        self.forget(lambda link: link.connection == event.connection)

    on_transport_closed = on_connection_remote_close

    def on_link_flow(self, event):
        self.pump()

    def forget(self, is_gone):
        for link in list(filter(is_gone, self.consumers)):
            self.waiting.extendleft(reversed(self.consumers.pop(link).values()))
        self.pump()

    def pump(self):
        for link, unsettled in self.consumers.items():
            while self.waiting and link.credit > 0 and link.state & Endpoint.LOCAL_ACTIVE:
                payload = self.waiting.popleft()
                delivery = link.delivery(link.delivery_tag())
                link.stream(payload)
                link.advance()
                if link.snd_settle_mode == Link.SND_SETTLED:
                    delivery.settle()
                else:
                    unsettled[delivery.tag] = payload
            if link.drain_mode and not self.waiting:
                link.drained()


Container(Queue()).run()
