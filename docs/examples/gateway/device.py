"""Devices written with Qpid Proton: device.py URL NAME... Each reports one reading, then waits for commands."""

import sys

from proton import Message, SSLDomain
from proton.handlers import MessagingHandler
from proton.reactor import Container


class Device(MessagingHandler):
    def __init__(self, container, url, name):
        super().__init__()
        self.name = name
        tls = SSLDomain(SSLDomain.MODE_CLIENT)
        tls.set_credentials(f"{name}.pem", f"{name}.key", None)
        tls.set_trusted_ca_db("ca.pem")
        tls.set_peer_authentication(SSLDomain.VERIFY_PEER_NAME)
        connection = container.connect(
            url, ssl_domain=tls, virtual_host="localhost", allowed_mechs="EXTERNAL", handler=self
        )
        container.create_receiver(connection, "commands")
        container.create_sender(connection, f"sensors/{name}/temperature").send(Message(body=21.5))

    def on_message(self, event):
        print(self.name, "got", repr(event.message.body), flush=True)


container = Container()
for name in sys.argv[2:]:
    Device(container, sys.argv[1], name)
container.run()
