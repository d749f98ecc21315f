apiVersion: v1
kind: Namespace
metadata:
  name: redisop-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
