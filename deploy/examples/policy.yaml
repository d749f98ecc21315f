# Defaults and limits for every namespace with the label tier=production.
apiVersion: redisop.dev/v1alpha1
kind: RedisopPolicy
metadata:
  name: production
spec:
  namespaceSelector:
    matchLabels: {tier: production}
  defaults:
    redis:
      storage: {size: 10Gi}
      resources:
        limits: {memory: 1Gi}
      haproxy: {enabled: true}
    nfsExport:
      server: {squash: all}
  limits:
    minReplicas: 3
    maxMemory: 8Gi
    maxStorage: 100Gi
    allowedImages: ["redis:8.*", "valkey/valkey", "haproxy"]
    require: [auth, storage]
