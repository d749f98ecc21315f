# Three shards of a master and a replica. Clients start from the Service shop-cluster.
apiVersion: redisop.dev/v1alpha1
kind: RedisCluster
metadata:
  name: shop
spec:
  shards: 3
  replicasPerShard: 1
  storage:
    size: 1Gi
