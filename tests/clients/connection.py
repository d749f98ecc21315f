"""A client of redis-py for the way in."""

from typing import Any

import redis
from common import HOST, MASTER_NAME, PASSWORD, PORT, USERNAME, WAY
from redis.backoff import NoBackoff
from redis.retry import Retry


def connect() -> Any:
    login = {"username": USERNAME, "password": PASSWORD}
    if WAY == "sentinel":
        return redis.Sentinel([(HOST, PORT)], sentinel_kwargs=login, **login).master_for(MASTER_NAME)
    if WAY == "gateway":
        return redis.Redis(host=HOST, port=PORT, retry=Retry(NoBackoff(), 0), **login)
    return (redis.RedisCluster if WAY == "cluster" else redis.Redis)(host=HOST, port=PORT, **login)
