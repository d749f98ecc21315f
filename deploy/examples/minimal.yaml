# Three data pods, three Sentinels and a generated password. The data is in memory only.
apiVersion: redisop.dev/v1alpha1
kind: Redis
metadata:
  name: minimal
spec: {}
