"""A client of redis-py for the way in."""

from typing import Any

import redis
from common import HOST, MASTER_NAME, PASSWORD, PORT, USERNAME, WAY


def connect() -> Any:
    login = {"username": USERNAME, "password": PASSWORD}
    if WAY == "sentinel":
        return redis.Sentinel([(HOST, PORT)], sentinel_kwargs=login, **login).master_for(MASTER_NAME)
    return (redis.RedisCluster if WAY == "cluster" else redis.Redis)(host=HOST, port=PORT, **login)
