# Generated from chart/templates/monitoring.yaml by `make manifests`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: redisop-dashboard
  namespace: "redisop-system"
  labels: {"app.kubernetes.io/name":"redisop","app.kubernetes.io/version":"0.2.0","grafana_dashboard":"1"}
data:
  redisop.json: |
    {
      "uid": "redisop",
      "title": "redisop",
      "schemaVersion": 39,
      "time": {"from": "now-3h", "to": "now"},
      "refresh": "30s",
      "templating": {"list": [
        {"name": "datasource", "type": "datasource", "query": "prometheus"},
        {"name": "namespace", "type": "query", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "query": "label_values(redisop_instance_ready, namespace)", "refresh": 2, "sort": 1},
        {"name": "name", "type": "query", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "query": "label_values(redisop_instance_ready{namespace=\"$namespace\"}, name)", "refresh": 2, "sort": 1}
      ]},
      "panels": [
        {"id": 1, "type": "timeseries", "title": "Available and ready", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 0, "y": 0, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "none", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "max(redisop_instance_available{namespace=\"$namespace\", name=\"$name\"})", "legendFormat": "available"}, {"refId": "B", "expr": "max(redisop_instance_ready{namespace=\"$namespace\", name=\"$name\"})", "legendFormat": "ready"}]},
        {"id": 2, "type": "timeseries", "title": "Data pods", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 8, "y": 0, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "none", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "max(redisop_instance_ready_pods{namespace=\"$namespace\", name=\"$name\"})", "legendFormat": "ready"}, {"refId": "B", "expr": "max(redisop_instance_wanted_pods{namespace=\"$namespace\", name=\"$name\"})", "legendFormat": "wanted"}]},
        {"id": 3, "type": "timeseries", "title": "Masters", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 16, "y": 0, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "none", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "redisop_pod_leads{namespace=\"$namespace\", name=\"$name\"} == 1", "legendFormat": "{{pod}}"}]},
        {"id": 4, "type": "timeseries", "title": "Commands", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 0, "y": 8, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "topk(8, sum by (cmd) (rate(redis_commands_total{namespace=\"$namespace\", name=\"$name\", component=\"redis\"}[5m])))", "legendFormat": "{{cmd}}"}]},
        {"id": 5, "type": "timeseries", "title": "Time of a command", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 8, "y": 8, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "s", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "sum by (pod) (rate(redis_commands_duration_seconds_total{namespace=\"$namespace\", name=\"$name\", component=\"redis\"}[5m])) / sum by (pod) (rate(redis_commands_total{namespace=\"$namespace\", name=\"$name\", component=\"redis\"}[5m]))", "legendFormat": "{{pod}}"}]},
        {"id": 6, "type": "timeseries", "title": "Clients", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 16, "y": 8, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "none", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "redis_connected_clients{namespace=\"$namespace\", name=\"$name\", component=\"redis\"}", "legendFormat": "{{pod}}"}]},
        {"id": 7, "type": "timeseries", "title": "Memory", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 0, "y": 16, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "bytes", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "redis_memory_used_bytes{namespace=\"$namespace\", name=\"$name\", component=\"redis\"}", "legendFormat": "{{pod}}"}, {"refId": "B", "expr": "max(redis_memory_max_bytes{namespace=\"$namespace\", name=\"$name\", component=\"redis\"})", "legendFormat": "maxmemory"}]},
        {"id": 8, "type": "timeseries", "title": "Keys", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 8, "y": 16, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "sum by (pod) (redis_db_keys{namespace=\"$namespace\", name=\"$name\"})", "legendFormat": "{{pod}}"}]},
        {"id": 9, "type": "timeseries", "title": "Hits, misses and evictions", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 16, "y": 16, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "sum(rate(redis_keyspace_hits_total{namespace=\"$namespace\", name=\"$name\"}[5m]))", "legendFormat": "hits"}, {"refId": "B", "expr": "sum(rate(redis_keyspace_misses_total{namespace=\"$namespace\", name=\"$name\"}[5m]))", "legendFormat": "misses"}, {"refId": "C", "expr": "sum(rate(redis_evicted_keys_total{namespace=\"$namespace\", name=\"$name\"}[5m]))", "legendFormat": "evictions"}]},
        {"id": 10, "type": "timeseries", "title": "Replication lag", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 0, "y": 24, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "s", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "max by (slave_ip) (redis_connected_slave_lag_seconds{namespace=\"$namespace\", name=\"$name\"})", "legendFormat": "{{slave_ip}}"}]},
        {"id": 11, "type": "timeseries", "title": "Reconciles of all instances", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 8, "y": 24, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "sum by (outcome) (rate(redisop_reconciles_total[5m]))", "legendFormat": "{{outcome}}"}]},
        {"id": 12, "type": "timeseries", "title": "Admissions of all instances", "datasource": {"type": "prometheus", "uid": "${datasource}"}, "gridPos": {"x": 16, "y": 24, "w": 8, "h": 8}, "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []}, "targets": [{"refId": "A", "expr": "sum by (verdict) (rate(redisop_admissions_total[5m]))", "legendFormat": "{{verdict}}"}]}
      ]
    }
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: redisop
  namespace: "redisop-system"
  labels: {"app.kubernetes.io/name":"redisop","app.kubernetes.io/version":"0.2.0"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: redisop}
  podMetricsEndpoints:
    # The controller's metrics name the namespace of each instance.
    - {port: metrics, honorLabels: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: redisop
  namespace: "redisop-system"
  labels: {"app.kubernetes.io/name":"redisop","app.kubernetes.io/version":"0.2.0"}
spec:
  groups:
    - name: redisop-instances
      rules:
        - alert: RedisopUnavailable
          expr: |
            max by (namespace, name, kind) (redisop_instance_available and redisop_instance_wanted_pods > 0) == 0
            unless on (namespace, name, kind) redisop_instance_problem{reason=~"Following|Syncing"}
            unless on (namespace, name, kind) redisop_instance_standby == 1
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} takes no writes"
            description: "kubectl redisop status {{ $labels.name }} -n {{ $labels.namespace }}"
        - alert: RedisopReplicaLost
          expr: max by (namespace, name, kind) (redisop_instance_wanted_pods - redisop_instance_ready_pods) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} lacks a data pod"
            description: "kubectl redisop status {{ $labels.name }} -n {{ $labels.namespace }}"
        - alert: RedisopSentinelLost
          expr: |
            max by (namespace, name, kind) (redisop_instance_wanted_sentinels - redisop_instance_ready_sentinels) > 0
            unless on (namespace, name, kind) redisop_instance_problem{reason=~"Following|Syncing"}
            unless on (namespace, name, kind) redisop_instance_standby == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} lacks a Sentinel"
            description: "kubectl redisop status {{ $labels.name }} -n {{ $labels.namespace }}"
        - alert: RedisopProblem
          expr: max by (namespace, name, kind, reason) (redisop_instance_problem{reason!="Following"}) == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} reports {{ $labels.reason }}"
            description: "kubectl redisop status {{ $labels.name }} -n {{ $labels.namespace }}"
        - alert: RedisopBackupMissed
          expr: max by (namespace, name, kind) (redisop_instance_backup_missed) == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "A backup of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has failed or is overdue"
            description: "kubectl redisop status {{ $labels.name }} -n {{ $labels.namespace }}"
        - alert: RedisopCertificateEnding
          expr: max by (namespace, name, kind) (redisop_instance_certificate_end_seconds) - time() < 7 * 86400
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "The certificate of {{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} ends within a week"
            description: "Renew the Secret of spec.tls, or fix its issuer"
    - name: redisop-pods
      rules:
        - alert: RedisopWritesRefused
          expr: max by (namespace, name, pod) (redisop_pod_refuses_writes) == 1
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "The master {{ $labels.namespace }}/{{ $labels.pod }} refuses writes"
            description: "kubectl redisop status {{ $labels.name }} -n {{ $labels.namespace }}"
        - alert: RedisopDiskFull
          expr: max by (namespace, name, pod) (redisop_pod_disk_full) == 1
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "The volume of {{ $labels.namespace }}/{{ $labels.pod }} is full"
            description: "Raise spec.storage.size"
        - alert: RedisopSaveFailing
          expr: >-
            max by (namespace, name, pod) (redis_rdb_last_bgsave_status * redis_aof_last_write_status
            and on (namespace, pod) redisop_pod_ready) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot save"
            description: "kubectl redisop logs {{ $labels.name }} -n {{ $labels.namespace }}"
        - alert: RedisopMemoryNearlyFull
          expr: >-
            max by (namespace, name, pod) (redis_memory_used_bytes / (redis_memory_max_bytes > 0)
            and on (namespace, pod) redisop_pod_leads == 1
            and on (namespace, pod) redis_instance_info{maxmemory_policy="noeviction"}) > 0.9
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.pod }} evicts nothing, and has used 90% of maxmemory"
            description: "Raise the memory limit, or remove keys"
    - name: redisop-operator
      rules:
        - alert: RedisopNoController
          expr: absent(redisop_leader == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "No redisop controller acts"
            description: "kubectl redisop doctor"
        - alert: RedisopReconcilesFailing
          expr: sum by (kind) (rate(redisop_reconciles_total{outcome="failed"}[5m])) > 0.1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Reconciles of {{ $labels.kind }} keep failing"
            description: "Read the controller's log"
