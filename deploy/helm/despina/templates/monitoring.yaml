{{- if .Values.monitoring.operator }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "despina.metadata" . | nindent 2 }}
    {{- range $key, $value := .Values.monitoring.labels }}
    {{ $key }}: {{ quote $value }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "despina.selector" . | nindent 6 }}
  podMetricsEndpoints: [{port: metrics, interval: 15s}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "despina.metadata" . | nindent 2 }}
    {{- range $key, $value := .Values.monitoring.labels }}
    {{ $key }}: {{ quote $value }}
    {{- end }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "despina.metadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  despina.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
