# For namespaces with the label tier=production: the data survives the loss of a pod, a node or the whole cluster.
apiVersion: redisop.dev/v1alpha1
kind: RedisopPolicy
metadata:
  name: production-rules
spec:
  namespaceSelector:
    matchLabels: {tier: production}
  limits:
    require: [auth, storage]
  rules:
    - name: has-replicas
      kinds: [Redis]
      expression: object.spec.replicas >= 3
      message: run at least 3 data pods
      field: spec.replicas
    - name: shards-have-replicas
      kinds: [RedisCluster]
      expression: object.spec.replicasPerShard >= 1
      message: give each shard a replica
      field: spec.replicasPerShard
    - name: scheduled-backups
      kinds: [Redis, RedisCluster]
      expression: object.spec.?backup.?schedule.orValue('').trim() != ''
      message: set a url and a schedule for backups
      field: spec.backup
    - name: no-data-loss
      kinds: [Redis, RedisCluster]
      expression: object.spec.?acceptDataLoss.orValue(false) == false
      message: ask the platform team for an exception before you discard data
      field: spec.acceptDataLoss
    - name: replicated-storage
      kinds: [Redis, RedisCluster]
      expression: object.spec.?storage.?storageClassName.orValue('') in ['ssd', 'ssd-regional']
      message: use the storage class ssd or ssd-regional
      field: spec.storage.storageClassName
