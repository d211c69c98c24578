# ape confirms a slow part by a retest before it calls it a problem, so these rules need no `for`.
# None looks at the verdict `incomplete`, at coverage or at a host's age: busy hosts cause all three, and are no fault.
groups:
  - name: ape
    rules:
      - alert: ApeSlowHost
        expr: ape_host_findings{kind="slow-host", severity="problem"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} is slow ({{ $labels.direction }})"
      - alert: ApeFailedHost
        expr: ape_host_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }} could not be measured"
      - alert: ApeSlowGPU
        expr: ape_gpu_findings{kind=~"slow-device|narrow-pcie", severity="problem"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }}/{{ $labels.device }} is slow ({{ $labels.kind }})"
      # Such as a failed or slow link, wrong bytes, a slow uplink, a slow CPU, or a GPU that failed or is gone.
      - alert: ApeOtherProblem
        expr: >
          sum without (host, direction) (
            ape_host_findings{kind!~"slow-host|failed-host", severity="problem"}
            unless ignoring (device, direction) ape_gpu_findings{kind=~"slow-device|narrow-pcie"}
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "ape found a problem ({{ $labels.kind }}); its report names the hosts"
      # Such as a collective that gave a wrong result.
      - alert: ApeProblemOfNoHost
        expr: ape_run_findings{severity="problem"} > 0 unless ignoring (severity) sum without (host) (ape_host_problems) > 0
        labels: {severity: warning}
        annotations:
          summary: "ape found a problem that names no host"
      # The next run is compared with the slower one, so the alert is held for a while.
      - alert: ApeRegression
        expr: max_over_time(ape_run_regressions[6h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A run was slower than the one before it, or lost a part"
      # When every host fails, the series are still those of the last good run, so ApeFailedHost is silent.
      - alert: ApeRunFailed
        expr: ape_run_success == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The last run failed"
      # The second half is for metrics.prom and for a service that does not measure.
      - alert: ApeStaleData
        expr: >
          ape_run_age_seconds > 3 * ape_serve_period_seconds
          or (time() - ape_run_start_timestamp_seconds > 2 * 86400 unless ape_serve_period_seconds)
          or up{job="ape"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "ape's figures are old, or it does not answer"
