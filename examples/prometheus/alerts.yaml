# Prometheus's alert rules over the metrics of queries.yaml.
groups:
  - name: distid
    rules:
      - alert: DistidError
        expr: distid_check_findings{severity="error"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Inserts fail or repeat in {{ $labels.datname }}, or are about to: {{ $labels.subject }}"
          description: SELECT * FROM distid_check() gives the problem and its remedy.

      - alert: DistidWarning
        expr: distid_check_findings{severity="warning"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "distid warns in {{ $labels.datname }}: {{ $labels.subject }}"
          description: SELECT * FROM distid_check() gives the problem and its remedy.

      # A query that fails gives no metric, which would look like health.
      - alert: DistidNotChecked
        expr: |
          (last_over_time(distid_check_findings{severity="none"}[1d]) unless distid_check_findings)
          or absent_over_time(distid_check_findings[10m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: distid_check() gives no result{{ with $labels.datname }} in {{ . }}{{ end }}
          description: The exporter is down, or its log says why the query fails.

      - alert: DistidKeyHalfUsed
        expr: distid_key_used_ratio > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tbl }}.{{ $labels.col }} in {{ $labels.datname }} is {{ $value | humanizePercentage }} used"
          description: key_headroom() says what limits the key. As the table's owner, run the statements that key_widening_plan(table, column) lists. See docs/changing-keys.md.

      - alert: DistidKeyRunsOutSoon
        expr: predict_linear(distid_key_numbers_left[1d], 30 * 86400) < 0
        for: 3h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.tbl }}.{{ $labels.col }} in {{ $labels.datname }} runs out within 30 days, at the last day's pace"
          description: key_headroom() says what limits the key. As the table's owner, run the statements that key_widening_plan(table, column) lists. See docs/changing-keys.md.

      # In these phases nothing is replayed, while each write adds to the log of changes.
      - alert: DistidWideningStalls
        expr: distid_widening_backlog_rows{phase=~"stopped|ready to swap|waiting for replicas"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The widening of {{ $labels.tbl }} in {{ $labels.datname }} is {{ $labels.phase }}"
          description: Let the replicas catch up, run the rest of key_widening_plan(), or call key_widening_cancel().
