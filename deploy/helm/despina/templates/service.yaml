apiVersion: v1
kind: Service
metadata:
  {{- include "despina.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  sessionAffinity: {{ .Values.service.sessionAffinity }}
  selector:
    {{- include "despina.selector" . | nindent 4 }}
  {{- /* The metrics port needs no key, so it stays off a service that may face outwards. */}}
  ports:
    {{- $isSecure := not (empty .Values.tls.secret) }}
    - {name: http, port: 8000, targetPort: http, appProtocol: {{ ternary "https" "http" $isSecure }}}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: {{ ternary "https" "kubernetes.io/h2c" $isSecure }}}
