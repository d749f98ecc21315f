redis:
  fullnameOverride: queue
  global: {storageClass: fast}
  auth: {existingSecret: queue-login, sentinel: false}
  commonConfiguration: |
    appendonly yes
    min-replicas-to-write 1
    rename-command KEYS ""
  sentinel: {enabled: true, masterSet: queue, quorum: 2}
  replica: {replicaCount: 3, podAntiAffinityPreset: hard, podLabels: {tier: 1}}
  master: {resources: {limits: {memory: 1Gi}}}
  metrics: {enabled: true, serviceMonitor: {enabled: true}}
