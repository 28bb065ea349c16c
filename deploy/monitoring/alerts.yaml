# Every API process shows the same fleet figures, hence `max`. A figure that it cannot read is absent.
groups:
  - name: simwarden
    rules:
      - alert: SimwardenStopsHeld
        expr: max by (job) (simwarden_fleet_commands{status="held"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "The guard holds {{ $value }} stops."
          runbook: docs/runbook.md#stops-are-held

      - alert: SimwardenPartitionHalted
        expr: max by (job) (simwarden_fleet_partitions{phase="halted"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have lost data, and decide nothing."
          runbook: docs/runbook.md#a-partition-has-halted

      - alert: SimwardenPartitionsNotServing
        expr: sum by (job) (max by (job, phase) (simwarden_fleet_partitions{phase=~"missing|restoring"})) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions are not being served."
          runbook: docs/runbook.md#partitions-are-not-served

      - alert: SimwardenWorkerMissing
        expr: max by (job, role) (simwarden_fleet_workers{status="missing"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.role }} worker is missing."
          runbook: docs/runbook.md#a-worker-is-missing

      - alert: SimwardenApiDown
        expr: absent(simwarden_http_requests_total)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No API process can be scraped, so the other alerts are blind."
          runbook: docs/runbook.md#the-api-is-down

      - alert: SimwardenKafkaUnavailable
        expr: count by (job) (simwarden_http_requests_total) unless on (job) simwarden_consumer_lag
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No API process gets an answer from Kafka."
          runbook: docs/runbook.md#kafka-is-unavailable

      - alert: SimwardenPostgresUnavailable
        expr: count by (job) (simwarden_http_requests_total) unless on (job) simwarden_fleet_dead_letters
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No API process gets an answer from PostgreSQL."
          runbook: docs/runbook.md#postgresql-is-unavailable

      - alert: SimwardenRedisUnavailable
        expr: count by (job) (simwarden_http_requests_total) unless on (job) simwarden_fleet_partitions
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No API process gets an answer from Redis."
          runbook: docs/runbook.md#redis-is-unavailable

      - alert: SimwardenRoleLagging
        expr: |
          max by (job, role) (simwarden_consumer_lag) > 100000
          and on (job, role) simwarden_fleet_workers
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} role is far behind."
          runbook: docs/runbook.md#a-role-is-behind

      - alert: SimwardenPollsLate
        expr: max by (job, channel, task_type) (simwarden_fleet_poll_delay_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Polls on {{ $labels.channel }} are over 10 minutes late."
          runbook: docs/runbook.md#polls-are-piling-up

      - alert: SimwardenPollsFailing
        expr: |
          sum by (job, channel) (max by (job, channel, kind) (simwarden_fleet_cards_per_minute{kind!~"stop|start", outcome="failed"}))
          / (sum by (job, channel) (max by (job, channel, kind, outcome) (simwarden_fleet_cards_per_minute{kind!~"stop|start"})) >= 20)
          > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the polls on {{ $labels.channel }} fail."
          runbook: docs/runbook.md#polls-are-failing

      - alert: SimwardenPollsSlow
        expr: max by (job, channel) (simwarden_fleet_call_p95_seconds{kind!~"stop|start"}) > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Polls on {{ $labels.channel }} take over 2 s."
          runbook: docs/runbook.md#polls-are-slow

      - alert: SimwardenCommandsFailing
        expr: |
          sum by (job, channel) (max by (job, channel, kind) (simwarden_fleet_cards_per_minute{kind=~"stop|start", outcome="failed"}))
          / sum by (job, channel) (max by (job, channel, kind, outcome) (simwarden_fleet_cards_per_minute{kind=~"stop|start"}))
          > 0.5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Most stops and starts on {{ $labels.channel }} fail."
          runbook: docs/runbook.md#commands-are-failing

      - alert: SimwardenDeadLetters
        expr: max by (job) (simwarden_fleet_dead_letters) > max by (job) (simwarden_fleet_dead_letters offset 30m)
        labels: {severity: warning}
        annotations:
          summary: "Events were refused in the last half hour."
          runbook: docs/runbook.md#events-are-refused

      - alert: SimwardenCardsNotPolled
        expr: |
          max by (job) (simwarden_fleet_unmatched_cards) > 0
          and on (job) simwarden_fleet_workers{role="gateway"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} cards match no polling config."
          runbook: docs/runbook.md#cards-are-not-polled

      - alert: SimwardenAlertsNotDelivered
        expr: sum by (job, kind) (increase(simwarden_alert_deliveries_total{outcome="failed"}[15m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} receiver is not getting alerts."
          runbook: docs/runbook.md#alerts-are-not-delivered
