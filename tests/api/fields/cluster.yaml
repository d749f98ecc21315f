# The fields that only a RedisCluster has. ../fields.rs explains the keys of a case.

- spec: {}
  cases:
    - {field: shards, value: 4, object: statefulsets/$name-shard-3, at: /kind, from: missing, to: StatefulSet}
    - {field: replicasPerShard, value: 2, object: statefulsets/$name-shard-0, at: /spec/replicas, from: 2, to: 3}
    - {field: nodeTimeout, value: 9s, object: settings, at: /nodeTimeout/secs, from: 5, to: 9}

- spec: {storage: {size: 1Gi}}
  cases:
    - {field: stopped, value: true, object: statefulsets/$name-shard-0, at: /spec/replicas, from: 2, to: 0}
