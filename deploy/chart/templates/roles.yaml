# Bind this to those who may look. `kubectl redisop status` shows them the stored status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-viewer
  labels: {{ include "redisop.labels" $ }}
rules:
  - apiGroups: [redisop.dev]
    resources: [redises, redisclusters, nfsservers, redisopoperations, redisoppolicies]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
# Bind this beside redisop-on-call. It is as strong as `edit`: a pod template can mount any Secret of the namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-admin
  labels: {{ include "redisop.labels" $ }}
rules:
  - apiGroups: [redisop.dev]
    resources: [redises, redises/scale, redisclusters, redisclusters/scale, nfsservers, redisopoperations]
    verbs: [get, list, watch, create, update, patch, delete]
  # Policies bind these very users, so editing them is left to the cluster's administrators.
  - apiGroups: [redisop.dev]
    resources: [redisoppolicies]
    verbs: [get, list, watch]
  # These are for `cli`.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # These are for `report`.
  - apiGroups: [""]
    resources: [configmaps, services, persistentvolumeclaims]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list]
