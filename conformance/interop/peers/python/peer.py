"""Qpid Proton under remote control. direct/pair.ts describes the settings, the commands and the events."""

import hashlib
import json
import os
import sys
from collections import defaultdict, deque

import samples
from control import report, take_commands
from proton import Condition, Delivery, Endpoint, Handler, Link, Message, SSLDomain, symbol
from proton.reactor import Container

OUTCOMES = {
    "accepted": Delivery.ACCEPTED,
    "rejected": Delivery.REJECTED,
    "released": Delivery.RELEASED,
    "modified": Delivery.MODIFIED,
}


def address_of(link):
    return link.source.address or link.target.address or link.remote_source.address


class Peer(Handler):
    def __init__(self, settings):
        self.settings = settings
        self.credit = {}
        self.senders = {}
        self.receivers = {}
        self.queues = defaultdict(deque)
        self.subjects = {}
        self.incoming = bytearray()
        self.draining = None
        self.session = None

    def on_reactor_init(self, event):
        container = event.container
        take_commands(container)
        if "url" in self.settings:
            self.connect(container)
        else:
            acceptor = container.listen("127.0.0.1:0")
            if "tls" in self.settings:
                domain = SSLDomain(SSLDomain.MODE_SERVER)
                domain.set_credentials(self.settings["tls"]["cert"], self.settings["tls"]["key"], None)
                acceptor.set_ssl_domain(domain)
            report("listening", port=acceptor._selectable.getsockname()[1])

    def connect(self, container):
        sasl = self.settings.get("sasl")
        login = {key: self.settings[key] for key in ("user", "password") if key in self.settings}
        connection = container.connect(
            self.settings["url"], reconnect=False, sasl_enabled=bool(sasl), allowed_mechs=sasl, **login
        )
        self.session = connection.session()
        self.session.open()

    def on_connection_bound(self, event):
        transport = event.transport
        if "maxFrameBytes" in self.settings:
            transport.max_frame_size = self.settings["maxFrameBytes"]
        transport.idle_timeout = self.settings.get("idleTimeoutMs", 0) / 1000
        if "url" not in self.settings and self.settings.get("sasl"):
            transport.require_auth(self.settings["sasl"] != "ANONYMOUS")
            transport.sasl().allow_insecure_mechs = True
            transport.sasl().allowed_mechs(self.settings["sasl"])

    def on_connection_remote_open(self, event):
        event.connection.open()
        mechanism = event.transport.sasl().mech if self.settings.get("sasl") else None
        report("connected", mechanism=mechanism, user=event.transport.user, encrypted=event.transport.encrypted)

    def on_session_remote_open(self, event):
        event.session.open()

    def on_link_remote_open(self, event):
        link = event.link
        if link.state & Endpoint.LOCAL_UNINIT:
            link.source.copy(link.remote_source)
            link.target.copy(link.remote_target)
            if link.source.dynamic:
                link.source.address = f"dynamic-{link.name}"
            link.snd_settle_mode = link.remote_snd_settle_mode
            link.rcv_settle_mode = link.remote_rcv_settle_mode
            link.open()
        address = address_of(link)
        (self.senders if link.is_sender else self.receivers)[address] = link
        if link.is_receiver:
            link.flow(self.credit.get(address, 100))
        report("attached", address=address)

    def on_link_remote_close(self, event):
        self.answer_close(event.link)

    def on_session_remote_close(self, event):
        self.answer_close(event.session)

    def on_connection_remote_close(self, event):
        self.answer_close(event.connection)
        report("closed")

    def answer_close(self, endpoint):
        if endpoint.remote_condition:
            report("error", condition=endpoint.remote_condition.name, description=endpoint.remote_condition.description)
        endpoint.close()

    def on_transport_error(self, event):
        report("error", condition=event.transport.condition.name, description=event.transport.condition.description)

    def on_command(self, event):
        getattr(self, event.subject.pop("do"))(**event.subject)

    def link(self, role, address, settled=False, second=False, credit=100):
        self.credit[address] = credit
        if self.session is None:
            return report("ready")
        link = getattr(self.session, role)(f"{role}-{address}")
        terminus = link.target if role == "sender" else link.source
        terminus.address = address
        terminus.dynamic = address is None
        link.snd_settle_mode = Link.SND_SETTLED if settled else Link.SND_UNSETTLED
        link.rcv_settle_mode = Link.RCV_SECOND if second else Link.RCV_FIRST
        link.open()
        report("ready")

    def send(self, address, subject=None, text=None, size=None, replyTo=None, messageId=None):
        body = text if size is None else os.urandom(size)
        self.enqueue(address, Message(subject=subject, body=body, inferred=True, reply_to=replyTo, id=messageId))
        report("queued", sha256=None if size is None else hashlib.sha256(body).hexdigest())

    def samples(self, address):
        messages = list(samples.messages())
        report("samples", sections=[samples.describe(bytes(message.encode())) for message in messages])
        for message in messages:
            self.enqueue(address, message)

    def drain(self, address, credit):
        self.draining = self.receivers[address]
        self.draining.drain(credit)

    def close(self):
        self.session.connection.close()

    def enqueue(self, address, message):
        self.queues[address].append(message)
        if address in self.senders:
            self.pump(self.senders[address])

    def pump(self, sender):
        queue = self.queues[address_of(sender)]
        while queue and sender.credit > 0:
            message = queue.popleft()
            self.subjects[sender.name, sender.send(message).tag] = message.subject
        if sender.drain_mode:
            sender.drained()

    def on_link_flow(self, event):
        if event.link.is_sender:
            self.pump(event.link)
        self.check_drain()

    def check_drain(self):
        if self.draining is not None and self.draining.credit == 0 and self.draining.queued == 0:
            report("drained")
            self.draining = None

    def on_delivery(self, event):
        delivery = event.delivery
        if event.link.is_sender:
            self.on_outcome(delivery)
        elif delivery.readable:
            self.incoming += event.link.recv(delivery.pending) or b""
            if not delivery.partial:
                payload, self.incoming = bytes(self.incoming), bytearray()
                event.link.advance()
                self.on_payload(delivery, payload)
        elif delivery.settled:
            report("settled")
            delivery.settle()

    def on_outcome(self, delivery):
        name = next(name for name, state in OUTCOMES.items() if state == delivery.remote_state)
        remote, details = delivery.remote, {}
        if name == "rejected":
            details = {"condition": remote.condition.name, "description": remote.condition.description}
        if name == "modified":
            details = {"failed": remote.failed, "undeliverable": remote.undeliverable, "notes": remote.annotations}
        subject = self.subjects.pop((delivery.link.name, delivery.tag))
        report("outcome", subject=subject, outcome=name, settled=delivery.settled, **details)
        delivery.settle()

    def on_payload(self, delivery, payload):
        link, message = delivery.link, Message()
        message.decode(payload)
        address = address_of(link)
        if address == "samples-back":
            report("sample", sections=samples.describe(payload))
        elif address == "sections":
            report("message", **digest(samples.data_sections(payload)))
        else:
            content = {"text": message.body} if isinstance(message.body, str) else digest(message.body)
            ids = {"subject": message.subject, "correlationId": message.correlation_id}
            report("message", settled=delivery.settled, **ids, **content)
        if message.reply_to:
            if message.reply_to not in self.senders and message.reply_to not in self.queues:
                self.link("sender", message.reply_to)
            self.enqueue(message.reply_to, Message(correlation_id=message.id, body=message.body.upper()))
        self.decide(delivery, message.subject)
        if self.credit.get(address, 100) > 0:
            link.flow(1)
        self.check_drain()

    def decide(self, delivery, subject):
        if subject == "rejected":
            delivery.local.condition = Condition("example:invalid", "not today")
        if subject == "modified":
            delivery.local.failed = delivery.local.undeliverable = True
            delivery.local.annotations = {symbol("x-opt-reason"): "busy"}
        delivery.update(OUTCOMES.get(subject, Delivery.ACCEPTED))
        if delivery.settled or delivery.link.rcv_settle_mode == Link.RCV_FIRST:
            delivery.settle()


def digest(body):
    return {"size": len(body), "sha256": hashlib.sha256(body).hexdigest()}


Container(Peer(json.loads(sys.argv[1]))).run()
