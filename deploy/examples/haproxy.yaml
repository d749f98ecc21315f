# Clients that know no Sentinel connect to cache-haproxy:6379, with the password from the Secret cache-auth.
apiVersion: redisop.dev/v1alpha1
kind: Redis
metadata:
  name: cache
spec:
  haproxy:
    enabled: true
