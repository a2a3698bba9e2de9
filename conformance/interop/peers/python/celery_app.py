"""A Celery application. `celery_app.py URL ARGS` is the command `celery ARGS`, and `celery_app.py URL` calls it."""

import sys
import time

from celery import Celery

app = Celery("celery_app", broker=sys.argv[1], backend="rpc://")


@app.task(name="add")
def add(a, b):
    return a + b


@app.task(name="divide", bind=True)
def divide(self, a, b):
    if self.request.retries == 0:
        raise self.retry(countdown=0)
    return a / b


def call():
    print("results:", *(result.get(timeout=30) for result in [add.delay(n, n) for n in range(5)]))
    print("retried:", divide.delay(6, 4).get(timeout=30))
    print("failure:", type(divide.delay(1, 0).get(timeout=30, propagate=False)).__name__)

    # The worker holds these unacknowledged, and raises its prefetch for each. Otherwise the next task would wait.
    for n in range(10):
        add.apply_async((n, n), countdown=3600)
    print("past the countdowns:", add.delay(20, 22).get(timeout=30))
    inspect = app.control.inspect(timeout=30, limit=1)
    print("scheduled:", *map(len, inspect.scheduled().values()))

    started_at = time.monotonic()
    results = [add.apply_async((n, 1), countdown=1) for n in range(6)]
    print("countdowns:", *(result.get(timeout=30) for result in results), time.monotonic() - started_at >= 1)


if sys.argv[2:]:
    app.start(sys.argv[2:])
else:
    call()
