"""The settings and the loop that the Python applications share."""

import os
import time
from collections.abc import Callable

WAY, HOST, PORT = os.environ["WAY"], os.environ["HOST"], int(os.environ["PORT"])
USERNAME, PASSWORD, PREFIX = os.environ["USERNAME"], os.environ["PASSWORD"], os.environ["PREFIX"]
MASTER_NAME = "redismaster"


def done() -> None:
    print("done", flush=True)


def repeat(step: Callable[[], object]) -> None:
    """Goes on after an exception, as a web server does after a failed request."""
    while True:
        try:
            step()
        except Exception as error:  # noqa: BLE001
            print(f"error: {error!r}", flush=True)
        time.sleep(0.5)


def submit_jobs(submit: Callable[[], object]) -> None:
    def step() -> None:
        if os.path.exists(os.environ["SWITCH"]):
            print("submitted", flush=True)
            submit()

    repeat(step)
