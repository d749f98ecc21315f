"""A Celery worker, and a process that gives it tasks and fetches their results."""

from multiprocessing import Process
from urllib.parse import quote

from celery import Celery
from common import (
    HOST,
    MASTER_NAME,
    PASSWORD,
    PORT,
    PREFIX,
    USERNAME,
    WAY,
    done,
    submit_jobs,
)

url = f"{'sentinel' if WAY == 'sentinel' else 'redis'}://{USERNAME}:{quote(PASSWORD, safe='')}@{HOST}:{PORT}"
options: dict[str, object] = {"global_keyprefix": f"{PREFIX}:"}
if WAY == "sentinel":
    options |= {"master_name": MASTER_NAME, "sentinel_kwargs": {"username": USERNAME, "password": PASSWORD}}
app = Celery(broker=url, backend=url, broker_transport_options=options, result_backend_transport_options=options)
if WAY == "gateway":
    app.conf.update(broker_connection_retry=False, task_publish_retry=False, result_backend_max_retries=0)


@app.task(name="job")
def job() -> None:
    pass


def call() -> None:
    job.delay().get(timeout=30)
    done()


if __name__ == "__main__":
    Process(target=submit_jobs, args=[call], daemon=True).start()
    app.worker_main(["--quiet", "worker", "--concurrency=1", "--loglevel=WARNING"])
