# For `promtool test rules`. One daemon is well throughout, and all goes wrong with the other.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="sumac", instance="well"}', values: 1x20 }
      - { series: 'up{job="sumac", instance="ill"}', values: 0x20 }
      - { series: 'sumac_oldest_unproved_age_seconds{instance="well"}', values: 3x20 }
      - { series: 'sumac_oldest_unproved_age_seconds{instance="ill"}', values: 0+60x20 }
      - { series: 'sumac_oldest_unfinal_age_seconds{instance="well"}', values: 0+60x10 0+60x10 }
      - { series: 'sumac_oldest_unfinal_age_seconds{instance="ill"}', values: 1000+60x20 }
      - { series: 'sumac_uptime_seconds{instance="well"}', values: 0+60x10 0+60x10 }
      - { series: 'sumac_uptime_seconds{instance="ill"}', values: 0+60x10 0+60x2 0+60x2 0+60x4 }
      - { series: 'sumac_halted{instance="well"}', values: 0x20 }
      - { series: 'sumac_halted{instance="ill"}', values: 1x20 }
      - { series: 'sumac_storage_failing{instance="well"}', values: 0x20 }
      - { series: 'sumac_storage_failing{instance="ill"}', values: 1x20 }
      - { series: 'sumac_pruning_failing{instance="well"}', values: 0x18 1 1 }
      - { series: 'sumac_pruning_failing{instance="ill"}', values: 1x20 }
      - { series: 'sumac_archive_misses_total{instance="well"}', values: 0x20 }
      - { series: 'sumac_archive_misses_total{instance="ill"}', values: 0x10 1x10 }
      - { series: 'sumac_disk_bytes{instance="well"}', values: 100000x20 }
      - { series: 'sumac_disk_bytes{instance="ill"}', values: 100000x20 }
      - { series: 'sumac_disk_free_bytes{instance="well"}', values: 50000-1x20 }
      - { series: 'sumac_disk_free_bytes{instance="ill"}', values: 50000-100x20 }
      - { series: 'sumac_rejected_proofs_total{instance="well"}', values: 1x20 }
      - { series: 'sumac_rejected_proofs_total{instance="ill"}', values: 0x10 1x10 }
      - { series: 'sumac_lost_jobs_total{instance="well"}', values: 0x10 12x10 }
      - { series: 'sumac_lost_jobs_total{instance="ill"}', values: 0+3x20 }
      - { series: 'sumac_worker_up{instance="well"}', values: 1x17 0 0 1 }
      - { series: 'sumac_worker_up{instance="ill"}', values: 0x20 }
      - { series: 'sumac_broker_connected{instance="well"}', values: 1x20 }
      - { series: 'sumac_broker_connected{instance="ill"}', values: 0x20 }
      - { series: 'sumac_settler_failing{instance="well"}', values: 0x17 1 1 1 }
      - { series: 'sumac_settler_failing{instance="ill"}', values: 1x20 }
      - { series: 'sumac_settler_block_timestamp_seconds{instance="well"}', values: 0+60x20 }
      - { series: 'sumac_settler_block_timestamp_seconds{instance="ill", service="stale"}', values: 0x20 }
      - { series: 'sumac_settler_timeout_used_ratio{instance="well"}', values: 0.55x20 }
      - { series: 'sumac_settler_timeout_used_ratio{instance="ill"}', values: 0.8x20 }
      - { series: 'sumac_worker_operations_total{instance="well"}', values: 0+1200x20 }
      - { series: 'sumac_worker_devices{instance="well"}', values: 4x20 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{instance="ill"}', value: 16 }]
      - expr: round(sumac:operations_per_gpu:rate5m)
        eval_time: 20m
        exp_samples: [{ labels: '{instance="well"}', value: 5 }]
