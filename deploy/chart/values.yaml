image:
  # Where you pushed the image. Database pods copy their agent from it too.
  repository: redisop
  # Default: the chart's version.
  tag: ""
# For the operator's own pods. Database pods take theirs from a podTemplate, which a RedisopPolicy can supply.
imagePullSecrets: []
# HOST/PATH, put before each image of a server, Sentinel or HAProxy that names no registry.
imageMirror: ""
# The image of NFS servers that name none. Default: the operator's, with -nfs after its name.
nfsImage: ""

# The namespaces to serve, which must exist. The controller gets no right in any other. Default: all.
namespaces: []
# For the names in certificates. Default: the one in the controller's /etc/resolv.conf.
clusterDomain: ""
# text or json, for the agents too. Default: text.
logFormat: ""
# How many instances may roll at once. Default: 5.
maxConcurrentRollouts: 0
# KEY or KEY=VALUE. A node without this label is retiring.
nodeReadinessLabel: ""

# Storage classes provision volumes from NFS servers.
nfsVolumes: false
# Patroni and CockroachDB StatefulSets opt in to safe restarts.
statefulSets: false
# cert-manager issues the webhook's certificate.
certManager: false

monitoring:
  # A PodMonitor of the operator, alert rules and a dashboard. It needs the Prometheus operator's CRDs.
  enabled: false
  # By which your Prometheus selects them.
  labels: {}

controller:
  # One acts, and the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 64Mi}
  nodeSelector: {}
  # A standby is soon replaced when its node dies.
  tolerations:
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
  priorityClassName: ""
  # These keep the pods out of a service mesh.
  podLabels: {sidecar.istio.io/inject: "false", istio.io/dataplane-mode: none}
  podAnnotations: {linkerd.io/inject: disabled}
  env: {}

webhook:
  replicas: 2
  # The firewall of a private GKE cluster lets the API server reach only 443 and 10250.
  port: 10250
  metricsPort: 8080
  # Where the API server cannot reach pods, as on EKS with an overlay network. It needs another port than 10250,
  # and a namespace whose Pod Security level is privileged.
  hostNetwork: false
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # These keep the pods out of a service mesh.
  podLabels: {sidecar.istio.io/inject: "false", istio.io/dataplane-mode: none}
  podAnnotations: {linkerd.io/inject: disabled}
  env: {}
