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
