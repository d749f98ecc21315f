apiVersion: v1
kind: ServiceAccount
metadata:
  name: redisop-controller
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
---
# What it may do in the namespaces that it serves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-controller
  labels: {{ include "redisop.labels" $ }}
rules:
  # It patches only annotations: those of a requested restart, and of a finished restore or migration.
  - apiGroups: [redisop.dev]
    resources: [redises, redisclusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [redisop.dev]
    resources: [nfsservers]
    verbs: [get, list, watch]
  - apiGroups: [redisop.dev]
    resources: [redises/status, redisclusters/status, nfsservers/status]
    verbs: [patch]
  - apiGroups: [redisop.dev]
    resources: [redisopoperations]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [redisop.dev]
    resources: [redisopoperations/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [monitoring.coreos.com]
    resources: [podmonitors]
    verbs: [get, list, watch, create, patch, delete]
  # It sets role labels, and deletes pods in a restart, never by force. It creates one only as a dry run, to learn
  # whether a pod's successor would be admitted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # It takes silent HAProxies and Sentinels out of their Services by marking them not ready.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # It watches only their names, and changes only its own. Some clusters let only those who may delete an object set its
  # owner. The policy redisop-confinement refuses each deletion.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  # It grows claims, creates one for an NFS server's records, and cannot delete one.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, create, patch]
  # Its default requests give way to a namespace's own.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  # Whether an NFS server's pod could start.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, list, patch]
{{- range .Values.namespaces | default list | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels: {{ include "redisop.labels" $ }}
  name: redisop-controller
  namespace: {{ . | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redisop-controller}
subjects:
  - {kind: ServiceAccount, name: redisop-controller, namespace: {{ $.Release.Namespace | quote }}}
{{- else }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: redisop-controller
  labels: {{ include "redisop.labels" $ }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redisop-controller}
subjects:
  - {kind: ServiceAccount, name: redisop-controller, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
# What belongs to no namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-controller-global
  labels: {{ include "redisop.labels" $ }}
rules:
  - apiGroups: [redisop.dev]
    resources: [redisoppolicies]
    verbs: [list, watch]
  - apiGroups: [redisop.dev]
    resources: [redisoppolicies/status]
    verbs: [patch]
  # Policies select namespaces by their labels, OpenShift keeps their user ids there, and masters leave retiring nodes.
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: redisop-controller-global
  labels: {{ include "redisop.labels" $ }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redisop-controller-global}
subjects:
  - {kind: ServiceAccount, name: redisop-controller, namespace: {{ $.Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: redisop-controller-own
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
  # Its own pod names the agent's image.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: redisop-controller-own
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: redisop-controller-own}
subjects:
  - {kind: ServiceAccount, name: redisop-controller, namespace: {{ $.Release.Namespace | quote }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: redisop-controller
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "redisop.selector" "controller" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redisop-controller
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
spec:
  replicas: {{ .Values.controller.replicas }}
  # An earlier release's controller does not look at the Lease, so it must be gone before another starts.
  strategy: {type: Recreate}
  {{- include "redisop.pod" (dict "root" . "part" "controller") | nindent 2 }}
            - name: REDISOP_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- include "redisop.env" (dict
              "REDISOP_IMAGE_MIRROR" .Values.imageMirror
              "REDISOP_NFS_IMAGE" .Values.nfsImage
              "REDISOP_CLUSTER_DOMAIN" .Values.clusterDomain
              "REDISOP_MAX_CONCURRENT_ROLLOUTS" .Values.maxConcurrentRollouts
              "REDISOP_NODE_READINESS_LABEL" .Values.nodeReadinessLabel
              "REDISOP_NFS_VOLUMES" .Values.nfsVolumes
              "REDISOP_STATEFULSETS" .Values.statefulSets) }}
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
