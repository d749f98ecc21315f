# For resources with the label use=queue: a job is never evicted, and survives a restart.
apiVersion: redisop.dev/v1alpha1
kind: RedisopPolicy
metadata:
  name: queue
spec:
  objectSelector:
    matchLabels: {use: queue}
  defaults:
    redis: &defaults
      storage: {size: 5Gi}
    redisCluster: *defaults
  limits:
    minReplicas: 2
    require: [storage]
  rules:
    # Without the setting, a server evicts nothing. Its name and value may be in any letter case, and the value may be a list.
    - name: queues-never-evict
      kinds: [Redis, RedisCluster]
      expression: >-
        object.spec.?config.orValue({}).all(name, value,
        name.trim().lowerAscii() != 'maxmemory-policy' ||
        [value].flatten().all(each, string(each).lowerAscii() == 'noeviction'))
      message: a queue must not evict; remove this setting
      field: spec.config.maxmemory-policy
    # With storage, the append-only file is on unless this setting turns it off. YAML reads an unquoted yes as true.
    - name: queues-log-every-write
      kinds: [Redis, RedisCluster]
      expression: >-
        object.spec.?config.orValue({}).all(name, value,
        name.trim().lowerAscii() != 'appendonly' ||
        [value].flatten().all(each, string(each).lowerAscii() in ['yes', 'true']))
      message: a queue needs the append-only file; remove this setting
      field: spec.config.appendonly
