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
    # A setting's name and value may be in any letter case, and the value may be a list.
    - name: caches-evict
      kinds: [Redis, RedisCluster]
      expression: >-
        object.spec.?config.orValue({}).exists(name, value,
        name.trim().lowerAscii() == 'maxmemory-policy' &&
        [value].flatten().all(each, string(each).lowerAscii().startsWith('allkeys-')))
      message: a cache must evict any key; use allkeys-lru or allkeys-lfu
      field: spec.config.maxmemory-policy
    # Without the setting, maxmemory follows the container's memory limit.
    - name: caches-have-a-limit
      kinds: [Redis, RedisCluster]
      expression: >-
        object.spec.?config.orValue({}).all(name, value,
        name.trim().lowerAscii() != 'maxmemory' || [value].flatten().all(each, string(each).matches('[1-9]')))
      message: with 0, a server never evicts; remove this setting
      field: spec.config.maxmemory
