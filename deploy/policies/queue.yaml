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
    # Without the setting, a server evicts nothing. Its name and its value may be in any letter case.
    - name: queues-never-evict
      kinds: [Redis, RedisCluster]
      expression: >-
        object.spec.?config.orValue({}).all(name, value,
        name.trim().lowerAscii() != 'maxmemory-policy' || string(value).lowerAscii() == 'noeviction')
      message: a queue must not evict; remove this setting
      field: spec.config.maxmemory-policy
