# promtool test rules deploy/prometheus/rules.test.yaml
# Each alert is quiet just before its condition holds, then fires, then ends.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: OpledgerContradiction
    interval: 1m
    input_series:
      - series: opledger_contradictions_total{job="pay", instance="a"}
        values: 0x9 1x50
    alert_rule_test:
      - {alertname: OpledgerContradiction, eval_time: 9m}
      - alertname: OpledgerContradiction
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: pay, instance: a}
            exp_annotations:
              summary: A handler ended late, and contradicted a finding.
      - {alertname: OpledgerContradiction, eval_time: 25m}

  - name: OpledgerUncompletedSuccess
    interval: 1m
    input_series:
      - series: opledger_uncompleted_successes_total{job="pay", instance="a", effect="transactional", method=""}
        values: 0x60
      - series: opledger_uncompleted_successes_total{job="pay", instance="a", effect="transactional", method="shop.Shop/PlaceOrder"}
        values: _x10 1x50
      # An external method that is working as it should.
      - series: opledger_uncompleted_successes_total{job="pay", instance="a", effect="external", method="pay.Payouts/Send"}
        values: 1+100x60
    alert_rule_test:
      - {alertname: OpledgerUncompletedSuccess, eval_time: 9m}
      - alertname: OpledgerUncompletedSuccess
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: pay, instance: a}
            exp_annotations:
              summary: The upstream answered OK without running opledger.complete.
      - {alertname: OpledgerUncompletedSuccess, eval_time: 25m}

  - name: OpledgerEmptyCompletions
    interval: 1m
    input_series:
      - series: opledger_handler_seconds_count{job="pay", instance="a", method="shop.Shop/PlaceOrder"}
        values: 0+100x60
      # One call in two finds nothing to write, then all do, and then one in two again.
      - series: opledger_empty_completions_total{job="pay", instance="a", effect="transactional", method="shop.Shop/PlaceOrder"}
        values: 0+50x20 1100+100x19 3050+50x19
      - series: opledger_handler_seconds_count{job="pay", instance="a", method="pay.Payouts/Send"}
        values: 0+100x60
      - series: opledger_empty_completions_total{job="pay", instance="a", effect="external", method="pay.Payouts/Send"}
        values: 0+100x60
    alert_rule_test:
      - {alertname: OpledgerEmptyCompletions, eval_time: 20m}
      - alertname: OpledgerEmptyCompletions
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: critical, job: pay, method: shop.Shop/PlaceOrder}
            exp_annotations:
              summary: A transactional method has little but empty completions, as in autocommit.
      - {alertname: OpledgerEmptyCompletions, eval_time: 50m}

  - name: OpledgerPaused
    interval: 1m
    input_series:
      - series: opledger_pauses_total{job="pay", instance="a", method=""}
        values: 0x60
      # A long pause, and later one that is over between two scrapes.
      - series: opledger_pauses_total{job="pay", instance="a", method="pay.Payouts/Send"}
        values: _x10 1x29 2x20
      - series: opledger_paused{job="pay", instance="a"}
        values: 0x9 1x14 0x35
    alert_rule_test:
      - {alertname: OpledgerPaused, eval_time: 9m}
      - alertname: OpledgerPaused
        eval_time: 22m
        exp_alerts: &paused
          - exp_labels: {severity: critical, job: pay, instance: a}
            exp_annotations:
              summary: A method is paused, or just was, because its attempts ended unknown.
      - {alertname: OpledgerPaused, eval_time: 30m}
      - {alertname: OpledgerPaused, eval_time: 41m, exp_alerts: *paused}
      - {alertname: OpledgerPaused, eval_time: 50m}

  - name: OpledgerUnusedTransaction
    interval: 1m
    input_series:
      - series: opledger_unused_transactions_total{job="pay", instance="a", method=""}
        values: 0x60
      - series: opledger_unused_transactions_total{job="pay", instance="a", method="shop.Shop/PlaceOrder"}
        values: _x10 1x50
    alert_rule_test:
      - {alertname: OpledgerUnusedTransaction, eval_time: 9m}
      - alertname: OpledgerUnusedTransaction
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: pay, instance: a}
            exp_annotations:
              summary: A TRANSACTIONAL handler succeeded without using the ledger's connection.
      - {alertname: OpledgerUnusedTransaction, eval_time: 25m}

  - name: OpledgerUnknownWaiting
    interval: 1m
    input_series:
      - series: opledger_unknown_age_seconds{job="pay", instance="a"}
        values: 0+60x20 0x10
      - series: opledger_unknown_age_seconds{job="pay", instance="b"}
        values: NaN+0x30
    alert_rule_test:
      - {alertname: OpledgerUnknownWaiting, eval_time: 15m}
      - alertname: OpledgerUnknownWaiting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: pay}
            exp_annotations:
              summary: An unknown has waited more than 15 minutes.
      - {alertname: OpledgerUnknownWaiting, eval_time: 22m}

  - name: OpledgerManyUnknowns
    interval: 1m
    input_series:
      - series: opledger_unknown{job="pay", instance="a"}
        values: 20x9 21x9 0x10
      - series: opledger_unknown{job="pay", instance="b"}
        values: 20x9 21x9 0x10
    alert_rule_test:
      - {alertname: OpledgerManyUnknowns, eval_time: 9m}
      - alertname: OpledgerManyUnknowns
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: pay}
            exp_annotations:
              summary: More than 20 unknowns are waiting.
      - {alertname: OpledgerManyUnknowns, eval_time: 22m}

  - name: OpledgerUnfinished
    interval: 1m
    input_series:
      - series: opledger_unfinished{job="pay", instance="a"}
        values: 1x20 0x10
    alert_rule_test:
      - {alertname: OpledgerUnfinished, eval_time: 14m}
      - alertname: OpledgerUnfinished
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: pay}
            exp_annotations:
              summary: A step has acted, and no retry has finished its operation.
      - {alertname: OpledgerUnfinished, eval_time: 22m}

  - name: OpledgerDatabaseUnusable
    interval: 1m
    input_series:
      - series: opledger_healthy{job="pay", instance="a"}
        values: 1x9 0x9 1x10
    alert_rule_test:
      - {alertname: OpledgerDatabaseUnusable, eval_time: 10m}
      - alertname: OpledgerDatabaseUnusable
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: pay, instance: a}
            exp_annotations:
              summary: The instance cannot use its database.
      - {alertname: OpledgerDatabaseUnusable, eval_time: 22m}

  - name: OpledgerUpstreamDown
    interval: 1m
    input_series:
      - series: opledger_upstream_healthy{job="pay", instance="a"}
        values: 1x9 0x9 1x10
    alert_rule_test:
      - {alertname: OpledgerUpstreamDown, eval_time: 11m}
      - alertname: OpledgerUpstreamDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, job: pay, instance: a}
            exp_annotations:
              summary: The proxy's upstream is not serving.
      - {alertname: OpledgerUpstreamDown, eval_time: 22m}

  - name: OpledgerDown
    interval: 1m
    input_series:
      - series: up{job="pay", instance="a"}
        values: 1x9 0x9 1x10
      - series: opledger_healthy{job="pay", instance="a"}
        values: 1x9 stale
      - series: up{job="another", instance="c"}
        values: 0x30
    alert_rule_test:
      - {alertname: OpledgerDown, eval_time: 11m}
      - alertname: OpledgerDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, job: pay, instance: a}
            exp_annotations:
              summary: The instance does not answer Prometheus.
      - {alertname: OpledgerDown, eval_time: 22m}

  - name: OpledgerOverloaded
    interval: 1m
    input_series:
      - series: opledger_calls_total{job="pay", instance="a", method="", result="overloaded"}
        values: 0x60
      - series: opledger_calls_total{job="pay", instance="a", method="shop.Shop/PlaceOrder", result="overloaded"}
        values: _x10 1x50
    alert_rule_test:
      - {alertname: OpledgerOverloaded, eval_time: 9m}
      - alertname: OpledgerOverloaded
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: pay, instance: a}
            exp_annotations:
              summary: The instance is at its limit of calls or buffered bytes, or limits a slow method.
      - {alertname: OpledgerOverloaded, eval_time: 20m}

  - name: OpledgerKeyReused
    interval: 1m
    input_series:
      - series: opledger_calls_total{job="pay", instance="a", method="", result="key_reused"}
        values: 0x60
      - series: opledger_calls_total{job="pay", instance="a", method="shop.Shop/PlaceOrder", result="key_reused"}
        values: _x10 1x50
    alert_rule_test:
      - {alertname: OpledgerKeyReused, eval_time: 9m}
      - alertname: OpledgerKeyReused
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: pay, instance: a}
            exp_annotations:
              summary: A client reuses keys, or changes its request between retries.
      - {alertname: OpledgerKeyReused, eval_time: 20m}

  - name: OpledgerAmbiguousCommits
    interval: 1m
    input_series:
      - series: opledger_ambiguous_commits_total{job="pay", instance="a", settled="applied"}
        values: 0x9 1x50
    alert_rule_test:
      - {alertname: OpledgerAmbiguousCommits, eval_time: 9m}
      - alertname: OpledgerAmbiguousCommits
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: info, job: pay, instance: a}
            exp_annotations:
              summary: Connections broke during COMMIT. The ledger settled them.
      - {alertname: OpledgerAmbiguousCommits, eval_time: 25m}

  - name: OpledgerAbandonedAttempts
    interval: 1m
    input_series:
      - series: opledger_swept_total{job="pay", instance="a", state="released"}
        values: 0x9 1x50
    alert_rule_test:
      - {alertname: OpledgerAbandonedAttempts, eval_time: 9m}
      - alertname: OpledgerAbandonedAttempts
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: pay, instance: a}
            exp_annotations:
              summary: Attempts lost their instance or outran their timeout.
      - {alertname: OpledgerAbandonedAttempts, eval_time: 25m}
