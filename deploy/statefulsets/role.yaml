# Generated from chart/templates/statefulsets-role.yaml by `make manifests`.
# The right that the policy redisop-confinement asks for.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-statefulsets
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
rules:
  - apiGroups: [redisop.dev]
    resources: [statefulsets]
    verbs: [operate]
---
# Bind this beside redisop-on-call. It shows every StatefulSet's spec, with any password that is written out there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-statefulsets-on-call
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: redisop-statefulsets
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redisop-statefulsets}
subjects:
  - {kind: ServiceAccount, name: redisop-controller, namespace: "redisop-system"}
