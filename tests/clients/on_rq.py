"""An RQ worker, and a process that gives it jobs. The application ends when the worker does."""

from multiprocessing import Process

from common import PREFIX, done, submit_jobs
from connection import connect
from rq import Queue, Worker


def produce() -> None:
    queue = Queue(PREFIX, connection=connect())
    submit_jobs(lambda: queue.enqueue(done))


if __name__ == "__main__":
    Process(target=produce, daemon=True).start()
    Worker([PREFIX], connection=connect()).work(logging_level="WARNING")
