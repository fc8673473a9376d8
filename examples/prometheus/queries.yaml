# For postgres_exporter --extend.query-path. Its role needs pg_monitor, and distid's schema in its search_path.

distid_check:
  # Two rows with the same labels would fail the whole scrape, so findings are counted.
  # The row with no subject is always there, and shows that the check ran.
  query: |
    SELECT current_database() AS datname, severity, subject, count(*) AS findings
    FROM distid_check() GROUP BY severity, subject
    UNION ALL
    SELECT current_database(), 'none', '', 0
  cache_seconds: 60
  metrics:
    - datname: {usage: LABEL}
    - severity: {usage: LABEL}
    - subject: {usage: LABEL}
    - findings: {usage: GAUGE, description: Rows of distid_check()}

distid_key:
  # Only the fullest, so that many tables do not make as many series.
  query: |
    SELECT current_database() AS datname, tbl::text, col, share_used AS used_ratio,
           abs(ceiling::numeric - highest)::float8 AS numbers_left
    FROM key_headroom() WHERE share_used IS NOT NULL AND highest IS NOT NULL
    ORDER BY share_used DESC, tbl, col LIMIT 100
  cache_seconds: 60
  metrics:
    - datname: {usage: LABEL}
    - tbl: {usage: LABEL}
    - col: {usage: LABEL}
    - used_ratio: {usage: GAUGE, description: "Share of the key's range that is used, from 0 to 1"}
    - numbers_left: {usage: GAUGE, description: Distance from the key's last number to its ceiling}

distid_widening:
  query: |
    SELECT current_database() AS datname, tbl::text, phase, rows_done, rows_total AS rows_expected,
           backlog AS backlog_rows, extract(epoch FROM remaining)::float8 AS remaining_seconds
    FROM key_widening_progress()
  metrics:
    - datname: {usage: LABEL}
    - tbl: {usage: LABEL}
    - phase: {usage: LABEL}
    - rows_done: {usage: GAUGE, description: Rows that are copied}
    - rows_expected: {usage: GAUGE, description: "Rows to copy, as estimated"}
    - backlog_rows: {usage: GAUGE, description: Changes that the copy has yet to replay}
    - remaining_seconds: {usage: GAUGE, description: "Time left, as estimated, or NaN"}
