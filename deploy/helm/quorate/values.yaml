# Before lowering this, remove the members with 'quorate cluster remove'.
replicas: 3

image:
  repository: quorate
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets
  pullSecrets: []

# The Secret with the keys cluster-secret and admin-password. Empty means the StatefulSet's name.
secretName: ""
adminUser: admin

# Further settings of 'quorate serve', such as {log-format: json, max-message-size: 32MiB}
settings: {}

# The longest that a deleted pod serves on while the others need it. Its grace period is a minute more.
stopWaitSeconds: 86400

# The node sizes its threads and its memory alarm by the limits.
resources:
  requests: {cpu: 250m, memory: 1Gi}
  limits: {cpu: 2, memory: 1Gi}

# Neither can change after the installation.
storage:
  size: 10Gi
  # Empty means the default class.
  className: ""

service:
  type: ClusterIP
  annotations: {}

# The HOST:PORT that stream clients are told to dial, such as an outside load balancer's.
# Empty means each pod's own name, which resolves only inside the Kubernetes cluster.
streamAdvertise: ""

# Each opens its usual port, or with tls.enabled its usual port for TLS.
# For those over WebSockets, name the pages that may connect in settings.websocket-origins.
protocols:
  mqtt: false
  stomp: false
  webMqtt: false
  webStomp: false

# For clients and between nodes
tls:
  enabled: false
  # The Secret with tls.crt, tls.key and ca.crt. Empty means the StatefulSet's name and "-tls".
  secretName: ""

prometheus:
  # Needs the Prometheus Operator's resource definitions.
  enabled: false
  # For the PodMonitor, if Prometheus selects those by label
  labels: {}

backup:
  enabled: false
  schedule: "0 3 * * *"
  # Older backups are deleted.
  keep: 7
  # A claim that you provide. Empty means the StatefulSet's name and "-backups".
  claimName: ""
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {memory: 1Gi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
