# Valkey on claims, with five Sentinels, of which drains may take two at a time.
apiVersion: redisop.dev/v1alpha1
kind: Redis
metadata:
  name: orders
spec:
  image: valkey/valkey:9.1
  storage:
    size: 10Gi
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  config:
    maxmemory-policy: noeviction
    notify-keyspace-events: Ex
  podTemplate:
    metadata:
      labels: {team: shop}
  sentinel:
    replicas: 5
    pdb: {maxUnavailable: 2}
  haproxy:
    enabled: true
    timeouts: {tunnel: 1h} # closes connections that are idle for this long
