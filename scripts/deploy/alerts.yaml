# Prometheus alert rules. docs/runbook.md has an entry for each.
# They expect one job for each deployment, with a name that starts with "freshet".
groups:
  - name: freshet
    rules:
      - alert: FreshetProcessDown
        expr: up{job=~"freshet.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          runbook: docs/runbook.md#freshetprocessdown

      - alert: FreshetBackendDown
        expr: max by (job, backend) (freshet_fleet_backend_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No process can use {{ $labels.backend }}."
          runbook: docs/runbook.md#freshetbackenddown

      - alert: FreshetWorkerStopped
        expr: freshet_problems{state="stopped"} > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.worker }} has stopped on {{ $labels.instance }}, and needs an operator."
          runbook: docs/runbook.md#freshetworkerstopped

      - alert: FreshetWorkerStalled
        expr: max by (job, worker) (freshet_fleet_problems{state="stalled"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.worker }} has input and makes no progress."
          runbook: docs/runbook.md#freshetworkerstalled

      - alert: FreshetNeedsAttention
        expr: min by (job) (freshet_fleet_verdict{verdict="ok"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The status has had a problem or a warning for 15 minutes."
          runbook: docs/runbook.md#freshetneedsattention

      - alert: FreshetWorkerRetrying
        expr: freshet_problems{state="retrying"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} keeps failing on {{ $labels.instance }}."
          runbook: docs/runbook.md#freshetworkerretrying

      - alert: FreshetWorkerMissing
        expr: max by (job, worker) (freshet_fleet_processes) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No process runs {{ $labels.worker }}."
          runbook: docs/runbook.md#freshetworkermissing

      - alert: FreshetIndexStale
        expr: |
          max by (job) (freshet_fleet_freshness_seconds{step="searchable"})
            > 3 * max by (job) (freshet_fleet_freshness_target_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The index is {{ $value | humanizeDuration }} behind its input."
          runbook: docs/runbook.md#freshetindexstale

      - alert: FreshetWorkerBehind
        expr: |
          max by (job, worker) (freshet_fleet_lag_records)
            > 300 * max by (job, worker) (rate(freshet_fleet_done_records_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} has over five minutes of work waiting."
          runbook: docs/runbook.md#freshetworkerbehind

      - alert: FreshetCaptureBehind
        expr: max by (job) (freshet_capture_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "capture is {{ $value | humanizeDuration }} behind MySQL."
          runbook: docs/runbook.md#freshetcapturebehind

      - alert: FreshetNoEvents
        expr: |
          max by (job) (rate(freshet_fleet_events_received_total[10m])) == 0
            and max by (job) (rate(freshet_fleet_events_received_total[6h])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Events have stopped arriving."
          runbook: docs/runbook.md#freshetnoevents

      - alert: FreshetEventsLost
        expr: max by (job) (increase(freshet_fleet_event_gaps_total[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Events may have been lost before they were counted."
          runbook: docs/runbook.md#fresheteventslost

      - alert: FreshetCountsLost
        expr: max by (job) (freshet_fleet_lost_counts) > max by (job) (freshet_fleet_lost_counts offset 30m)
        labels: {severity: critical}
        annotations:
          summary: "Counts that were sent to the shards never arrived."
          runbook: docs/runbook.md#freshetcountslost

      - alert: FreshetDeadLetters
        expr: max by (job) (increase(freshet_fleet_dead_letters_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "About {{ $value | humanize }} dead letters were written in 30 minutes."
          runbook: docs/runbook.md#freshetdeadletters

      - alert: FreshetShardsRebuilding
        expr: max by (job) (freshet_fleet_shards{state="rebuilding"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} shards cannot be served."
          runbook: docs/runbook.md#freshetshardsrebuilding

      - alert: FreshetIndexBackingOff
        expr: max by (job) (freshet_index_limiter_reason{reason="backing off"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The index keeps pushing back on writes."
          runbook: docs/runbook.md#freshetindexbackingoff

      - alert: FreshetRecallDegraded
        expr: |
          sum by (job) (rate(freshet_recall_answers_total{level="stale"}[5m]))
            + sum by (job) (rate(freshet_recall_failures_total[5m]))
            > 0.05 * sum by (job) (rate(freshet_recall_answers_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of recall queries get a stale answer or none."
          runbook: docs/runbook.md#freshetrecalldegraded

      - alert: FreshetHistoryWithoutRedis
        expr: freshet_history_redis_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reads watch history from the archive."
          runbook: docs/runbook.md#freshethistorywithoutredis

      - alert: FreshetRequestsFailing
        expr: |
          sum by (job) (rate(freshet_http_requests_total{route!="/readyz",code=~"5.."}[5m]))
            > 0.02 * sum by (job) (rate(freshet_http_requests_total{route!="/readyz"}[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 2% of requests fail."
          runbook: docs/runbook.md#freshetrequestsfailing

      - alert: FreshetReadsSlow
        expr: |
          histogram_quantile(0.99, sum by (job, route, le) (
            rate(freshet_http_request_duration_seconds_bucket{method="GET",route=~"/v1/(recall|users/.*|videos/[^/]*)"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One in a hundred reads of {{ $labels.route }} takes over a second."
          runbook: docs/runbook.md#freshetreadsslow
