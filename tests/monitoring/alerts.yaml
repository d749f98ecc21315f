# For `promtool test rules`.
rule_files: [../../deploy/chart/files/alerts.yaml]
tests:
  - name: short troubles, stopped instances and standbys page nobody
    interval: 1m
    input_series:
      - {series: 'redisop_instance_available{name="stopped"}', values: 0x120}
      - {series: 'redisop_instance_wanted_pods{name="stopped"}', values: 0x120}
      - {series: 'redisop_instance_standby{name="standby"}', values: 1x120}
      - {series: 'redisop_instance_available{name="standby"}', values: 0x120}
      - {series: 'redisop_instance_wanted_pods{name="standby"}', values: 3x120}
      - {series: 'redisop_leader', values: 1x120}
      - {series: 'redisop_instance_available{namespace="shop", name="cache", kind="Redis"}', values: 1 0 1x118}
      - {series: 'redisop_instance_wanted_pods{namespace="shop", name="cache", kind="Redis"}', values: 3x120}
      - {series: 'redisop_instance_ready_pods{namespace="shop", name="cache", kind="Redis"}', values: 3 2x3 3x115}
      - {series: 'redisop_instance_certificate_end_seconds{namespace="shop", name="cache", kind="Redis"}', values: 9000000x120}
      - {series: 'redisop_pod_leads{namespace="shop", name="cache", pod="cache-redis-0"}', values: 1x120}
      - {series: 'redis_memory_used_bytes{namespace="shop", name="cache", pod="cache-redis-0"}', values: 99x120}
      - {series: 'redis_memory_max_bytes{namespace="shop", name="cache", pod="cache-redis-0"}', values: 100x120}
      - {series: 'redis_instance_info{namespace="shop", name="cache", pod="cache-redis-0", maxmemory_policy="allkeys-lru"}', values: 1x120}
      - {series: 'redis_rdb_last_bgsave_status{pod="not-ours"}', values: 0x120}
      - {series: 'redis_aof_last_write_status{pod="not-ours"}', values: 1x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
  - name: a migration that waits for its word pages nobody, and a missed backup does
    interval: 1m
    input_series:
      - {series: 'redisop_leader', values: 1x120}
      - {series: 'redisop_instance_available{name="new"}', values: 0x120}
      - {series: 'redisop_instance_wanted_pods{name="new"}', values: 3x120}
      - {series: 'redisop_instance_wanted_sentinels{name="new"}', values: 3x120}
      - {series: 'redisop_instance_ready_sentinels{name="new"}', values: 0x120}
      - {series: 'redisop_instance_problem{name="new", reason="Following"}', values: 1x120}
      - {series: 'redisop_instance_backup_missed{name="cache"}', values: 1x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: [{labels: '{alertname="RedisopBackupMissed"}', value: 1}]
  - name: lasting troubles of an instance
    interval: 1m
    input_series:
      - {series: 'redisop_leader', values: 1x120}
      - {series: 'redisop_instance_available{namespace="shop", name="cache", kind="Redis"}', values: 0x120}
      - {series: 'redisop_instance_wanted_pods{namespace="shop", name="cache", kind="Redis"}', values: 3x120}
      - {series: 'redisop_instance_ready_pods{namespace="shop", name="cache", kind="Redis"}', values: 2x120}
      - {series: 'redisop_instance_wanted_sentinels{namespace="shop", name="cache", kind="Redis"}', values: 3x120}
      - {series: 'redisop_instance_ready_sentinels{namespace="shop", name="cache", kind="Redis"}', values: 2x120}
      - {series: 'redisop_instance_problem{namespace="shop", name="cache", kind="Redis", reason="SecretUnusable"}', values: 1x120}
      - {series: 'redisop_instance_certificate_end_seconds{namespace="shop", name="cache", kind="Redis"}', values: 90000x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="RedisopUnavailable"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="RedisopUnavailable"}', value: 1}
          - {labels: '{alertname="RedisopReplicaLost"}', value: 1}
          - {labels: '{alertname="RedisopSentinelLost"}', value: 1}
          - {labels: '{alertname="RedisopProblem"}', value: 1}
          - {labels: '{alertname="RedisopCertificateEnding"}', value: 1}
  - name: lasting troubles of a pod
    interval: 1m
    input_series:
      - {series: 'redisop_leader', values: 1x120}
      - {series: 'redisop_pod_ready{namespace="shop", name="cache", pod="cache-redis-0"}', values: 1x20}
      - {series: 'redisop_pod_leads{namespace="shop", name="cache", pod="cache-redis-0"}', values: 1x20}
      - {series: 'redisop_pod_refuses_writes{namespace="shop", name="cache", pod="cache-redis-0"}', values: 1x20}
      - {series: 'redisop_pod_disk_full{namespace="shop", name="cache", pod="cache-redis-0"}', values: 1x20}
      - {series: 'redis_rdb_last_bgsave_status{namespace="shop", name="cache", pod="cache-redis-0"}', values: 0x20}
      - {series: 'redis_aof_last_write_status{namespace="shop", name="cache", pod="cache-redis-0"}', values: 1x20}
      - {series: 'redis_memory_used_bytes{namespace="shop", name="cache", pod="cache-redis-0"}', values: 95x20}
      - {series: 'redis_memory_max_bytes{namespace="shop", name="cache", pod="cache-redis-0"}', values: 100x20}
      - {series: 'redis_instance_info{namespace="shop", name="cache", pod="cache-redis-0", maxmemory_policy="noeviction"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="RedisopWritesRefused"}', value: 1}
          - {labels: '{alertname="RedisopDiskFull"}', value: 1}
          - {labels: '{alertname="RedisopSaveFailing"}', value: 1}
          - {labels: '{alertname="RedisopMemoryNearlyFull"}', value: 1}
  - name: troubles of the operator
    interval: 1m
    input_series:
      - {series: 'redisop_leader', values: 1x20 0x20}
      - {series: 'redisop_reconciles_total{kind="Redis", outcome="failed"}', values: 0+30x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="RedisopNoController"}', value: 1}
          - {labels: '{alertname="RedisopReconcilesFailing"}', value: 1}
  - name: a lost replica stays one alert through a change of controller
    interval: 1m
    input_series:
      - {series: 'redisop_instance_wanted_pods{namespace="shop", name="cache", kind="Redis", pod="a"}', values: 3x3 stale}
      - {series: 'redisop_instance_ready_pods{namespace="shop", name="cache", kind="Redis", pod="a"}', values: 2x3 stale}
      - {series: 'redisop_instance_wanted_pods{namespace="shop", name="cache", kind="Redis", pod="b"}', values: _x4 3x9}
      - {series: 'redisop_instance_ready_pods{namespace="shop", name="cache", kind="Redis", pod="b"}', values: _x4 2x9}
    alert_rule_test:
      - alertname: RedisopReplicaLost
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: shop, name: cache, kind: Redis, severity: warning}
            exp_annotations:
              summary: Redis shop/cache lacks a data pod
              description: kubectl redisop status cache -n shop
