# promtool test rules alerts.test.yaml
# In each case things go wrong at minute 30. The alert is silent before, and firing after.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: 'simwarden_fleet_commands{job="s",status="held"}'
        values: 0x29 70x30
      - series: 'simwarden_fleet_commands{job="s",status="waiting"}'
        values: 9x29 9x30
    alert_rule_test:
      - {alertname: SimwardenStopsHeld, eval_time: 29m}
      - alertname: SimwardenStopsHeld
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: The guard holds 70 stops.
              runbook: docs/runbook.md#stops-are-held

  - interval: 1m
    input_series:
      - series: 'simwarden_fleet_partitions{job="s",phase="halted"}'
        values: 0x29 2x30
    alert_rule_test:
      - {alertname: SimwardenPartitionHalted, eval_time: 29m}
      - alertname: SimwardenPartitionHalted
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: 2 partitions have lost data, and decide nothing.
              runbook: docs/runbook.md#a-partition-has-halted

  - interval: 1m
    input_series:
      - series: 'simwarden_fleet_partitions{job="s",phase="missing"}'
        values: 0x29 1x30
      - series: 'simwarden_fleet_partitions{job="s",phase="restoring"}'
        values: 0x25 3 0 0 0 2x30
    alert_rule_test:
      - {alertname: SimwardenPartitionsNotServing, eval_time: 29m}
      - alertname: SimwardenPartitionsNotServing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: 3 partitions are not being served.
              runbook: docs/runbook.md#partitions-are-not-served

  - interval: 1m
    input_series:
      - series: 'simwarden_fleet_workers{job="s",role="cards",status="missing"}'
        values: 0x29 1x30
      - series: 'simwarden_fleet_workers{job="s",role="cards",status="alive"}'
        values: 2x29 1x30
    alert_rule_test:
      - {alertname: SimwardenWorkerMissing, eval_time: 29m}
      - alertname: SimwardenWorkerMissing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, job: s, role: cards}
            exp_annotations:
              summary: A cards worker is missing.
              runbook: docs/runbook.md#a-worker-is-missing

  - interval: 1m
    input_series:
      - series: 'simwarden_http_requests_total{job="s",route="/metrics"}'
        values: 1x29 stale
    alert_rule_test:
      - {alertname: SimwardenApiDown, eval_time: 29m}
      - alertname: SimwardenApiDown
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No API process can be scraped, so the other alerts are blind.
              runbook: docs/runbook.md#the-api-is-down

  - interval: 1m
    input_series:
      - series: 'simwarden_http_requests_total{job="s",route="/metrics"}'
        values: 1x29 1x30
      - series: 'simwarden_consumer_lag{job="s"}'
        values: 1x29 stale
    alert_rule_test:
      - {alertname: SimwardenKafkaUnavailable, eval_time: 29m}
      - alertname: SimwardenKafkaUnavailable
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: No API process gets an answer from Kafka.
              runbook: docs/runbook.md#kafka-is-unavailable

  - interval: 1m
    input_series:
      - series: 'simwarden_http_requests_total{job="s",route="/metrics"}'
        values: 1x29 1x30
      - series: 'simwarden_fleet_dead_letters{job="s"}'
        values: 1x29 stale
    alert_rule_test:
      - {alertname: SimwardenPostgresUnavailable, eval_time: 29m}
      - alertname: SimwardenPostgresUnavailable
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: No API process gets an answer from PostgreSQL.
              runbook: docs/runbook.md#postgresql-is-unavailable

  - interval: 1m
    input_series:
      - series: 'simwarden_http_requests_total{job="s",route="/metrics"}'
        values: 1x29 1x30
      - series: 'simwarden_fleet_partitions{job="s"}'
        values: 1x29 stale
    alert_rule_test:
      - {alertname: SimwardenRedisUnavailable, eval_time: 29m}
      - alertname: SimwardenRedisUnavailable
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: No API process gets an answer from Redis.
              runbook: docs/runbook.md#redis-is-unavailable

  - interval: 1m
    input_series:
      - series: 'simwarden_consumer_lag{job="s",role="cards"}'
        values: 500x29 200000x30
      - series: 'simwarden_consumer_lag{job="s",role="gateway"}'
        values: 900000x29 900000x30
      - series: 'simwarden_fleet_workers{job="s",role="cards",status="alive"}'
        values: 1x29 1x30
    alert_rule_test:
      - {alertname: SimwardenRoleLagging, eval_time: 29m}
      - alertname: SimwardenRoleLagging
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, role: cards}
            exp_annotations:
              summary: The cards role is far behind.
              runbook: docs/runbook.md#a-role-is-behind

  - interval: 1m
    input_series:
      - series: 'simwarden_fleet_poll_delay_seconds{job="s",channel="east",task_type="carddata"}'
        values: 30x29 900x30
    alert_rule_test:
      - {alertname: SimwardenPollsLate, eval_time: 29m}
      - alertname: SimwardenPollsLate
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, channel: east, task_type: carddata}
            exp_annotations:
              summary: Polls on east are over 10 minutes late.
              runbook: docs/runbook.md#polls-are-piling-up

  - interval: 1m
    input_series:
      - series: 'simwarden_fleet_cards_per_minute{job="s",kind="realname",channel="east",outcome="succeeded"}'
        values: 99x29 70x30
      - series: 'simwarden_fleet_cards_per_minute{job="s",kind="realname",channel="east",outcome="failed"}'
        values: 1x29 30x30
      - series: 'simwarden_fleet_cards_per_minute{job="s",kind="realname",channel="tiny",outcome="succeeded"}'
        values: 1x29 1x30
      - series: 'simwarden_fleet_cards_per_minute{job="s",kind="realname",channel="tiny",outcome="failed"}'
        values: 2x29 2x30
      - series: 'simwarden_fleet_cards_per_minute{job="s",kind="stop",channel="east",outcome="succeeded"}'
        values: 0x29 0x30
      - series: 'simwarden_fleet_cards_per_minute{job="s",kind="stop",channel="east",outcome="failed"}'
        values: 0x29 0x30
    alert_rule_test:
      - {alertname: SimwardenPollsFailing, eval_time: 29m}
      - alertname: SimwardenPollsFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, channel: east}
            exp_annotations:
              summary: Over a tenth of the polls on east fail.
              runbook: docs/runbook.md#polls-are-failing

  - interval: 1m
    input_series:
      - series: 'simwarden_fleet_call_p95_seconds{job="s",channel="east",kind="carddata"}'
        values: 0.2x29 4x30
    alert_rule_test:
      - {alertname: SimwardenPollsSlow, eval_time: 29m}
      - alertname: SimwardenPollsSlow
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, channel: east}
            exp_annotations:
              summary: Polls on east take over 2 s.
              runbook: docs/runbook.md#polls-are-slow

  - interval: 1m
    input_series:
      - series: 'simwarden_fleet_cards_per_minute{job="s",kind="start",channel="east",outcome="succeeded"}'
        values: 9x29 1x30
      - series: 'simwarden_fleet_cards_per_minute{job="s",kind="start",channel="east",outcome="failed"}'
        values: 1x29 9x30
      - series: 'simwarden_fleet_cards_per_minute{job="s",kind="carddata",channel="east",outcome="succeeded"}'
        values: 900x29 900x30
      - series: 'simwarden_fleet_cards_per_minute{job="s",kind="carddata",channel="east",outcome="failed"}'
        values: 0x29 0x30
    alert_rule_test:
      - {alertname: SimwardenCommandsFailing, eval_time: 29m}
      - alertname: SimwardenCommandsFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: critical, job: s, channel: east}
            exp_annotations:
              summary: Most stops and starts on east fail.
              runbook: docs/runbook.md#commands-are-failing

  - interval: 1m
    input_series:
      - series: 'simwarden_fleet_dead_letters{job="s"}'
        values: 5x29 6x30
    alert_rule_test:
      - {alertname: SimwardenDeadLetters, eval_time: 29m}
      - alertname: SimwardenDeadLetters
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: s}
            exp_annotations:
              summary: Events were refused in the last half hour.
              runbook: docs/runbook.md#events-are-refused

  - interval: 1m
    input_series:
      - series: 'simwarden_fleet_unmatched_cards{job="s"}'
        values: 0x29 40x30
      - series: 'simwarden_fleet_workers{job="s",role="gateway",status="alive"}'
        values: 1x29 1x30
    alert_rule_test:
      - {alertname: SimwardenCardsNotPolled, eval_time: 29m}
      - alertname: SimwardenCardsNotPolled
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: s}
            exp_annotations:
              summary: 40 cards match no polling config.
              runbook: docs/runbook.md#cards-are-not-polled

  - interval: 1m
    input_series:
      - series: 'simwarden_alert_deliveries_total{job="s",kind="wecom",outcome="failed"}'
        values: 1x29 2+1x30
    alert_rule_test:
      - {alertname: SimwardenAlertsNotDelivered, eval_time: 29m}
      - alertname: SimwardenAlertsNotDelivered
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: s, kind: wecom}
            exp_annotations:
              summary: A wecom receiver is not getting alerts.
              runbook: docs/runbook.md#alerts-are-not-delivered
