{{- define "despina.name" -}}
{{- ternary .Release.Name (printf "%s-despina" .Release.Name) (contains "despina" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "despina.selector" -}}
app.kubernetes.io/name: despina
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "despina.metadata" -}}
name: {{ include "despina.name" . }}
labels:
  {{- include "despina.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The metrics port answers probes too, and asks the kubelet for no certificate or header. */}}
{{- define "despina.probe" -}}
httpGet: {path: /v2/health/{{ . }}, port: metrics}
timeoutSeconds: 3
{{- end -}}
