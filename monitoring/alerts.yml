# Rules for Prometheus, which should scrape each daemon's /metrics in a job named `sumac`.
# docs/operations.md says what to do about each alarm.
groups:
  - name: sumac
    rules:
      - record: sumac:operations_per_gpu:rate5m
        expr: rate(sumac_worker_operations_total[5m]) / (sumac_worker_devices > 0)

      - alert: SumacProofsAreLate
        expr: sumac_oldest_unproved_age_seconds > 120
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A receipt of {{ $labels.service }} has had no proof for {{ $value | humanizeDuration }}"

      # Three epochs of the default length.
      - alert: SumacFinalityIsLate
        expr: sumac_oldest_unfinal_age_seconds > 1800
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A receipt of {{ $labels.service }} is not final after {{ $value | humanizeDuration }}"

      - alert: SumacIsDown
        expr: up{job="sumac"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is down, or still starting"

      - alert: SumacKeepsRestarting
        expr: resets(sumac_uptime_seconds[15m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 15 minutes"

      - alert: SumacIsHalted
        expr: sumac_halted == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.service }} has stopped taking requests"

      - alert: SumacCannotWrite
        expr: sumac_storage_failing == 1
        labels: { severity: critical }
        annotations:
          summary: "The store of {{ $labels.service }} cannot be written"

      - alert: SumacCannotPrune
        expr: sumac_pruning_failing == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The store of {{ $labels.service }} cannot be pruned to its archive"

      - alert: SumacArchiveIsDamaged
        expr: increase(sumac_archive_misses_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The archive of {{ $labels.service }} has lost a pruned request"

      - alert: SumacDiskIsFilling
        expr: >-
          sumac_disk_free_bytes / sumac_disk_bytes < 0.1
          or predict_linear(sumac_disk_free_bytes[1h], 12 * 3600) < 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.service }} is nearly full, or will be within 12 hours"

      - alert: SumacRejectedAProof
        expr: increase(sumac_rejected_proofs_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A device or a worker of {{ $labels.instance }} made a wrong proof"

      - alert: SumacIsLosingJobs
        expr: increase(sumac_lost_jobs_total[15m]) > 20
        labels: { severity: warning }
        annotations:
          summary: "Devices or workers of {{ $labels.instance }} keep failing in mid-proof"

      - alert: SumacWorkerIsSilent
        expr: sumac_worker_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The worker {{ $labels.worker }} is not heard from"

      - alert: SumacBrokerIsDown
        expr: sumac_broker_connected == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use its NATS server"

      # A node that has stopped syncing answers every call, so only the age of its newest block shows it.
      - alert: SumacSettlerIsFailing
        expr: sumac_settler_failing == 1 or time() - sumac_settler_block_timestamp_seconds > 120
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The settler of {{ $labels.service }} keeps failing, or its Ethereum node shows no new block"

      # The settler seals an epoch, or calls `stay`, at half the timeout.
      - alert: SumacSettlementIsLate
        expr: sumac_settler_timeout_used_ratio > 0.75
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.service }} has used {{ $value | humanizePercentage }} of its bridge's timeout, after which anyone may settle"
