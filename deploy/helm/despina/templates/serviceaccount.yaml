apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "despina.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
