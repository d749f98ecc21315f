# For namespaces with a label `tenant`: it caps the number and the size of an instance's data pods, and forbids load
# balancers. A ResourceQuota caps the sum, with Sentinels, HAProxies and sidecars.
apiVersion: redisop.dev/v1alpha1
kind: RedisopPolicy
metadata:
  name: tenant
spec:
  namespaceSelector:
    matchExpressions: [{key: tenant, operator: Exists}]
  defaults:
    redis: &defaults
      resources:
        limits: {cpu: 1, memory: 1Gi}
    redisCluster: *defaults
  limits:
    maxMemory: 4Gi
    maxStorage: 50Gi
  rules:
    - name: few-replicas
      kinds: [Redis]
      expression: object.spec.replicas <= 5
      message: run at most 5 data pods
      field: spec.replicas
    - name: small-clusters
      kinds: [RedisCluster]
      expression: object.spec.shards * (1 + object.spec.replicasPerShard) <= 12
      message: run at most 12 pods in all shards together
      field: spec.shards
    # A quantity may be written as a number, so it goes through string().
    - name: cpu-limit
      kinds: [Redis, RedisCluster]
      expression: >-
        object.spec.?resources.?limits.?cpu.optMap(cpu, quantity(string(cpu)))
        .optMap(cpu, cpu.isGreaterThan(quantity('0')) && !cpu.isGreaterThan(quantity('2'))).orValue(false)
      message: set a CPU limit above 0 and of at most 2
      field: spec.resources.limits.cpu
    - name: no-load-balancers
      kinds: [Redis, RedisCluster]
      expression: >-
        [object.spec.?service, object.spec.?replicasService, object.spec.?sentinel.?service,
        object.spec.?haproxy.?service, object.spec.?gateway.?service, object.spec.?externalAccess,
        object.spec.?peerSite.?service]
        .all(service, service.?type.orValue('ClusterIP').lowerAscii() in ['clusterip', 'nodeport'])
      message: give each Service the type ClusterIP or NodePort, and not LoadBalancer
