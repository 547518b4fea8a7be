# Prometheus rules. DespinaDown expects the job to be named despina.
groups:
  - name: despina
    rules:
      - alert: DespinaDown
        expr: up{job="despina"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: DespinaNotReady
        expr: despina_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready"
      - alert: DespinaModelNotReady
        expr: despina_model_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Model {{ $labels.model }} cannot answer on {{ $labels.instance }}"
      - alert: DespinaLoadFailed
        expr: despina_model_load_failed == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Model {{ $labels.model }} failed to load on {{ $labels.instance }}; any older version goes on serving"
      - alert: DespinaRepositoryUnreadable
        expr: despina_repository_poll_failed == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read its repository, so a new replica could not start"
      - alert: DespinaShedding
        expr: |
          sum by (namespace, model) (rate(nv_inference_request_failure{reason="REJECTED"}[5m]))
          > 0.01 * sum by (namespace, model) (rate(nv_inference_request_success[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Model {{ $labels.model }} refuses over 1% as many requests as it answers"
      - alert: DespinaModelFailing
        expr: |
          sum by (namespace, model) (rate(nv_inference_request_failure{reason="BACKEND"}[5m]))
          > 0.05 * sum by (namespace, model) (rate(nv_inference_request_success[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Model {{ $labels.model }} fails over 5% as many requests as it answers"
      - alert: DespinaSlowQueue
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, model, le) (rate(despina_queue_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests wait over a second for model {{ $labels.model }}"
      - alert: DespinaShortOfMemory
        expr: rate(despina_memory_refusals[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses work for lack of memory"
      # A series appears with its first alarm, which is no increase.
      - alert: DespinaCorruption
        expr: |
          increase(despina_integrity_alarms{outcome!="false_alarm"}[1h]) > 0
          or (despina_integrity_alarms{outcome!="false_alarm"} unless despina_integrity_alarms offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} found silent corruption in model {{ $labels.model }}; check the machine"
      - alert: DespinaCoreRetired
        expr: despina_core_retired == 1
        labels: {severity: critical}
        annotations:
          summary: "Core {{ $labels.core }} of {{ $labels.instance }} computes wrongly; drain the machine"
