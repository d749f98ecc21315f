apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisSentinel
metadata: {name: carts}
spec:
  clusterSize: 3
  kubernetesConfig: {image: "opstree/redis-sentinel:v7.2.6"}
  pdb: {enabled: true, minAvailable: 1}
  redisSentinelConfig: {redisReplicationName: carts, quorum: "2", downAfterMilliseconds: "5000"}
---
apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisReplication
metadata: {name: carts}
spec:
  clusterSize: 3
  kubernetesConfig:
    image: opstree/redis:v7.2.6
    redisSecret: {name: carts-login, key: secret}
    service: {serviceType: LoadBalancer, annotations: {example.com/internal: "true"}}
  TLS: {cert: server.pem, secret: {secretName: carts-certificate}}
  someFutureField: {on: true}
