# The right that ../confinement.yaml asks for.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-statefulsets
rules:
  - apiGroups: [redisop.dev]
    resources: [statefulsets]
    verbs: [operate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: redisop-statefulsets
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redisop-statefulsets}
subjects:
  - {kind: ServiceAccount, name: redisop-controller, namespace: redisop-system}
---
# Bind this beside redisop-on-call. It shows every StatefulSet's spec, with any password that is written out there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-statefulsets-on-call
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list]
