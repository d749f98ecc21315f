apiVersion: v1
kind: ServiceAccount
metadata:
  name: redisop-controller
  namespace: redisop-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-controller
rules:
  # It patches only the annotations of a requested restart.
  - apiGroups: [redisop.dev]
    resources: [redises, redisclusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [redisop.dev]
    resources: [nfsservers]
    verbs: [get, list, watch]
  - apiGroups: [redisop.dev]
    resources: [redises/status, redisclusters/status, nfsservers/status, redisoppolicies/status]
    verbs: [patch]
  - apiGroups: [redisop.dev]
    resources: [redisoppolicies]
    verbs: [list, watch]
  - apiGroups: [redisop.dev]
    resources: [redisopoperations]
    verbs: [list, watch, create, delete]
  - apiGroups: [redisop.dev]
    resources: [redisopoperations/status]
    verbs: [update]
  # Policies select namespaces by their labels, and masters leave retiring nodes.
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  # It sets role labels, and deletes pods in a restart, never by force.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  # It takes silent HAProxies and Sentinels out of their Services by marking them not ready.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # It can neither list, change nor delete a Secret.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create]
  # It grows claims, creates one for an NFS server's records, and cannot delete one.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, create, patch]
  # Whether an NFS server's pod could start.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: redisop-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redisop-controller}
subjects:
  - {kind: ServiceAccount, name: redisop-controller, namespace: redisop-system}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redisop-controller
  namespace: redisop-system
spec:
  # There is no leader election, so two must not run at once.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: redisop, app.kubernetes.io/component: controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/component: controller}
    spec:
      serviceAccountName: redisop-controller
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      # The master Services wait for the controller, so it leaves a dead node sooner than the usual five minutes.
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
      containers:
        - name: controller
          image: redisop
          command: [/redisop-controller]
          env:
            - name: REDISOP_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
