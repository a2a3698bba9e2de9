"""What the Proton peers share: commands come as lines of JSON on standard input, and events leave the same way."""

import json
import os
import sys
import threading

from proton.reactor import ApplicationEvent, EventInjector


def report(event, **fields):
    print(json.dumps({"event": event, **fields}))


def take_commands(container):
    """Calls the handler's on_command for each line, and ends the process with its input."""
    injector = EventInjector()
    container.selectable(injector)

    def read():
        for line in sys.stdin:
            injector.trigger(ApplicationEvent("command", subject=json.loads(line)))
        os._exit(0)

    threading.Thread(target=read, daemon=True).start()
