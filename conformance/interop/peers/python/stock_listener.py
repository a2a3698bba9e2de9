"""A listener as Proton's tutorial would write it, which leaves everything to MessagingHandler."""

from control import report
from proton.handlers import MessagingHandler
from proton.reactor import Container


class Listener(MessagingHandler):
    def on_start(self, event):
        report("listening", port=event.container.listen("127.0.0.1:0")._selectable.getsockname()[1])

    def on_message(self, event):
        report("message", subject=event.message.subject)


Container(Listener()).run()
