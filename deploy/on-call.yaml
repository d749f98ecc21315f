# Generated from chart/templates/on-call.yaml by `make manifests`.
# Bind this to those who may look, fail over and restart, but not edit a spec or read a password.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-on-call
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
rules:
  - apiGroups: [redisop.dev]
    resources: [redises, redisclusters, nfsservers]
    verbs: [get, list, watch]
  # A patch can only cancel one.
  - apiGroups: [redisop.dev]
    resources: [redisopoperations]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/proxy, pods/log]
    verbs: [get]
  # For StatefulSets that have opted in, bind redisop-statefulsets-on-call too.
  # These are for zones, and for `doctor`.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  - apiGroups: [redisop.dev]
    resources: [redisoppolicies]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [redisop-controller, redisop-webhook]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [redisop]
    verbs: [get]
