apiVersion: redis.redis.opstreelabs.in/v1beta1
kind: Redis
metadata: {name: sessions}
spec:
  kubernetesConfig: {image: "opstree/redis:v7.0.15", resources: {requests: {cpu: 0.01}}}
  redisConfig: {additionalRedisConfig: sessions-tuning}
  securityContext: {runAsUser: 1000, fsGroup: 1000}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sessions-tuning}
data:
  redis-additional.conf: |
    # Idle clients
    timeout 300
