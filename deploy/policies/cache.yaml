# For resources with the label use=cache: a full server evicts keys, and never refuses a write.
apiVersion: redisop.dev/v1alpha1
kind: RedisopPolicy
metadata:
  name: cache
spec:
  objectSelector:
    matchLabels: {use: cache}
  defaults:
    redis: &defaults
      config: {maxmemory-policy: allkeys-lru}
      resources:
        limits: {memory: 1Gi}
    redisCluster: *defaults
  limits:
    maxMemory: 16Gi
  rules:
    # The names and the values of settings may be in any letter case.
    - name: caches-evict
      kinds: [Redis, RedisCluster]
      expression: >-
        object.spec.?config.orValue({}).exists(name, value,
        name.trim().lowerAscii() == 'maxmemory-policy' && string(value).lowerAscii().startsWith('allkeys-'))
      message: a cache must evict any key; use allkeys-lru or allkeys-lfu
      field: spec.config.maxmemory-policy
