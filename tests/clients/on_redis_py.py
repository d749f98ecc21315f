"""A script pushes a job, a blocked client pops and publishes it, and a subscriber gets it."""

from threading import Thread

from common import PREFIX, done, repeat, submit_jobs
from connection import connect

client = connect()
push = client.register_script("return redis.call('LPUSH', KEYS[1], 'job')")
jobs, results = f"{PREFIX}:jobs", f"{PREFIX}:results"


def work() -> None:
    # redis-py's default read timeout would end a longer wait.
    while True:
        if client.blpop([jobs], 2):
            client.publish(results, "job")


def listen() -> None:
    with client.pubsub(ignore_subscribe_messages=True) as subscriber:
        subscriber.subscribe(results)
        for _ in subscriber.listen():
            done()


for step in (work, listen):
    Thread(target=repeat, args=[step], daemon=True).start()
submit_jobs(lambda: push(keys=[jobs]))
