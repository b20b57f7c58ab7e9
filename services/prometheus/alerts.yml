groups:
  - name: streamica
    rules:
      - alert: StreamicaDown
        expr: up{job="streamica"} == 0 or streamica_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The daemon is not reporting. Read its log.

      - alert: StreamicaStageDown
        expr: streamica_stage_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.stage }} stage is down, so samples flow under an ageing model.

      - alert: StreamicaStageRestarting
        expr: increase(streamica_stage_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.stage }} stage keeps restarting. Check the log and free memory.

      - alert: StreamicaRecordLosingSamples
        expr: increase(streamica_record_lost_samples_total[5m]) > 0 or streamica_record_failing == 1
        labels: {severity: critical}
        annotations:
          summary: Samples are not being recorded. Free some disk space.

      - alert: StreamicaRecordDeleted
        expr: increase(streamica_record_lost_files_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The record was deleted or overwritten while it was being written.

      - alert: StreamicaCheckpointsFailing
        expr: increase(streamica_checkpoint_failures_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: State is not being saved. Free some disk space.

      - alert: StreamicaOverloaded
        expr: streamica_overloaded == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Refits come less often than configured. Raise refit_s, or add workers.

      - alert: StreamicaSamplesLate
        expr: streamica_lag_seconds > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Samples of {{ $labels.stream }} wait in the gateway. Move streams to another one.

      - alert: StreamicaStreamSilent
        expr: streamica_idle_seconds > 60 + 4 / streamica_sample_rate_hertz
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has stopped sending. Check the device."

      - alert: StreamicaSourceLosingSamples
        expr: rate(streamica_missing_samples_total[5m]) > 0.01 * streamica_sample_rate_hertz
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} skips over 1 % of its samples. Check the device's link."

      - alert: StreamicaModelNotGood
        expr: streamica_model_state{state=~"stale|undetermined"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The model of {{ $labels.stream }} is {{ $labels.state }}. Read the stream's events.

      - alert: StreamicaMixingChanged
        expr: increase(streamica_events_total{kind="change"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The mixing of {{ $labels.stream }} has changed. Its change event names any sensor to check.

      - alert: StreamicaChannelLost
        expr: streamica_channel_status{status=~"flat|missing|railed|copy"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Channel {{ $labels.channel }} of {{ $labels.stream }} is left out ({{ $labels.status }}). Check its lead.

      - alert: StreamicaChannelNoisy
        expr: streamica_channel_status{status=~"noisy|popping"} == 1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: Channel {{ $labels.channel }} of {{ $labels.stream }} is {{ $labels.status }}. Reseat it, or mark it bad.

      - alert: StreamicaRefusingMessages
        expr: rate(streamica_refused_messages_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A sender keeps being refused. The log gives the reason.

      - alert: StreamicaSubscriberTooSlow
        expr: rate(streamica_subscriber_overflows_total[5m]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A subscriber keeps missing messages.
