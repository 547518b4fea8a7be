image:
  # No image is published: build the Dockerfile, and push it to your registry.
  repository: despina
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: s3://BUCKET/PATH, gs://BUCKET/PATH, as://ACCOUNT/CONTAINER/PATH, or a path in a volume.
modelRepository: ""
# Seconds between looks for new models. With 0, they change only with the pods.
pollSeconds: 15
# A request that would wait longer is refused at once.
maxQueueTimeMs: 2000
# More flags. They come last, and so win.
args: []
# For the store's credentials, unless the service account has an identity.
env: []
envFrom: []
volumes: []
volumeMounts: []
# For /tmp, which holds the copies of the served versions, and of each new one as it comes.
scratchSize: 10Gi

# A Secret whose entry `keys` has one API key a line. A change needs no restart.
apiKeysSecret: ""
tls:
  # A Secret with tls.crt and tls.key, for HTTP and gRPC. A change needs no restart.
  secret: ""
  # Clients must show a certificate that the Secret's ca.crt has signed.
  mutual: false

drain:
  # A pod that is told to stop goes on serving for so long, while the balancers learn of it.
  delaySeconds: 10
  # Its last requests then have so long to finish.
  timeoutSeconds: 30
# How long the first download and load may take.
startupSeconds: 600

# Without autoscaling.
replicas: 2
autoscaling:
  # It needs the rule in deploy/prometheus-adapter.yaml.
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # The mean wait of a request, as a quantity of seconds.
  queueTime: 100m

# The threads follow the limit on CPUs, and the memory budget that on memory.
resources:
  requests: {cpu: "2", memory: 2Gi}
  limits: {cpu: "2", memory: 2Gi}

service:
  type: ClusterIP
  annotations: {}
  # ClientIP keeps each client's sequences on one pod.
  sessionAffinity: None

serviceAccount:
  annotations: {}

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus Operator.
  operator: false
  # The labels by which it selects them.
  labels: {}
  # A ConfigMap with the dashboard, for Grafana's sidecar.
  dashboard: false

podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
affinity: {}
