# Alerts for opledger. "Alerts" in docs/runbook.md says what to do about each.
#
# Every instance reports the whole queue, so those gauges take the max. Give each ledger a job or a
# namespace of its own.
#
# A method's counter first appears at 1, which increase() would miss. Those rules first sum over the
# methods, one of which is the empty name that is there at 0 from the start.
groups:
  - name: opledger
    rules:
      - alert: OpledgerContradiction
        expr: increase(opledger_contradictions_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A handler ended late, and contradicted a finding.

      - alert: OpledgerUncompletedSuccess
        expr: increase(sum by (namespace, job, instance) (opledger_uncompleted_successes_total{effect="transactional"})[10m:15s]) > 0
        labels: {severity: critical}
        annotations:
          summary: The upstream answered OK without running opledger.complete.

      - alert: OpledgerEmptyCompletions
        expr: >-
          sum by (namespace, job, method) (increase(opledger_empty_completions_total{effect="transactional"}[10m]))
          > 0.9 * (sum by (namespace, job, method) (increase(opledger_handler_seconds_count[10m])) >= 5)
        labels: {severity: critical}
        annotations:
          summary: A transactional method has little but empty completions, as in autocommit.

      - alert: OpledgerPaused
        expr: >-
          max by (namespace, job, instance) (opledger_paused) > 0
          or increase(sum by (namespace, job, instance) (opledger_pauses_total)[5m:15s]) > 0
        labels: {severity: critical}
        annotations:
          summary: A method is paused, or just was, because its attempts ended unknown.

      - alert: OpledgerUnusedTransaction
        expr: increase(sum by (namespace, job, instance) (opledger_unused_transactions_total)[10m:15s]) > 0
        labels: {severity: warning}
        annotations:
          summary: A TRANSACTIONAL handler succeeded without using the ledger's connection.

      - alert: OpledgerUnknownWaiting
        expr: max by (namespace, job) (opledger_unknown_age_seconds) > 900
        labels: {severity: critical}
        annotations:
          summary: An unknown has waited more than 15 minutes.

      - alert: OpledgerManyUnknowns
        expr: max by (namespace, job) (opledger_unknown) > 20
        labels: {severity: warning}
        annotations:
          summary: More than 20 unknowns are waiting.

      - alert: OpledgerUnfinished
        expr: max by (namespace, job) (opledger_unfinished) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: A step has acted, and no retry has finished its operation.

      - alert: OpledgerDatabaseUnusable
        expr: opledger_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The instance cannot use its database.

      - alert: OpledgerUpstreamDown
        expr: opledger_upstream_healthy == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The proxy's upstream is not serving.

      - alert: OpledgerDown
        expr: up == 0 and on (job, instance) last_over_time(opledger_healthy[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The instance does not answer Prometheus.

      - alert: OpledgerOverloaded
        expr: increase(sum by (namespace, job, instance) (opledger_calls_total{result="overloaded"})[5m:15s]) > 0
        labels: {severity: warning}
        annotations:
          summary: The instance is at its limit of calls or buffered bytes, or limits a slow method.

      - alert: OpledgerKeyReused
        expr: increase(sum by (namespace, job, instance) (opledger_calls_total{result="key_reused"})[5m:15s]) > 0
        labels: {severity: warning}
        annotations:
          summary: A client reuses keys, or changes its request between retries.

      - alert: OpledgerAmbiguousCommits
        expr: sum by (namespace, job, instance) (increase(opledger_ambiguous_commits_total[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: Connections broke during COMMIT. The ledger settled them.

      - alert: OpledgerAbandonedAttempts
        expr: sum by (namespace, job, instance) (increase(opledger_swept_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Attempts lost their instance or outran their timeout.
