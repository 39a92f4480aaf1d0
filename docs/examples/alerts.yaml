# Alert rules for Prometheus. docs/how-to/monitor.md says how the metrics get there.
groups:
  - name: novanode
    rules:
      - alert: NovanodeVolumeBroken
        expr: novanode_volume_state{state="broken"} == 1
        labels: {severity: critical}
        annotations:
          summary: "Volume {{ $labels.volume }} on {{ $labels.instance }} is mounted, but cannot be used."
          description: Run `novanode status` there. It gives the steps to recover.

      - alert: NovanodeServiceAtRisk
        expr: novanode_service_at_risk == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.unit }} on {{ $labels.instance }} is running without something that it needs."
          description: It would not start again. Run `novanode status` there.

      # A new node often waits a few minutes for its volume.
      - alert: NovanodeServiceHeld
        expr: novanode_service_held == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.unit }} on {{ $labels.instance }} is held."
          description: Run `novanode status` there. It names the cause.

      - alert: NovanodeNeedsAttention
        expr: novanode_needs_attention == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will not be ready until a person acts."
          description: Run `novanode status` there. It says what to do.

      - alert: NovanodeNotReady
        expr: novanode_ready == 0 and novanode_needs_attention == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is still waiting for its config, identity, address or a volume."
          description: Run `novanode status` there. It says what is missing.

      - alert: NovanodeConfigNotApplied
        expr: novanode_config_state{state="edited"} == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "An edit to the config on {{ $labels.instance }} is not in force."
          description: The next reboot applies it. Run `novanode boot --dry-run` there to see what it changes.

      - alert: NovanodeMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?novanode[.]prom"} > 600
        labels: {severity: warning}
        annotations:
          summary: "The novanode metrics of {{ $labels.instance }} are out of date."
          description: Check `systemctl status novanode-metrics.timer novanode-metrics.service` there.
