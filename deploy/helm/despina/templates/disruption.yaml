apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "despina.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "despina.selector" . | nindent 6 }}
