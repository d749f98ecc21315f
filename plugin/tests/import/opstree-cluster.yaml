apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisCluster
metadata: {name: grid}
spec:
  clusterSize: 3
  kubernetesConfig: {image: "opstree/redis:latest", redisSecret: {name: shop-login, key: password}}
  redisLeader:
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: grid-leader}}}
  redisFollower: {replicas: 0, nodeSelector: {pool: cheap}}
