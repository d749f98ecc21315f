apiVersion: databases.spotahome.com/v1
kind: RedisFailover
metadata: {name: shop, labels: {team: shop}}
spec:
  auth: {secretPath: shop-login}
  labelWhitelist: [team]
  sentinel:
    customConfig: [down-after-milliseconds 3000, "notification-script /bin/page"]
  redis:
    replicas: 2
    port: 7000
    hostNetwork: true
    securityContext: {runAsUser: 1000, fsGroup: 1000}
    customConfig: [maxmemory-policy allkeys-lru, 'save ""', save 60 100, save 10 5000, protected-mode no]
    exporter: {enabled: true}
    topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: {matchLabels: {app.kubernetes.io/component: redis}}
    storage:
      persistentVolumeClaim:
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
