# The fields of an NFSServer. ../fields.rs explains the keys of a case.

- spec:
    exports:
      - name: files
        persistentVolumeClaim: {claimName: first}
        server: {allowedClients: [{name: office, clients: [10.1.0.0/16]}]}
  cases:
    - {field: "exports[].name", value: shared, object: settings, at: /exports/0/name, from: files}
    - {field: "exports[].persistentVolumeClaim.claimName", value: second,
       object: statefulsets/$name, at: /spec/template/spec/volumes/6/persistentVolumeClaim/claimName, from: first}
    - {field: "exports[].server.allowedClients[].clients", value: [10.2.0.0/16],
       object: settings, at: /exports/0/groups/0/clients, from: [10.1.0.0/16]}
    - {field: "exports[].server.allowedClients[].accessMode", value: None,
       object: settings, at: /exports/0/groups/0/access/mode, from: ReadWrite}
    - {field: "exports[].server.allowedClients[].squash", value: rootid,
       object: settings, at: /exports/0/groups/0/access/squash, from: root}
    - {field: "exports[].server.accessMode", value: ReadOnly,
       object: settings, at: /exports/0/access/mode, from: ReadWrite}
    - {field: "exports[].server.squash", value: all, object: settings, at: /exports/0/access/squash, from: root}
    - {field: gracePeriod, value: 30s, object: settings, at: /grace/secs, from: 12, to: 30}
    - {field: annotations, value: {team: shop},
       object: statefulsets/$name, at: /spec/template/metadata/annotations/team, to: shop}
    - {field: serviceAccountName, value: mine, object: statefulsets/$name, at: /spec/template/spec/serviceAccountName}
    - {field: recoveryClaimName, value: records,
       object: statefulsets/$name, at: /spec/template/spec/volumes/5/persistentVolumeClaim/claimName,
       from: $name-recovery}
    - {field: image, value: "ganesha:6",
       object: statefulsets/$name, at: /spec/template/spec/containers/0/image, from: "redisop-nfs:$version"}
    - {field: resources.requests, value: {cpu: 123m},
       object: statefulsets/$name, at: /spec/template/spec/containers/0/resources/requests/cpu, from: 25m, to: 123m}
    - {field: resources.limits, value: {cpu: 456m},
       object: statefulsets/$name, at: /spec/template/spec/containers/0/resources/limits/cpu, to: 456m}
    - {field: podTemplate, value: {spec: {nodeSelector: {disk: fast}}},
       object: statefulsets/$name, at: /spec/template/spec/nodeSelector/disk, to: fast}
    - {field: replicas, value: 0, object: statefulsets/$name, at: /spec/replicas, from: 1}
