# Admission's verdicts. The unit tests hold the rules to them, and the cluster tests send each through a real API
# server and through `kubectl redisop check`, which must agree.
#
# kind: Redis by default. before: a spec that was stored first. policies: names from the last document.
# refused, warns: exactly these fields, each with a phrase of its message. has: part of the resulting spec.
# The warning about missing storage is left out of `warns`, except where it is the point.

# Backups, restores and sources
- {spec: {backup: {url: "S3://backups/redis/ ", endpoint: "http://store:9000/", schedule: "0 3 * * *", keep: 1}}}
- {kind: RedisCluster, spec: {backup: {url: "s3://backups", schedule: 6h}, restoreFrom: {upload: true}}}
- {spec: {backup: {schedule: nightly, keep: 0}}, refused: {spec.backup.url: names no bucket, spec.backup.schedule: no schedule, spec.backup.keep: use 1 to}}
- {spec: {backup: {url: "s3://a/../b", endpoint: "https://id:key@store"}}, refused: {spec.backup.url: no plain path, spec.backup.endpoint: use secretName}}
- {spec: {restoreFrom: {url: "s3://a/b", endpoint: store, region: "a b"}}, refused: {spec.restoreFrom.endpoint: no address, spec.restoreFrom.region: no region}}
- {spec: {restoreFrom: {url: "s3://a/b", upload: true}}, refused: {spec.restoreFrom.upload: one or the other}}
- {spec: {restoreFrom: {upload: true}, replicaOf: {host: old}}, refused: {spec.replicaOf: would replace}}
- {spec: {replicaOf: {host: "old:6379", port: 0, tls: true}}, refused: {spec.replicaOf.host: its port in port, spec.replicaOf.port: use 1 to, spec.replicaOf.tls: spec.tls}}
- {spec: {replicaOf: {host: "::1", username: sync}}, refused: {spec.replicaOf.host: reach itself, spec.replicaOf.username: no secretName}}
- {before: {replicaOf: {host: old}}, spec: {}, refused: {spec.replicaOf: set cutOver}}
- {before: {replicaOf: {host: old}}, spec: {acceptDataLoss: true}}
- {kind: RedisopPolicy, spec: {defaults: {redis: {backup: {url: "s3://backups", schedule: 24h}}}}}
- {kind: RedisopPolicy, spec: {defaults: {redis: {replicaOf: {host: old}}}}, refused: {spec.defaults.redis.replicaOf: the same data}}

# Redis: accepted
- {spec: {}, warns: {spec.storage: no storage}, has: {replicas: 3, image: "redis:8.8"}}
- {spec: null, has: {replicas: 3}}
- {spec: {haproxy: null, storage: null, sentinel: {pdb: null}, config: {hz: null}}, has: {haproxy: {enabled: false}}}
- {spec: {storage: {size: 1Gi}}}
- {name: a-name-of-exactly-forty-three-characters-xx, spec: {}}
- spec: {haproxy: {enabled: true, timeouts: {client: 0, server: 90, tunnel: 0}}}
  warns: {spec.haproxy.timeouts.client: 0 is replaced by the default}
  has: {haproxy: {timeouts: {client: 30s, server: 90, tunnel: 0}}}
- {spec: {sentinel: {replicas: 5, pdb: {maxUnavailable: 40%}}}}
- {spec: {sentinel: {replicas: 5, pdb: {minAvailable: "3"}}}}
- {spec: {sentinel: {pdb: {maxUnavailable: " 1 "}}}}
- {spec: {replicas: 1, sentinel: {pdb: {maxUnavailable: 2}}}}
- {spec: {config: {save: ["900 1", "60 1000"], lazyfree-lazy-eviction: true, hz: 20}}}
- {spec: {resources: {requests: {cpu: 0.5, example.com/gpu: 1}}}}
- spec:
    podTemplate:
      metadata: {labels: {example.com/team: shop}}
      spec:
        containers:
          - {name: redis, livenessProbe: {periodSeconds: 30}, env: [{name: TZ, value: UTC}]}
          - {name: exporter, image: "exporter:1", ports: [{containerPort: 9121}], resources: {limits: {cpu: 0.1}}}

# Redis: risky
- {spec: {networkPolicy: {enabled: true}, monitoring: {podMonitor: true}}, warns: {spec.networkPolicy.monitors: keeps Prometheus out}}
- {spec: {users: [{name: all, rules: "&* +publish"}, {name: news, rules: "&*:hello +publish"}]}, warns: {"spec.users[1].rules": allows no PUBLISH}}
- {spec: {sentinel: {service: {type: nodeport}}}, warns: {spec.sentinel.service.type: must reach their addresses}}
- {spec: {sentinel: {replicas: 4}}, warns: {spec.sentinel.replicas: is even}}
- {spec: {sentinel: {replicas: 2}}, warns: {spec.sentinel.replicas: too few, spec.sentinel.pdb: blocks node drains}}
- {spec: {pdb: {minAvailable: 100%}}, warns: {spec.pdb: blocks node drains}}
- {spec: {sentinel: {pdb: {enabled: false, maxUnavailable: 3}}}, warns: {spec.sentinel.pdb: without a PDB}}
- {spec: {haproxy: {maxConnections: 5000}}, warns: {spec.haproxy: HAProxy is off}}
- {spec: {auth: {enabled: false}}, warns: {spec.auth.enabled: no password}}
- {spec: {sentinel: {downAfter: 200ms}}, warns: {spec.sentinel.downAfter: counts as 500ms}}
- {spec: {config: {maxmemory: 4gb}, resources: {limits: {memory: 256Mi}}}, refused: {spec.config.maxmemory: above spec.resources.limits.memory}}
- {spec: {replicas: 0}, warns: {spec.replicas: discards the data}}

# Redis: refused
- {name: a-name-of-exactly-forty-four-characters-xxxx, spec: {}, refused: {metadata.name: at most 43}}
- {name: 1st.cache, spec: {}, refused: {metadata.name: start with a letter}}
- {spec: {minReplicasToWrite: 1}}
- {spec: {minReplicasToWrite: 2}, warns: {spec.minReplicasToWrite: takes every replica}}
- {spec: {minReplicasToWrite: 3}, refused: {spec.minReplicasToWrite: "would refuse every write; use at most 2"}}
- {spec: {config: {min-replicas-to-write: 1}}, refused: {spec.config.min-replicas-to-write: spec.minReplicasToWrite}}
- {spec: {replicas: -1}, refused: {spec.replicas: use 0 to 32}}
- {spec: {replicas: three}, refused: {spec.replicas: write a whole number}}
- {spec: {replicas: 2.5}, refused: {spec.replicas: has a fraction}}
- {spec: {sentinel: {replicas: "5", quorum: 4}}, refused: {spec.sentinel.replicas: write 5 without quotes}}
- {spec: {paused: "True"}, refused: {spec.paused: write true without quotes}}
- {spec: {image: 8}, refused: {spec.image: put it in quotes}}
- {spec: {gateway: {enabled: true}}, has: {gateway: {replicas: 2, holdTimeout: 10s, maxConnections: 20000}}}
- {spec: {gateway: {holdTimeout: 30s}}, warns: {spec.gateway: the gateway is off}}
- {spec: {replicas: 1, acceptDataLoss: true, gateway: {enabled: true}}, warns: {spec.gateway: cannot hand over}}
- spec: {gateway: {enabled: true, replicas: 0, holdTimeout: 10ms, maxConnections: 0}}
  refused: {spec.gateway.replicas: use 1 to, spec.gateway.holdTimeout: out of range, spec.gateway.maxConnections: use 1 to}
- {spec: {haproxy: true}, refused: {spec.haproxy: write a section}}
- {spec: {replcias: 3}, refused: {spec.replcias: "did you mean replicas?"}}
- {spec: {sentinl: null}, refused: {spec.sentinl: "did you mean sentinel?"}}
- {spec: {sentinel: {downAfter: 18446744073709551615s1000ms}}, refused: {spec.sentinel.downAfter: not a duration}}
- {spec: {quorum: 2}, refused: {spec.quorum: belongs under sentinel}}
- {spec: {image: redis 8}, refused: {spec.image: has spaces}}
- {spec: {image: "redis:6.2-alpine"}, refused: {spec.image: use 7.0 or later}}
- {spec: {haproxy: {enabled: true, image: "haproxy:2.4"}}, refused: {spec.haproxy.image: use 2.6 or later}}
- {spec: {sentinel: {quorum: 4}}, refused: {spec.sentinel.quorum: use 1 to 3}}
- {spec: {sentinel: {quorum: 0}}, refused: {spec.sentinel.quorum: use 1 to 3}}
- {spec: {sentinel: {replicas: 0}}, refused: {spec.sentinel.replicas: need Sentinels}}
- {spec: {sentinel: {masterName: "a,b"}}, refused: {spec.sentinel.masterName: use letters}}
- {spec: {sentinel: {downAfter: soon}}, refused: {spec.sentinel.downAfter: not a duration}}
- {spec: {sentinel: {downAfter: 2.5}}, refused: {spec.sentinel.downAfter: text with a unit}}
- {spec: {sentinel: {pdb: {maxUnavailable: 2}}}, refused: {spec.sentinel.pdb.maxUnavailable: "leaves 1, but a failover with quorum 2 needs 2"}}
- {spec: {sentinel: {pdb: {maxUnavailable: 34%}}}, refused: {spec.sentinel.pdb.maxUnavailable: (rounded up) lets 2 of 3}}
- {spec: {sentinel: {replicas: 5, quorum: 2, pdb: {minAvailable: 2}}}, refused: {spec.sentinel.pdb.minAvailable: to 3 or more}}
- {spec: {sentinel: {replicas: 5, quorum: 4, pdb: {maxUnavailable: 2}}}, refused: {spec.sentinel.pdb.maxUnavailable: needs 4}}
- {spec: {sentinel: {pdb: {minAvailable: 4}}}, refused: {spec.sentinel.pdb.minAvailable: more than the 3 pods}}
- {spec: {sentinel: {pdb: {maxUnavailable: 1, minAvailable: 2}}}, refused: {spec.sentinel.pdb: both set}}
- {spec: {pdb: {minAvailable: most}}, refused: {spec.pdb.minAvailable: neither a number}}
- {spec: {haproxy: {enabled: true, timeouts: {client: 30d}}}, refused: {spec.haproxy.timeouts.client: out of range}}
- {spec: {storage: {size: 10GB}}, refused: {spec.storage.size: not a quantity}}
- {spec: {storage: {size: 10}}, refused: {spec.storage.size: with its unit}}
- {spec: {config: {appendonly: always}}, refused: {spec.config.appendonly: neither yes nor no}}
- spec: {podTemplate: {metadata: {annotations: {redisop.dev/recreate: "true"}}}}
  refused: {spec.podTemplate.metadata.annotations.redisop.dev/recreate: on single pods}
- {spec: {auth: {key: pw}}, refused: {spec.auth.key: no secretName}}
- {spec: {auth: {secretName: other/pw}}, refused: {spec.auth.secretName: same namespace}}
- {spec: {config: {RequirePass: x}}, refused: {spec.config.RequirePass: use spec.auth}}
- {spec: {config: {tls-port: 1}}, refused: {spec.config.tls-port: owns this setting}}
- {spec: {config: {hz: "10\nport 1"}}, refused: {spec.config.hz: line break}}
- {spec: {config: {"hz 10\nport": 1}}, refused: {'spec.config.hz 10\nport': not the name}}
- {spec: {config: {hz: {a: 1}}}, refused: {spec.config.hz: not a scalar}}
- {spec: {resources: {requests: {cpu: 1.5}, limits: {cpu: 500m}}}, refused: {spec.resources.requests.cpu: above the limit}}
- {spec: {resources: {limits: {memory: 512m}}}, refused: {spec.resources.limits.memory: less than 1Mi}}
- {spec: {resources: {limits: {memroy: 1Gi}}}, refused: {spec.resources.limits.memroy: "did you mean memory?"}}
- spec: {replicas: many, storage: {size: big}, sentinel: {quorum: 9}, config: {port: 1}}
  refused: {spec.replicas: whole number, spec.storage.size: not a quantity, spec.sentinel.quorum: use 1 to 3, spec.config.port: owns}
- spec:
    podTemplate:
      metadata: {labels: {redisop.dev/role: master, team: a b}}
      spec:
        nodeSelecter: {a: b}
        hostNetwork: true
        restartPolicy: Never
        dnsPolicy: Default
        terminationGracePeriodSeconds: 1
        securityContext: {runAsUser: 0}
        volumes: [{name: data, emptyDir: {}}]
  refused:
    spec.podTemplate.metadata.labels.redisop.dev/role: selected by this label
    spec.podTemplate.metadata.labels.team: no valid value
    spec.podTemplate.spec.nodeSelecter: "did you mean nodeSelector?"
    spec.podTemplate.spec.hostNetwork: ports of its own
    spec.podTemplate.spec.restartPolicy: must restart
    spec.podTemplate.spec.dnsPolicy: the cluster's DNS
    spec.podTemplate.spec.terminationGracePeriodSeconds: before it has handed over
    spec.podTemplate.spec.securityContext.runAsUser: as root
    spec.podTemplate.spec.volumes[0].name: the operator's
- spec:
    podTemplate:
      spec:
        initContainers: [{name: redisop-agent, image: other}]
        containers:
          - name: redis
            command: [sh]
            livenessProbe: {exec: {command: [redis-cli, ping]}}
            startupProbe: {periodSeconds: 1}
            env: [{name: REDISOP_POD_IP, value: 10.0.0.1}]
            volumeMounts: [{name: x, mountPath: /./redisop/bin/}, {name: data, mountPath: /redisop.d}]
            ports: [{name: metrics, containerPort: 8379}]
            securityContext: {runAsUser: 0}
          - {name: valkey}
          - {name: proxy, image: proxy, ports: [{containerPort: 8379}], resources: {limits: {memory: 1GB}}}
  refused:
    spec.podTemplate.spec.initContainers[0].image: the operator's own image
    spec.podTemplate.spec.containers[0].command: the agent must run
    spec.podTemplate.spec.containers[0].livenessProbe.exec: change only their timing
    spec.podTemplate.spec.containers[0].startupProbe: no such probe
    spec.podTemplate.spec.containers[0].env[0].name: the agent reads
    spec.podTemplate.spec.containers[0].volumeMounts[0].mountPath: would hide
    spec.podTemplate.spec.containers[0].volumeMounts[0].name: no such volume
    spec.podTemplate.spec.containers[0].ports[0].name: by its name
    spec.podTemplate.spec.containers[0].securityContext.runAsUser: as root
    spec.podTemplate.spec.containers[1].name: name it redis
    spec.podTemplate.spec.containers[2].ports[0].containerPort: listens here
    spec.podTemplate.spec.containers[2].resources.limits.memory: not a quantity
- spec:
    tls: {secretName: A, extraNames: [a_b], rotationOverlap: soon}
    users:
      - {name: default, rules: "+@read"}
      - {name: a, rules: "+@read >secret"}
      - {name: a, rules: "(+@admin)"}
      - {name: b, rules: nopass, key: k}
      - {name: c}
  refused:
    spec.tls.secretName: no valid name
    spec.tls.extraNames: has its own names
    spec.tls.extraNames[0]: no DNS name
    spec.tls.rotationOverlap: not a duration
    spec.users[0].name: the user of spec.auth
    spec.users[1].rules: use secretName
    spec.users[2].name: an earlier user
    spec.users[2].rules: selectors are not supported
    spec.users[3].rules: is no rule
    spec.users[3].key: no secretName
    spec.users[4].rules: could do nothing
- spec:
    service: {type: External}
    replicasService: {loadBalancerSourceRanges: [10.0.0.0/33]}
    networkPolicy: {enabled: true, clients: [{}, {podSelectr: {}}]}
    monitoring: {labels: {team: a b}}
  refused:
    spec.service.type: use ClusterIP, NodePort or LoadBalancer
    spec.replicasService.loadBalancerSourceRanges: only a load balancer
    spec.replicasService.loadBalancerSourceRanges[0]: is no network
    spec.networkPolicy.clients[0]: give it podSelector
    spec.networkPolicy.clients[1].podSelectr: did you mean podSelector
    spec.monitoring.labels.team: no valid value
- {spec: {haproxy: {enabled: true, readPort: 6379}}, refused: {spec.haproxy.readPort: "6379"}}

# Redis: updates. Paused, so that no pod starts.
- {before: {paused: true, storage: {size: 1Gi}}, spec: {paused: true, storage: {size: 1024Mi}, replicas: 5}}
- {before: {paused: true, replicas: 5}, spec: {paused: true}, has: {replicas: 3}}
- {before: {paused: true, storage: {size: 1Gi}}, spec: {storage: {size: 512Mi}}, refused: {spec.storage.size: cannot shrink from 1Gi}}
- {before: {paused: true, storage: {size: 1Gi}}, spec: {paused: true, storage: {size: 2Gi}, config: {appendonly: false}}}
- {before: {paused: true, storage: {size: 1Gi}}, spec: {}, refused: {spec.storage.size: cannot be removed}}
- {before: {paused: true}, spec: {paused: true, storage: {size: 1Gi, storageClassName: fast}}}
- {before: {paused: true, replicas: 1}, spec: {paused: true, replicas: 1, storage: {size: 1Gi}}, refused: {spec.storage.size: raise spec.replicas}}
- {before: {paused: true, replicas: 1}, spec: {paused: true, replicas: 1, storage: {size: 1Gi}, acceptDataLoss: true}}
- {before: {paused: true}, spec: {paused: true, replicas: 0, storage: {size: 1Gi}}, refused: {spec.replicas: not on the PVCs yet}}
- before: {paused: true, storage: {size: 1Gi}}
  spec: {storage: {size: 1Gi, storageClassName: fast}, sentinel: {masterName: other}}
  refused: {spec.storage.storageClassName: cannot change its class, spec.sentinel.masterName: keep that name}
- before: {paused: true}
  spec: {paused: true, replicas: 0}
  refused: {spec.replicas: "without storage, stopping every pod discards the data; to allow that, set spec.acceptDataLoss"}
  warns: {spec.replicas: discards the data}
- before: {paused: true, storage: {size: 1Gi}}
  spec: {paused: true, replicas: 0, storage: {size: 1Gi}, config: {appendonly: false, save: ""}}
  refused: {spec.replicas: appendonly and save both off}
- {before: {paused: true}, spec: {paused: true, replicas: 0, acceptDataLoss: true}, warns: {spec.replicas: discards the data}}
- {before: {paused: true, storage: {size: 1Gi}}, spec: {paused: true, replicas: 0, storage: {size: 1Gi}}}
- {before: {paused: true, image: "redis:8.8"}, spec: {paused: true, image: "redis:7.0"}}
- {before: {paused: true}, spec: {paused: true, tls: {enabled: true}}, warns: {spec.tls: new connections need TLS}}
- {before: {tls: {enabled: true}}, spec: {}, refused: {spec.tls.enabled: cannot give up TLS}}

# Services and PVCs
- {spec: {service: {type: LoadBalancer, nodePort: 30001, loadBalancerClass: example.com/inner, externalTrafficPolicy: Local}}}
- {spec: {service: {ipFamilyPolicy: PreferDualStack, labels: {team: shop}}, storage: {size: 1Gi, labels: {team: shop}, annotations: {backup: daily}}}}
- {spec: {service: {type: NodePort, nodePort: 6379}}, warns: {spec.service.nodePort: allows 30000 to 32767}}
- {before: {paused: true}, spec: {paused: true, service: {ipFamilies: [IPv4]}}, warns: {spec.service.ipFamilies: keeps its first family}}
- {spec: {service: {internalTrafficPolicy: Local}}, warns: {spec.service.internalTrafficPolicy: get no answer}}
- spec: {service: {nodePort: 30001, loadBalancerClass: inner, externalTrafficPolicy: Local}}
  refused:
    spec.service.nodePort: set type to NodePort or LoadBalancer
    spec.service.loadBalancerClass: only a load balancer
    spec.service.externalTrafficPolicy: a ClusterIP has no outside clients
- spec: {service: {type: NodePort, nodePort: 30001}, replicasService: {type: NodePort, nodePort: 30001}}
  refused: {spec.replicasService.nodePort: spec.service has 30001 too}
- spec: {service: {ipFamilies: [IPv4, IPv4]}, replicasService: {ipFamilies: [IPv4, IPv6], ipFamilyPolicy: SingleStack}}
  refused: {spec.service.ipFamilies: list each once, spec.replicasService.ipFamilyPolicy: use RequireDualStack}
- {spec: {storage: {size: 1Gi, labels: {team: a b}}}, refused: {spec.storage.labels.team: no valid value}}
- before: {paused: true, service: {type: LoadBalancer, ipFamilies: [IPv4]}}
  spec: {paused: true, service: {type: LoadBalancer, ipFamilies: [IPv6], loadBalancerClass: inner}}
  refused: {spec.service.loadBalancerClass: keeps its class, spec.service.ipFamilies: list IPv4 first}

# Host names, and clients outside Kubernetes
- {spec: {announce: Hostname}}
- {kind: RedisCluster, spec: {announce: Name}, refused: {spec.announce: use Address or Hostname}}
- {spec: {externalAccess: {}}, warns: {spec.externalAccess: in the clear}}
- {kind: RedisCluster, spec: {tls: {enabled: true}, externalAccess: {type: LoadBalancer, host: "{service}.example.com"}}}
- spec: {tls: {enabled: true}, auth: {enabled: false}, externalAccess: {host: redis.example.com}}
  refused: {spec.externalAccess: anyone outside could read and erase the data}
  warns: {spec.auth.enabled: there is no password}
- spec: {tls: {enabled: true}, sentinel: {auth: {enabled: false}}, externalAccess: {host: redis.example.com}}
  refused: {spec.externalAccess: use up the Sentinels' connections}
- spec: {tls: {enabled: true}, externalAccess: {host: redis.example.com, externalTrafficPolicy: Local}}
  refused: {spec.externalAccess.externalTrafficPolicy: only on its pod's node}
- {spec: {tls: {enabled: true}, externalAccess: {}}, refused: {spec.externalAccess.host: the certificate cannot name}}
- spec: {tls: {enabled: true}, externalAccess: {type: LoadBalancer, host: redis.example.com}}
  refused: {spec.externalAccess.host: each load balancer has its own address}
- spec: {tls: {enabled: true}, externalAccess: {type: ClusterIP, host: "redis.example.com:6379"}}
  refused: {spec.externalAccess.type: has no outside address, spec.externalAccess.host: is no name or address}
- spec: {tls: {enabled: true}, externalAccess: {host: redis.example.com}, networkPolicy: {enabled: true}}
  refused: {spec.networkPolicy.clients: add an ipBlock}
- spec: {tls: {enabled: true}, externalAccess: {host: redis.example.com, firstNodePort: 30000}, service: {type: NodePort, nodePort: 30004}}
  refused: {spec.service.nodePort: takes 30000 to 30004}

# Two sites
- {spec: {peerSite: {startsAs: Primary, secretName: pair}}}
- {spec: {peerSite: {startsAs: Standby, secretName: pair, address: "[fd00::7]:30382"}}}
- {spec: {replicas: 2, peerSite: {startsAs: Primary, secretName: pair}}, warns: {spec.replicas: while the only one is down}}
- {spec: {peerSite: {}}, refused: {spec.peerSite.startsAs: use Primary at one site, spec.peerSite.secretName: the key that both sites have}}
- spec: {peerSite: {startsAs: Standby, secretName: pair}, replicaOf: {host: old}}
  refused: {spec.peerSite.address: a standby needs this, spec.replicaOf: gets its data from the other site}
- {spec: {peerSite: {startsAs: Primary, secretName: pair, address: west}}, refused: {spec.peerSite.address: is no HOST:PORT}}
- {spec: {peerSite: {startsAs: Primary, secretName: pair, address: "localhost:6382"}}, refused: {spec.peerSite.address: reach itself}}
- kind: RedisopPolicy
  spec: {defaults: {redis: {peerSite: {startsAs: Primary, secretName: pair}}}}
  refused: {spec.defaults.redis.peerSite: pair with the same site}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, failover: {toPeerSite: true}}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, failover: {toPeerSite: true, to: a-redis-1}}, refused: {spec: chooses its own pod}}

# Redis: policies
- policies: [base]
  spec: {}
  has: {replicas: 5, config: {maxmemory-policy: allkeys-lru}, pdb: {maxUnavailable: 2}, haproxy: {timeouts: {client: 1m}}}
- {policies: [base, urgent], spec: {}, has: {replicas: 4, haproxy: {timeouts: {client: 1m, server: 2m}}}}
- {policies: [base, later], spec: {}, has: {replicas: 5, image: "valkey/valkey:9.1"}}
- policies: [base]
  spec: {replicas: 2, pdb: {minAvailable: 1}, config: {MaxMemory-Policy: noeviction}, podTemplate: {metadata: {labels: {team: shop}}}}
  has: {replicas: 2, pdb: {maxUnavailable: null}, config: {maxmemory-policy: null}, podTemplate: {metadata: {labels: {team: shop, example.com/managed: "yes"}}}}
- policies: [base]
  spec: {resources: {limits: {memory: 128Mi}}}
  refused: {spec.resources.requests.memory: the policy base gave this value}
- {policies: [base], before: {paused: true}, spec: {paused: true, pdb: {minAvailable: 3}}, has: {replicas: 5, pdb: {maxUnavailable: null}}}
- {policies: [strict], spec: {storage: {size: 10Gi}, resources: {limits: {memory: 2Gi}}, image: "valkey/valkey:9.1"}}
- policies: [strict]
  spec: {replicas: 1, auth: {enabled: false}, haproxy: {enabled: true}}
  refused:
    spec.replicas: the policy strict asks for at least 3
    spec.auth.enabled: the policy strict requires a password
    spec.storage.size: the policy strict requires storage
    spec.resources.limits.memory: the policy strict asks for a memory limit
    spec.haproxy.image: the policy strict does not allow "haproxy:3.2"
  warns: {spec.auth.enabled: no password}
- policies: [strict]
  spec:
    image: redis:8.example/other:1
    storage: {size: 11Gi}
    resources: {limits: {memory: 3Gi}}
    sentinel: {podTemplate: {spec: {initContainers: [{name: setup, image: busybox, resources: {limits: {memory: 4Gi}}}]}}}
  refused:
    spec.image: does not allow
    spec.storage.size: allows at most 10Gi, and this is 11Gi
    spec.resources.limits.memory: allows at most 2Gi, and this is 3Gi
    spec.sentinel.podTemplate.spec.initContainers[0].image: use redis:8.* or valkey/valkey
    spec.sentinel.podTemplate.spec.initContainers[0].resources.limits.memory: allows at most 2Gi
- policies: [strict]
  spec:
    storage: {size: 1Gi}
    config: {appendonly: false, save: ""}
    resources: {limits: {memory: 1Gi}}
    sentinel: {resources: {requests: {memory: 3Gi}}}
    podTemplate:
      spec:
        resources: {limits: {memory: 3Gi}}
        volumes:
          - {name: a, image: {reference: other}}
          - {name: b, ephemeral: {volumeClaimTemplate: {spec: {resources: {requests: {storage: 1Ti}}}}}}
  refused:
    spec.config.save: nothing is written to it
    spec.sentinel.resources.requests.memory: allows at most 2Gi
    spec.podTemplate.spec.resources.limits.memory: allows at most 2Gi
    spec.podTemplate.spec.volumes[0].image.reference: does not allow
    spec.podTemplate.spec.volumes[1].ephemeral.volumeClaimTemplate.spec.resources.requests.storage: allows at most 10Gi
- {policies: [advice], spec: {}, warns: {spec.replicas: the policy advice asks for at least 5}}

# NFSServer
- kind: NFSServer
  spec: {exports: [{name: a, persistentVolumeClaim: {claimName: a}}], annotations: null}
  has: {replicas: 1, exports: [{server: {accessMode: ReadWrite, squash: root}}]}
- kind: NFSServer
  spec:
    exports:
      - {name: a, persistentVolumeClaim: {claimName: a}, server: {accessMode: " RW ", squash: No_Root_Squash}}
      - {name: b, persistentVolumeClaim: {claimName: b}, server: {accessMode: read_only, squash: root_id_squash}}
      - {name: c, persistentVolumeClaim: {claimName: c}, server: {accessMode: Read Write, squash: RootSquash}}
      - name: d
        persistentVolumeClaim: {claimName: d}
        server:
          accessMode: none
          squash: all_anonymous
          allowedClients:
            - {name: x, clients: [10.0.0.0/8, "*.example.com"], accessMode: read-write, squash: NONE}
            - {name: z, clients: ["fd00::1", "@admins"], accessMode: ro}
  has:
    exports:
      - {server: {accessMode: ReadWrite, squash: none}}
      - {server: {accessMode: ReadOnly, squash: rootid}}
      - {server: {accessMode: ReadWrite, squash: root}}
      - {server: {accessMode: None, squash: all, allowedClients: [{accessMode: ReadWrite, squash: none}, {accessMode: ReadOnly, squash: null}]}}
- kind: NFSServer
  spec: {exports: [{name: a, persistentVolumeClaim: {claimName: a, readOnly: true}, server: {allowedClients: [{clients: [10.0.0.7]}]}}]}
  warns: {"spec.exports[0].server.allowedClients": open to all, "spec.exports[0].persistentVolumeClaim.readOnly": no effect}
- kind: NFSServer
  policies: [base]
  spec: {exports: [{name: a, persistentVolumeClaim: {claimName: a}}, {name: b, persistentVolumeClaim: {claimName: b}, server: {squash: none}}]}
  has: {exports: [{server: {squash: all, accessMode: ReadWrite}}, {server: {squash: none}}]}
- kind: NFSServer
  spec:
    exports: [{name: a, persistentVolumeClaim: {claimName: a}}]
    image: a b
    gracePeriod: 5s
    recoveryClaimName: a
    resources: {limits: {memory: 256}}
    podTemplate: {spec: {containers: [{name: nfs, securityContext: {runAsUser: 1000}, volumeMounts: [{name: redisop-run, mountPath: /redisop/exports}]}]}}
  refused:
    spec.image: has spaces
    spec.gracePeriod: use 12s to
    spec.recoveryClaimName: would see the server's records
    spec.resources.limits.memory: less than 1Mi
    "spec.podTemplate.spec.containers[0].securityContext": must be root
    "spec.podTemplate.spec.containers[0].volumeMounts[0].mountPath": would hide
- {kind: NFSServer, policies: [strict], spec: {exports: [{name: a, persistentVolumeClaim: {claimName: a}}]}}
- kind: NFSServer
  policies: [strict]
  spec: {exports: [{name: a, persistentVolumeClaim: {claimName: a}}], image: "ganesha:6", resources: {limits: {memory: 3Gi}}}
  refused: {spec.image: does not allow, spec.resources.limits.memory: at most 2Gi}
- {kind: NFSServer, spec: {}, refused: {spec.exports: nothing to serve}}
- kind: NFSServer
  name: a-name-of-exactly-fifty-three-characters-xxxxxxxxxxxx
  spec: {replicas: 2, annotations: {a b: c}, exports: [{name: a, persistentVolumeClaim: {claimName: a}}, {name: a, persistentVolumeClaim: {claimName: a}}, {}]}
  refused:
    metadata.name: at most 52
    spec.replicas: would not share their locks
    spec.annotations.a b: no valid key
    spec.exports[1].name: another export is named a
    spec.exports[1].persistentVolumeClaim.claimName: another export serves a
    spec.exports[2].name: is required
    spec.exports[2].persistentVolumeClaim.claimName: missing
- kind: NFSServer
  spec:
    exports:
      - {name: a, persistentVolumeClaim: {claimName: a}, server: {accessMode: ReadWriteMany, squash: some}}
      - {name: b, persistentVolumeClaim: {claimName: b}, server: {accessMode: "", squash: false}}
      - name: c
        persistentVolumeClaim: {claimName: c}
        server:
          accessMode: None
          allowedClients:
            - {name: x, clients: [10.0.0.0/33, "a; }", 7], accessMode: MDONLY}
            - {name: x, clients: 10.0.0.7}
            - {name: z}
  refused:
    spec.exports[0].server.accessMode: belongs on a PersistentVolumeClaim
    spec.exports[0].server.squash: use none, rootid, root or all
    spec.exports[1].server.accessMode: use ReadWrite, ReadOnly or None
    spec.exports[1].server.squash: put it in quotes
    spec.exports[2].server.allowedClients[0].accessMode: use ReadWrite, ReadOnly or None
    spec.exports[2].server.allowedClients[0].clients[0]: no valid prefix length
    spec.exports[2].server.allowedClients[0].clients[1]: is not a client
    spec.exports[2].server.allowedClients[0].clients[2]: put it in quotes
    spec.exports[2].server.allowedClients[1].name: another group is named
    spec.exports[2].server.allowedClients[1].clients: write a list
    spec.exports[2].server.allowedClients[2].clients: has no clients

# Settings and ACL rules that no server knows
- spec: {config: {maxmemory-policy: allkeys-lur, appendfsync: sometimes, maxmemory: 100Mi, databases: many, lazyfree-lazy-expire: 1}}
  refused:
    spec.config.maxmemory-policy: did you mean allkeys-lru?
    spec.config.appendfsync: use always, everysec or no
    spec.config.maxmemory: like 100mb
    spec.config.databases: a whole number
    spec.config.lazyfree-lazy-expire: use no or yes
- {spec: {config: {appendfsync: always everysec}}, refused: {spec.config.appendfsync: "use always, everysec or no"}}
- {spec: {config: {MaxMemory-Policy: ALLKEYS-LRM, appendfsync: false, maxmemory: 1GB, maxmemory-clients: 10%, search-workers: 2}}}
- {spec: {config: {maxmemroy: 1gb, lazyfree_lazy_expire: true}}, warns: {spec.config.maxmemroy: did you mean maxmemory?, spec.config.lazyfree_lazy_expire: lazyfree-lazy-expire}}
- {kind: RedisCluster, spec: {users: [{name: a, rules: "~* +@raed"}]}, refused: {"spec.users[0].rules": did you mean @read?}}
- {spec: {users: [{name: a, rules: "~* +hgteall"}, {name: b, rules: "+@graph"}]}, warns: {"spec.users[0].rules": did you mean hgetall?, "spec.users[1].rules": unless a module}}
- {spec: {users: [{name: a, rules: "~* +@ALL -@dangerous +@json +ft.search +config|get"}]}}
- {spec: {pdb: {maxUnavailable: 100%}}, warns: {spec.pdb: together with all its replicas}}
- {kind: RedisCluster, spec: {pdb: {minAvailable: 0}}, warns: {spec.pdb: together with all its replicas}}

# Rules
- {policies: [rules], spec: {replicas: 6, storage: {size: 1Gi}}, refused: {spec.replicas: "the rule cap of the policy rules says: use at most 5"}}
- {policies: [rules], spec: {}, refused: {spec.storage.size: 'cannot be evaluated, since there is no field or key "storage"'}}
- {policies: [rules], spec: {replicas: 6, storage: {size: 1Gi}, config: {port: 1}}, refused: {spec.replicas: at most 5, spec.config.port: owns}}
- {policies: [rules], kind: RedisCluster, spec: {storage: {size: 1Gi}}}
- {policies: [rules], before: {paused: true, storage: {size: 1Gi}}, spec: {paused: true, storage: {size: 3Gi}}, refused: {spec.storage.size: at most 2Gi}}
- kind: RedisopPolicy
  spec:
    rules: [{name: a, kinds: [nfsserver], expression: "true"}]
    exceptions: [{namespace: shop, rules: [a, minReplicas], reason: b, until: 2030-01-01}]
  has: {rules: [{kinds: [NFSServer]}]}
- kind: RedisopPolicy
  spec:
    objectSelector: {matchExpressions: [{key: a, operator: In}]}
    rules:
      - {name: cap, expression: "object.spec.replicas <"}
      - {name: cap, kinds: [Pod], expression: "true", field: replicas}
      - {}
    exceptions: [{rules: [cpa], until: next week}]
  refused:
    spec.objectSelector.matchExpressions[0].values: needs values
    spec.rules[0].expression: at line 1, column 23
    spec.rules[1].name: an earlier rule
    spec.rules[1].kinds[0]: use Redis, RedisCluster or NFSServer
    spec.rules[1].field: like spec.config
    spec.rules[2].name: give it a name
    spec.rules[2].expression: this is missing
    spec.exceptions[0].namespace: name one namespace
    spec.exceptions[0].rules[0]: did you mean cap?
    spec.exceptions[0].reason: say why
    spec.exceptions[0].until: like 2027-03-01

# RedisopPolicy
- {kind: RedisopPolicy, spec: null}
- kind: RedisopPolicy
  spec: {enforcement: warn, limits: {require: [Auth], maxMemory: 1Gi}, defaults: {nfsExport: {server: {accessMode: ro}}}}
  has: {enforcement: Warn, limits: {require: [auth]}, defaults: {nfsExport: {server: {accessMode: ReadOnly}}}}
- {kind: RedisopPolicy, spec: {defaults: {redis: {sentinel: {replicas: 4}}}}, warns: {spec.defaults.redis.sentinel.replicas: is even}}
- kind: RedisopPolicy
  spec: {defaults: {redis: {sentinel: {pdb: {maxUnavailable: 2}}, config: {port: 1}}, nfsExport: {server: {squash: most}}}}
  refused:
    spec.defaults.redis.sentinel.pdb.maxUnavailable: a failover with quorum 2 needs 2
    spec.defaults.redis.config.port: owns this setting
    spec.defaults.nfsExport.server.squash: not valid
- kind: RedisopPolicy
  spec: {defaults: {redis: {replicas: 2}}, limits: {minReplicas: 3}}
  refused: {spec.defaults.redis.replicas: asks for at least 3}
- {kind: RedisopPolicy, spec: {defaults: {nfsExport: {squash: all}}}, refused: {spec.defaults.nfsExport.squash: belongs under server}}
- kind: RedisopPolicy
  spec:
    enforcement: Audit
    namespaceSelector: {matchLabels: {team: a b}, matchExpressions: [{key: a, operator: Is}, {key: b, operator: In}]}
    limits: {minReplicas: 99, maxMemory: lots, maxStorage: 10, allowedImages: [a b], require: [speed]}
  refused:
    spec.enforcement: use Deny or Warn
    spec.namespaceSelector.matchLabels.team: no valid value
    spec.namespaceSelector.matchExpressions[0].operator: use In, NotIn
    spec.namespaceSelector.matchExpressions[1].values: needs values
    spec.limits.minReplicas: use 0 to 32
    spec.limits.maxMemory: not a quantity
    spec.limits.maxStorage: with its unit
    spec.limits.allowedImages[0]: can match no image
    spec.limits.require[0]: use auth, tls or storage

# RedisopOperation, which the schema and CEL alone check
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, failover: {}, startWithin: 1m0.5s}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, failover: {force: true, to: a-redis-1}}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, failover: {force: true}}, refused: {spec.failover: name it in to}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}}, refused: {spec: nothing to do}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, failover: {}, startWithin: 1d}, refused: {spec.startWithin: not a duration}}
- {kind: RedisopOperation, spec: {target: {kind: Pod, name: a}, failover: {}}, refused: {spec.target.kind: use Redis}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: ""}, failover: {}}, refused: {spec.target.name: is empty}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, restart: {mode: Rolling, component: sentinel}}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, restart: {}, failover: {}}, refused: {spec: both set}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, restart: {mode: Fast}}, refused: {spec.restart.mode: use Rolling}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, restart: {mode: FullCluster}}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, restart: {mode: FullCluster, pod: a}}, refused: {spec.restart: takes every pod}}
- {kind: RedisopOperation, spec: {failover: {}}, refused: {spec.target: is required}}

# RedisCluster
- {kind: RedisCluster, spec: {}, has: {shards: 3, replicasPerShard: 1, nodeTimeout: 5s, repair: {tries: 3, interval: 5s}}}
- {kind: RedisCluster, spec: {config: {Cluster-Require-Full-Coverage: true}, spreadMastersAfter: 0}}
- {kind: RedisCluster, spec: {shards: 2}, warns: {spec.shards: cannot outvote}}
- {kind: RedisCluster, spec: {replicasPerShard: 0}, warns: {spec.replicasPerShard: without a replica}}
- {kind: RedisCluster, spec: {shards: 0, replicasPerShard: -1}, refused: {spec.shards: use 1 to 48, spec.replicasPerShard: use 0 to 7}}
- {kind: RedisCluster, spec: {shards: 40, replicasPerShard: 2}, refused: {spec.shards: use at most 32}}
- {kind: RedisCluster, spec: {nodeTimeout: 10ms, repair: {tries: 0}}, refused: {spec.nodeTimeout: 1s, spec.repair.tries: use 1 to 100}}
- {kind: RedisCluster, spec: {config: {cluster-node-timeout: 1, cluster-enabled: false}}, refused: {spec.config.cluster-node-timeout: use spec.nodeTimeout, spec.config.cluster-enabled: operator owns}}
- {kind: RedisCluster, spec: {podTemplate: {metadata: {labels: {redisop.dev/shard: "1"}}}}, refused: {spec.podTemplate.metadata.labels.redisop.dev/shard: selected by this label}}
- {kind: RedisCluster, name: a-name-of-exactly-forty-four-characters-xxxx, spec: {}, refused: {metadata.name: use at most 43}}
- {kind: RedisCluster, before: {storage: {size: 2Gi}}, spec: {storage: {size: 1Gi}}, refused: {spec.storage.size: cannot shrink}}
- {kind: RedisCluster, before: {paused: true, storage: {size: 1Gi}}, spec: {paused: true, storage: {size: 1Gi}, stopped: true}}
- kind: RedisCluster
  before: {paused: true, storage: {size: 1Gi}, replicasPerShard: 2, stopped: true}
  spec: {paused: true, storage: {size: 1Gi}, replicasPerShard: 1}
  refused: {spec.replicasPerShard: lower this while the cluster runs}
- kind: RedisCluster
  before: {paused: true}
  spec: {paused: true, stopped: true}
  refused: {spec.stopped: stopping every pod discards the data}
  warns: {spec.stopped: discards the data}
- {kind: RedisCluster, policies: [base], spec: {}, has: {shards: 4, replicasPerShard: 1}}
- {kind: RedisCluster, policies: [advice], spec: {}, warns: {spec.replicasPerShard: use 4 or more}}
- {kind: RedisopPolicy, spec: {defaults: {redisCluster: {shards: 0}}}, refused: {spec.defaults.redisCluster.shards: use 1 to 48}}
- {kind: RedisopOperation, spec: {target: {kind: RedisCluster, name: a}, failover: {shard: 1}}}
- {kind: RedisopOperation, spec: {target: {kind: RedisCluster, name: a}, failover: {}}, refused: {spec: set failover.shard}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, failover: {shard: 1}}, refused: {spec: has no shards}}
- {kind: RedisopOperation, spec: {target: {kind: RedisCluster, name: a}, backup: {}}}
- {kind: RedisopOperation, spec: {target: {kind: NFSServer, name: a}, backup: {}}, refused: {spec: can be backed up}}
- {kind: RedisopOperation, spec: {target: {kind: Redis, name: a}, backup: {}, restart: {}}, refused: {spec: an operation for each}}
- {kind: RedisopOperation, spec: {target: {kind: NFSServer, name: a}, restart: {}}}
- {kind: RedisopOperation, spec: {target: {kind: NFSServer, name: a}, failover: {}}, refused: {spec: has no master}}
- {kind: RedisopOperation, spec: {target: {kind: StatefulSet, name: a}, failover: {to: a-1}}}
- {kind: RedisopOperation, spec: {target: {kind: StatefulSet, name: a}, failover: {to: a-1, force: true}}, refused: {spec: can only hand over}}
- {kind: RedisopOperation, spec: {target: {kind: StatefulSet, name: a}, failover: {shard: 0}}, refused: {spec: can only hand over}}
---
base:
  defaults:
    redis:
      replicas: 5
      config: {maxmemory-policy: allkeys-lru}
      resources: {requests: {memory: 256Mi}}
      pdb: {maxUnavailable: 2}
      podTemplate: {metadata: {labels: {example.com/managed: "yes"}}}
      haproxy: {timeouts: {client: 1m}}
    redisCluster: {shards: 4}
    nfsExport: {server: {squash: all}}
urgent: {priority: 10, defaults: {redis: {replicas: 4, haproxy: {timeouts: {server: 2m}}}}}
later: {defaults: {redis: {replicas: 7, image: "valkey/valkey:9.1"}}}
strict: {limits: {minReplicas: 3, maxMemory: 2Gi, maxStorage: 10Gi, allowedImages: ["redis:8.*", valkey/valkey], require: [auth, storage]}}
advice: {enforcement: Warn, limits: {minReplicas: 5}}
rules:
  rules:
    - {name: cap, kinds: [Redis], expression: object.spec.replicas <= 5, message: use at most 5, field: spec.replicas}
    - {name: small, expression: "!quantity(object.spec.storage.size).isGreaterThan(quantity('2Gi'))", message: use at most 2Gi, field: spec.storage.size}
