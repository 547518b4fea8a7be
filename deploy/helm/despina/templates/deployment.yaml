apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "despina.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "despina.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "despina.selector" . | nindent 8 }}
      annotations:
        {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "8002" }}
        {{- toYaml (merge (dict) .Values.podAnnotations $scrape) | nindent 8 }}
    spec:
      serviceAccountName: {{ include "despina.name" . }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 10 }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "despina.selector" . | nindent 14 }}
      containers:
        - name: despina
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - tritonserver
            - {{ printf "--model-repository=%s" (required "set modelRepository" .Values.modelRepository) | quote }}
            {{- if int .Values.pollSeconds }}
            - --model-control-mode=poll
            - --repository-poll-secs={{ int .Values.pollSeconds }}
            {{- /* Every pod polls the same files, so one bad upload must not take them all away.
              A new pod still refuses to start on it, which halts a rollout. */}}
            - --strict-readiness=false
            {{- end }}
            - --max-queue-time-ms={{ int .Values.maxQueueTimeMs }}
            - --exit-delay-secs={{ int .Values.drain.delaySeconds }}
            - --exit-timeout-secs={{ int .Values.drain.timeoutSeconds }}
            {{- /* A gRPC client keeps its connection, and would never reach a new pod. */}}
            - --grpc-max-connection-age=300000
            - --log-format=json
            {{- if .Values.apiKeysSecret }}
            - --api-key-file=/etc/despina/keys/keys
            {{- end }}
            {{- if .Values.tls.secret }}
            {{- range list "http" "grpc" }}
            - --{{ . }}-use-ssl=true
            - --{{ . }}-server-cert=/etc/despina/tls/tls.crt
            - --{{ . }}-server-key=/etc/despina/tls/tls.key
            {{- if $.Values.tls.mutual }}
            - --{{ . }}-use-ssl-mutual=true
            - --{{ . }}-root-cert=/etc/despina/tls/ca.crt
            {{- end }}
            {{- end }}
            {{- else if .Values.tls.mutual }}
            {{- fail "tls.mutual needs tls.secret" }}
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson .Values.env }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          startupProbe:
            {{- include "despina.probe" "live" | nindent 12 }}
            periodSeconds: 1
            failureThreshold: {{ int .Values.startupSeconds }}
          livenessProbe:
            {{- include "despina.probe" "live" | nindent 12 }}
            periodSeconds: 10
          readinessProbe:
            {{- include "despina.probe" "ready" | nindent 12 }}
            periodSeconds: 2
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            {{- if .Values.apiKeysSecret }}
            - {name: keys, mountPath: /etc/despina/keys, readOnly: true}
            {{- end }}
            {{- if .Values.tls.secret }}
            - {name: tls, mountPath: /etc/despina/tls, readOnly: true}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: scratch, emptyDir: {sizeLimit: {{ .Values.scratchSize }}}}
        {{- with .Values.apiKeysSecret }}
        - {name: keys, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.tls.secret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
