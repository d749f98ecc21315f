# Clients connect to cache-gateway:6379, and keep their connections through failovers, restarts and upgrades.
apiVersion: redisop.dev/v1alpha1
kind: Redis
metadata:
  name: cache
spec:
  gateway:
    enabled: true
