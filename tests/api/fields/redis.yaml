# The fields that only a Redis has. ../fields.rs explains the keys of a case.

- spec: {}
  cases:
    - {field: replicas, value: 4, object: statefulsets/$name-redis, at: /spec/replicas, from: 3}
    - {field: minReplicasToWrite, value: 1, object: settings, at: /minReplicasToWrite}
    - {field: sentinel.masterName, value: shop, immutable: true,
       object: settings, at: /sentinel/masterName, from: redismaster}
    - {field: sentinel.replicas, value: 5, object: statefulsets/$name-sentinel, at: /spec/replicas, from: 3}
    - {field: sentinel.quorum, value: 4, object: settings, at: /sentinel/quorum, from: 3}
    - {field: sentinel.downAfter, value: 7s, object: settings, at: /sentinel/downAfter/secs, from: 2, to: 7}
    - {field: sentinel.failoverTimeout, value: 8s, object: settings, at: /sentinel/failoverTimeout/secs, from: 3, to: 8}
    - {field: sentinel.parallelSyncs, value: 1, object: settings, at: /sentinel/parallelSyncs, from: 2}
    - {field: sentinel.auth.enabled, value: false, object: access, at: /areSentinelsOpen, from: false, to: true}
    - {field: sentinel.image, value: "valkey/valkey:9.1",
       object: statefulsets/$name-sentinel, at: /spec/template/spec/containers/0/image,
       from: "docker.io/library/redis:8.8", to: "docker.io/valkey/valkey:9.1"}
    - {field: sentinel.resources.requests, value: {cpu: 123m},
       object: statefulsets/$name-sentinel, at: /spec/template/spec/containers/0/resources/requests/cpu, from: 25m, to: 123m}
    - {field: sentinel.resources.limits, value: {cpu: 456m},
       object: statefulsets/$name-sentinel, at: /spec/template/spec/containers/0/resources/limits/cpu, to: 456m}
    - {field: sentinel.podTemplate, value: {spec: {nodeSelector: {disk: fast}}},
       object: statefulsets/$name-sentinel, at: /spec/template/spec/nodeSelector/disk, to: fast}
    - {field: sentinel.pdb.maxUnavailable, value: 0,
       object: poddisruptionbudgets/$name-sentinel, at: /spec/maxUnavailable, from: 1}
    - {field: sentinel.pdb.minAvailable, value: 100%, unset: sentinel.pdb.maxUnavailable,
       object: poddisruptionbudgets/$name-sentinel, at: /spec/minAvailable}
    - {field: sentinel.pdb.enabled, value: false, unset: sentinel.pdb.minAvailable,
       object: poddisruptionbudgets/$name-sentinel, at: /kind, from: PodDisruptionBudget, to: missing}

- spec: {replicas: 1}
  cases:
    - {field: haproxy.enabled, value: true, object: deployments/$name-haproxy, at: /kind, from: missing, to: Deployment}
    - {field: haproxy.replicas, value: 3, object: deployments/$name-haproxy, at: /spec/replicas, from: 2}
    - {field: haproxy.readPort, value: 6380, object: services/$name-haproxy, at: /spec/ports/2/port}
    - {field: haproxy.maxConnections, value: 10, object: settings, at: /haproxy/maxConnections, from: 1024}
    - {field: haproxy.checkInterval, value: 2s, object: settings, at: /haproxy/checkInterval/secs, from: 1, to: 2}
    - {field: haproxy.timeouts.connect, value: 7s, object: settings, at: /haproxy/connectTimeout/secs, from: 5, to: 7}
    - {field: haproxy.timeouts.client, value: 40s, object: settings, at: /haproxy/clientTimeout/secs, from: 30, to: 40}
    - {field: haproxy.timeouts.server, value: 50s, object: settings, at: /haproxy/serverTimeout/secs, from: 30, to: 50}
    - {field: haproxy.timeouts.tunnel, value: 60s, object: settings, at: /haproxy/tunnelTimeout/secs, from: 40, to: 60}
    - {field: haproxy.image, value: "haproxy:3.0",
       object: deployments/$name-haproxy, at: /spec/template/spec/containers/0/image,
       from: "docker.io/library/haproxy:3.2", to: "docker.io/library/haproxy:3.0"}
    - {field: haproxy.resources.requests, value: {cpu: 123m},
       object: deployments/$name-haproxy, at: /spec/template/spec/containers/0/resources/requests/cpu, from: 25m, to: 123m}
    - {field: haproxy.resources.limits, value: {cpu: 456m},
       object: deployments/$name-haproxy, at: /spec/template/spec/containers/0/resources/limits/cpu, to: 456m}
    - {field: haproxy.podTemplate, value: {spec: {nodeSelector: {disk: fast}}},
       object: deployments/$name-haproxy, at: /spec/template/spec/nodeSelector/disk, to: fast}
    - {field: haproxy.pdb.maxUnavailable, value: 0,
       object: poddisruptionbudgets/$name-haproxy, at: /spec/maxUnavailable, from: 1}
    - {field: haproxy.pdb.minAvailable, value: 100%, unset: haproxy.pdb.maxUnavailable,
       object: poddisruptionbudgets/$name-haproxy, at: /spec/minAvailable}
    - {field: haproxy.pdb.enabled, value: false, unset: haproxy.pdb.minAvailable,
       object: poddisruptionbudgets/$name-haproxy, at: /kind, from: PodDisruptionBudget, to: missing}
    - {field: gateway.enabled, value: true, object: deployments/$name-gateway, at: /kind, from: missing, to: Deployment}
    - {field: gateway.replicas, value: 3, object: deployments/$name-gateway, at: /spec/replicas, from: 2}
    - {field: gateway.holdTimeout, value: 3s, object: settings, at: /gateway/holdTimeout/secs, from: 10, to: 3}
    - {field: gateway.maxConnections, value: 10, object: settings, at: /gateway/maxConnections, from: 20000}
    - {field: gateway.resources.requests, value: {cpu: 123m},
       object: deployments/$name-gateway, at: /spec/template/spec/containers/0/resources/requests/cpu, from: 25m, to: 123m}
    - {field: gateway.resources.limits, value: {cpu: 456m},
       object: deployments/$name-gateway, at: /spec/template/spec/containers/0/resources/limits/cpu, to: 456m}
    - {field: gateway.podTemplate, value: {spec: {nodeSelector: {disk: fast}}},
       object: deployments/$name-gateway, at: /spec/template/spec/nodeSelector/disk, to: fast}
    - {field: gateway.pdb.maxUnavailable, value: 0,
       object: poddisruptionbudgets/$name-gateway, at: /spec/maxUnavailable, from: 1}
    - {field: gateway.pdb.minAvailable, value: 100%, unset: gateway.pdb.maxUnavailable,
       object: poddisruptionbudgets/$name-gateway, at: /spec/minAvailable}
    - {field: gateway.pdb.enabled, value: false, unset: gateway.pdb.minAvailable,
       object: poddisruptionbudgets/$name-gateway, at: /kind, from: PodDisruptionBudget, to: missing}

- spec: {replicas: 1, tls: {enabled: true}, replicaOf: {host: old.example.com}}
  cases:
    - {field: replicaOf.host, value: new.example.com, object: access, at: /source/host, from: old.example.com}
    - {field: replicaOf.port, value: 7000, object: access, at: /source/port, from: 6379}
    - {field: replicaOf.tls, value: false, object: access, at: /source/tls, from: true}
    - {field: replicaOf.masterName, value: old, object: access, at: /source/masterName}
    - {field: replicaOf.secretName, value: mine, object: access, at: /source/password, to: one}
    - {field: replicaOf.key, value: other, object: access, at: /source/password, from: one, to: two}
    - {field: replicaOf.sentinelKey, value: password, object: access, at: /source/sentinelPassword, to: one}
    - {field: replicaOf.username, value: copier, object: access, at: /source/username}

- spec: {peerSite: {startsAs: Primary, secretName: absent}}
  cases:
    - {field: peerSite.secretName, value: pair, object: access, at: /peerSite/keys,
       from: [], to: [a-key-that-has-thirty-two-letters]}
    - {field: peerSite.address, value: "west.example.com:6382", object: access, at: /peerSite/address/host, to: west.example.com}
    - {field: peerSite.startsAs, value: Standby, immutable: true, object: status, at: /site/role, from: Primary}
