# The fields that a Redis and a RedisCluster share. ../fields.rs explains the keys of a case.
# $data names the data pods' StatefulSet and PodDisruptionBudget.

- spec: {}
  cases:
    - {field: image, value: "redis:8.8.1",
       object: statefulsets/$data, at: /spec/template/spec/containers/0/image,
       from: "docker.io/library/redis:8.8", to: "docker.io/library/redis:8.8.1"}
    - {field: resources.requests, value: {cpu: 123m},
       object: statefulsets/$data, at: /spec/template/spec/containers/0/resources/requests/cpu, from: 25m, to: 123m}
    - {field: resources.limits, value: {cpu: 456m},
       object: statefulsets/$data, at: /spec/template/spec/containers/0/resources/limits/cpu, to: 456m}
    - {field: podTemplate, value: {spec: {nodeSelector: {disk: fast}}},
       object: statefulsets/$data, at: /spec/template/spec/nodeSelector/disk, to: fast}
    - {field: pdb.maxUnavailable, value: 0, object: poddisruptionbudgets/$data, at: /spec/maxUnavailable, from: 1}
    - {field: pdb.minAvailable, value: 100%, unset: pdb.maxUnavailable,
       object: poddisruptionbudgets/$data, at: /spec/minAvailable}
    - {field: pdb.enabled, value: false, unset: pdb.minAvailable,
       object: poddisruptionbudgets/$data, at: /kind, from: PodDisruptionBudget, to: missing}
    - {field: config, value: {hz: 20}, object: settings, at: /config/hz, to: ["20"]}
    - {field: restartedAt, value: today, object: status, at: /restartedAt}
    - {field: networkPolicy.enabled, value: true,
       object: networkpolicies/$name-redisop, at: /kind, from: missing, to: NetworkPolicy}
    - {field: networkPolicy.clients, value: [{podSelector: {matchLabels: {app: shop}}}],
       object: networkpolicies/$name-redisop, at: /spec/ingress/2/from, from: [{podSelector: {}}]}
    - {field: networkPolicy.monitors, value: [{podSelector: {matchLabels: {app: watch}}}],
       object: networkpolicies/$name-redisop, at: /spec/ingress/3/from}
    - {field: monitoring.podMonitor, value: true,
       object: podmonitors/$name-redisop, at: /kind, from: missing, to: PodMonitor}
    - {field: monitoring.labels, value: {release: watch},
       object: podmonitors/$name-redisop, at: /metadata/labels/release, to: watch}
    - {field: backup.url, value: "s3://backups/redis", object: access, at: /backups/location/bucket, to: backups}
    - {field: backup.endpoint, value: "https://s3.example:9000", object: access, at: /backups/location/endpoint}
    - {field: backup.region, value: eu-west-1, object: access, at: /backups/location/region}
    - {field: backup.secretName, value: store, object: access, at: /backups/key, to: [id, key]}
    - {field: backup.schedule, value: 6h, object: status, at: /backup/schedule}
    # Adding storage in place takes the garbage collector, which this tier lacks.
    - {field: storage.size, value: 2Gi, immutable: true,
       object: statefulsets/$data, at: /spec/volumeClaimTemplates/0/spec/resources/requests/storage}
    - {field: storage.storageClassName, value: late, immutable: true,
       object: statefulsets/$data, at: /spec/volumeClaimTemplates/0/spec/storageClassName}
    - {field: storage.labels, value: {team: shop}, immutable: true,
       object: statefulsets/$data, at: /spec/volumeClaimTemplates/0/metadata/labels/team, to: shop}
    - {field: storage.annotations, value: {team: shop}, immutable: true,
       object: statefulsets/$data, at: /spec/volumeClaimTemplates/0/metadata/annotations/team, to: shop}
    - {field: announce, value: Hostname, object: services/$data-0, at: /kind, from: missing, to: Service}

- spec: {externalAccess: {host: old.example.com}}
  cases:
    - {field: externalAccess.host, value: "{service}.example.com",
       object: access, at: /external/$data-0/host, from: old.example.com, to: $data-0-external.example.com}
    - {field: externalAccess.annotations, value: {dns: "{service}"},
       object: services/$name-external, at: /metadata/annotations/dns, to: $name-external}
    - {field: externalAccess.labels, value: {team: shop},
       object: services/$name-external, at: /metadata/labels/team, to: shop}
    - {field: externalAccess.type, value: LoadBalancer, object: services/$name-external, at: /spec/type, from: NodePort}
    - {field: externalAccess.loadBalancerSourceRanges, value: [10.0.0.0/8],
       object: services/$name-external, at: /spec/loadBalancerSourceRanges}
    - {field: externalAccess.externalTrafficPolicy, value: Local,
       object: services/$name-external, at: /spec/externalTrafficPolicy, from: Cluster}
    - {field: externalAccess.loadBalancerClass, value: example.com/inner, immutable: true,
       object: services/$name-external, at: /spec/loadBalancerClass}
    - {field: externalAccess.firstNodePort, value: 30020,
       object: services/$data-0-external, at: /spec/ports/0/nodePort, from: other, to: 30022}

- spec: {users: [{name: app, rules: +get}]}
  cases:
    - {field: "users[].name", value: shop, object: access, at: /users/shop/source/0, to: $name-user-shop}
    - {field: "users[].rules", value: +set, object: access, at: /users/shop/rules, from: [+get], to: [+set]}
    - {field: "users[].secretName", value: mine, object: access, at: /users/shop/source/0, from: $name-user-shop}
    - {field: "users[].key", value: other, object: access, at: /users/shop/source/1, from: password}
    - {field: auth.secretName, value: rotating, object: access, at: /users/default/source/0, from: $name-auth}
    # The old password would work for ten more minutes.
    - {field: auth.rotationOverlap, value: 1s, rotate: rotating,
       object: access, at: /users/default/retired/0/hashes/0,
       from: "#7692c3ad3540bb803c020b3aee66cd8887123234ea0c6e7143c0add73ff431ed", to: null}
    - {field: auth.secretName, value: mine, object: access, at: /users/default/source/0, from: rotating}
    - {field: auth.key, value: other, object: access, at: /users/default/source/1, from: password}

- spec: {}
  cases:
    - {field: auth.enabled, value: false, object: access, at: /users/default/source/1, from: password, to: null}
    - {field: tls.enabled, value: true, object: certificate/localhost, at: /isValid, from: false}
    - {field: tls.extraNames, value: [cache.example.com],
       object: certificate/cache.example.com, at: /isValid, from: false, to: true}
    - {field: tls.secretName, value: certificate, unset: tls.extraNames,
       object: events/AuthorityAdded, at: /items/0/type, to: Normal}
    # Clients would have ten more minutes to pick up its CA.
    - {field: tls.rotationOverlap, value: 1s, object: certificate/mine.example.com, at: /isValid, from: false, to: true}

# The effect of a pause is that nothing happens, so this case ends one.
# Without the pause, the ConfigMap would be there before the first status.
- spec: {paused: true}
  cases:
    - {field: paused, value: false, object: configmaps/$name-redisop, at: /kind, from: missing, to: ConfigMap}
    - {field: restoreFrom.upload, value: true, immutable: true, object: status, at: /arrival/phase, to: Fetching}

- spec: {restoreFrom: {url: "s3://old/redis"}}
  cases:
    - {field: restoreFrom.url, value: "s3://new/redis",
       object: access, at: /restore/location/bucket, from: old, to: new}
    - {field: restoreFrom.endpoint, value: "https://s3.example:9000", object: access, at: /restore/location/endpoint}
    - {field: restoreFrom.region, value: eu-west-1, object: access, at: /restore/location/region}
    - {field: restoreFrom.secretName, value: store, object: access, at: /restore/key, to: [id, key]}
