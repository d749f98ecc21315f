# Generated from chart/templates/nfs-volumes-role.yaml by `make manifests`.
# Whoever may create a PersistentVolume can reach any node's files, so this is not part of the usual role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-nfs-volumes
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: redisop-nfs-volumes
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redisop-nfs-volumes}
subjects:
  - {kind: ServiceAccount, name: redisop-controller, namespace: "redisop-system"}
