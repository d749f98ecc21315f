# What `kubectl redisop failover cache --to cache-redis-2` creates. Use it with `kubectl create -f`.
apiVersion: redisop.dev/v1alpha1
kind: RedisopOperation
metadata:
  generateName: cache-failover-
spec:
  target: {kind: Redis, name: cache}
  failover: {to: cache-redis-2}
